"""Summaries with real statistics of made-up distances."""

import json

import numpy as np
import xarray as xr

from faceflow.experiment.statistics import Statistics
from faceflow.report import build
from faceflow.studies.statistics import across_splits, describe
from tests.studies.made_up_results import ROW, random_results

COMMITTEES = ("single", "nearest", "vote", "knn", "weighted")
HOSTILE = (
    "<script>x()</script>",
    "_$a^$ & 5%",
    '"><img src=x onerror=x()>',
    "=1+1",
    "[a]\\input{b}#~",
    "--\x07é",
)


def write_report(folder, summary, history=(), pictures=()):
    for path, content in build.pages(summary, history, {}, pictures).items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(content)
    return folder


def with_eye_data(dataset, group="lighting", labels=("left", "right", "even")):
    rng, sizes = np.random.default_rng(0), dataset.sizes
    probes, per_probe = sizes["probe"], (sizes["eyes"], sizes["probe"])
    marked = np.tile([[60.0, 100], [130, 100]], (probes, 1, 1))
    moved = (dataset.eyes.values != "marked")[:, None, None, None] * rng.normal(0, 2.5, (*per_probe, 2, 2))
    extremity = rng.normal(3.3, 0.6, dataset["rank"].shape) + 1.5 * (dataset["rank"].values == 1)
    extremity[:, :, ~np.isin(dataset.committee, ["single", "nearest"])] = np.nan
    return dataset.assign(
        marked_points=(("probe", "eye", "xy"), marked),
        probe_points=(("eyes", "probe", "eye", "xy"), marked + moved),
        faces=((*ROW[:2], "probe"), np.where(dataset.probe_failure, 0, 1681)),
        faces_seen=(("eyes", "probe"), np.ones(per_probe, int)),
        guessed_eyes=(("eyes", "probe"), np.zeros(per_probe, int)),
        extremity=((*ROW, "probe"), np.where(dataset["rank"] > 0, extremity, np.nan)),
        lapse_days=("probe", rng.integers(7, 660, probes).astype(float)),
        probe_group=(("group", "probe"), [np.resize(labels, probes)]),
        gallery_group=(("group", "gallery"), [np.resize(labels, sizes["gallery"])]),
    ).assign_coords(group=[group])


def summary_of(dataset, threshold=None, **more):
    described = describe(dataset, Statistics(resamples=100, threshold=threshold))
    record = {
        "format": 1,
        "run": "20270102-030405",
        "study": "perturbation",
        "started": "2027-01-02T03:04:05Z",
        "settings": {"manifest": "faces.csv", "seed": 0, "perturbation": {"points": 41, "window_pixels": None}},
        "versions": {"faceflow": "0.1.0", "numpy": np.__version__},
        "inputs": {"manifest": "a1" * 16, "probe": "b2" * 16},
        "stages": [{"name": "match", "seconds": 1.5, "computed": 3, "reused": 0}],
    }
    return json.loads(json.dumps(record | described | more, allow_nan=False))


def study(gaps, subjects=100, *, eyes=("marked", "detected"), committees=("single", "nearest"), groups=(), **options):
    """`gaps` has, for each recognizer, how far genuine distances lie below the others in each result row."""
    parts = [
        random_results(subjects, apart=apart, eyes=eyes, committees=committees, seed=seed, **options)
        for seed, apart in enumerate(gaps.values())
    ]
    joined = xr.concat(parts, "recognizer", data_vars="minimal", coords="minimal", compat="override")
    return with_eye_data(joined.assign_coords(recognizer=list(gaps)), *groups)


def with_everything(recognizers=("pca", "lda", "ebgm", "dlib"), eyes=("marked", "detected"), groups=()):
    """Five committees, unmated probes, a deployed threshold, splits, gates and a trade-off."""
    base = np.array([3.6, 3.8, 3.0, 3.5, 3.6, 2.7, 3.7, 2.6, 3.3, 3.0])
    gaps = {name: base + 0.5 * index for index, name in enumerate(recognizers)}
    summary = summary_of(study(gaps, eyes=eyes, committees=COMMITTEES, strangers=30, groups=groups), -2.5)
    settings = [
        {"label": f"{points} points, window {window}", "points": points, "window": window, "search": "exhaustive"}
        | {"faces_per_probe": points**2, "held_out_rank1": 0.9 - window / points, "rank1": 0.88 - window / points}
        | {"eer": 0.05}
        for window, points in [(0.18, 1), (0.09, 5), (0.09, 13), (0.18, 5), (0.18, 13), (0.18, 41)]
    ]
    trial = {"recognizer": recognizers[0], "eyes": eyes[1], "held_out_probes": 80, "recommended": 2}
    return summary | {
        "splits": across_splits([summary["results"]] * 2),
        "gates": [{"passed": True, "message": "rank1 is enough"}, {"passed": False, "message": "eer is too high"}],
        "tradeoff": {"recognizers": [trial | {"settings": settings}]},
        "grids": {name: {"points": 41, "search": "exhaustive", "window": 48 / 268.8} for name in recognizers},
    }
