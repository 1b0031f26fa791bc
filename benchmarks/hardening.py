"""What hardening gains, measured by whole runs. It needs the real faces and FACEFLOW_TEST_MODELS."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.running import figure
from benchmarks.sets import EYES
from faceflow import evaluate
from faceflow.datasets.importers import Options, import_set
from faceflow.engine.cluster import connect
from faceflow.experiment.axes import READY
from faceflow.experiment.cluster import Cluster

SPLITS = 5
USED = {"14 pixels": READY["surveillance"], "10 pixels": {"resolution": 10}}
# Neither the copies nor the choice of hardening's constants saw motion, exposure or a cover.
UNUSED = {
    "motion": {"motion": 0.3},
    "dark": {"exposure": -6},
    "bright": {"exposure": 2},
    "mask": {"cover": "mask"},
    "night": READY["night"],
}
COMMITTEES = ["single", "nearest", "soft", "mean"]


def deep_model() -> dict:
    """The settings for dlib's model with YuNet's points, plain and hardened."""
    models = Path(os.environ["FACEFLOW_TEST_MODELS"])
    dlib = {"name": "onnx", "model": str(models / "dlib_resnet.onnx"), "preset": "dlib"}
    return {
        "recognizers": [dlib | {"label": "plain"}, dlib | {"label": "hard", "harden": True}],
        "locators": [{"name": "yunet", "model": str(models / "face_detection_yunet_2023mar.onnx")}],
        "eyes": "yunet",
        "gallery_eyes": "yunet",
    }


def measure(data: Path | None, scratch: Path):
    if not data or "FACEFLOW_TEST_MODELS" not in os.environ:
        return
    muct = pd.read_csv(data / "muct/marked.csv", dtype={"subject": str})
    muct["image"] = [str(data / "muct" / name) for name in muct["image"]]
    with connect(Cluster()) as client:

        def run(table, **settings):
            table.to_csv(scratch / "faces.csv", index=False)
            return evaluate({"manifest": str(scratch / "faces.csv"), **settings}, scratch / "store", client).summary

        every = every_image(data, muct)
        yield from _poor_captures(run, [fresh_split(every, seed, 150, "d", strangers=True) for seed in range(SPLITS)])
        yield from _real_changes(run, data, scratch)
        for camera in "ad":
            yield from _subspaces(run, every, muct[muct["role"] == "train"], camera)
        yield from _committees(run, [fresh_split(every, seed, 100, "d") for seed in range(SPLITS)])


def every_image(data, muct):
    """Of the 200 test subjects. marked.csv lists only two each."""
    marks = pd.read_csv(data / "muct/muct76-opencv.csv")
    marks = marks[marks["name"].str.match(r"i\d{3}\w[ad]-")]
    table = pd.DataFrame({"image": [str(data / f"muct/jpg/{name}.jpg") for name in marks["name"]]})
    table[EYES] = marks[["x31", "y31", "x36", "y36"]].to_numpy()
    names = marks["name"].str.extract(r"i(\d{3})(\w)(\w)-(\w)(\w)").to_numpy()
    table[["subject", "lighting", "camera", "sex", "glasses"]] = names
    return table[table["subject"].isin(muct["subject"][muct["role"] == "gallery"])]


def fresh_split(table, seed, enrolled, camera, strangers=False):
    """A fresh choice of subjects, each with camera a in one lighting as gallery and another lighting as probe."""
    random, parts = np.random.default_rng(seed), []
    for at, subject in enumerate(random.permutation(table["subject"].unique())[: None if strangers else enrolled]):
        own = table[table["subject"] == subject]
        first, second = random.permutation(own["lighting"].unique())[:2]
        parts.append(own[(own["lighting"] == second) & (own["camera"] == camera)].assign(role="probe"))
        if at < enrolled:
            parts.append(own[(own["lighting"] == first) & (own["camera"] == "a")].assign(role="gallery"))
    return pd.concat(parts)


def _rates(summaries):
    """Error rates in per cent, a line for each split and result row."""
    lines = []
    for split, summary in enumerate(summaries):
        for row in summary["results"]:
            line = {key: row.get(key) for key in ("recognizer", "eyes", "committee", "condition")}
            rates = {"rank-1 errors": 1 - row["rank1"], "EER": row["eer"]}
            rates |= {f"FNMR at FMR {one['target']:g}": one["fnmr"] for one in row["fnmr_at_fmr"][:2]}
            rates |= {f"FNIR at FPIR {one['target']:g}": one["fnir"] for one in row["fnir_at_fpir"][:1]}
            lines.append(line | {"split": split} | {name: 100 * np.float64(rate) for name, rate in rates.items()})
    return pd.DataFrame(lines)


def _interval(values, digits=1):
    """The mean over the splits, with Student's 95 % interval."""
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{np.mean(values):.{digits}f} ± {half:.{digits}f}"


def _compared(work, rate, ours, theirs, peer="plain", target=""):
    ours, theirs = (lines.groupby("split")[rate].mean() for lines in (ours, theirs))
    share = f"; share left {_interval(ours / theirs, 2)}" if theirs.all() else ""
    text = f"{_interval(ours)} (change {_interval(ours - theirs)}{share})"
    return figure(f"{work}: {rate}", "%", text, peer, _interval(theirs), target)


def _both(lines):
    return (lines[lines["recognizer"] == label] for label in ("hard", "plain"))


def _poor_captures(run, splits):
    settings = {"conditions": USED | UNUSED, "located": "degraded"}
    statistics = {"breakdowns": ["sex", "glasses"]}
    summaries = [
        run(one, study="robustness", robustness=settings, statistics=statistics, **deep_model()) for one in splits
    ]
    rates = _rates(summaries)
    for name, conditions in ({name: [name] for name in ("clean", *USED, *UNUSED)} | {"unused kinds": UNUSED}).items():
        lines = rates[rates["condition"].isin([*conditions])]
        target = {"clean": "0.5 points lost at most", "unused kinds": "half"}.get(name, "")
        for rate in ("rank-1 errors", "EER", "FNIR at FPIR 0.1", *["FNMR at FMR 0.001"] * (name == "clean")):
            yield _compared(f"dlib, {name}", rate, *_both(lines), target=target)
    yield from _groups(summaries)


def _groups(summaries):
    lines = pd.DataFrame(
        {key: one[key] for key in ("recognizer", "condition", "by")}
        | {"split": split, "group": group["label"], "rank-1 errors": 100 * (1 - group["rank1"])}
        for split, summary in enumerate(summaries)
        for one in summary["breakdowns"]
        for group in one["groups"]
        if one["by"] in ("sex", "glasses")
    )
    for (by, is_clean), own in lines.groupby(["by", lines["condition"] == "clean"]):
        work = f"dlib, {'clean' if is_clean else 'all poor captures'}, {by}"
        for group, some in own.groupby("group"):
            yield _compared(f"{work} {group}", "rank-1 errors", *_both(some))
        means = own.groupby(["recognizer", "split", "group"])["rank-1 errors"].mean().groupby(level=[0, 1])
        yield _compared(work, "gap", *_both((means.max() - means.min()).rename("gap").reset_index()))


def _committees(run, splits):
    deep, settings = deep_model(), {"conditions": {"14 pixels": USED["14 pixels"]}, "located": "degraded"}
    rates = [
        _rates(
            run(one, study="robustness", robustness=settings, committees=own, **deep | {"recognizers": [choice]})
            for one in splits
        )
        for choice, own in zip(deep["recognizers"], (["single"], COMMITTEES), strict=True)
    ]
    plain, hard = (lines[lines["condition"] == "14 pixels"] for lines in rates)
    for committee, lines in hard.groupby("committee", sort=False):
        yield _compared(f"dlib, 14 pixels, {committee}", "rank-1 errors", lines, plain, target="a third, at best")


def _subspaces(run, every, training, camera):
    splits = [pd.concat([training, fresh_split(every, seed, 100, camera)]) for seed in range(SPLITS)]
    choices = [
        {"name": name, "label": f"{name} {own}", "harden": own == "hard"}
        for name in ("pca", "lda")
        for own in ("plain", "hard")
    ]
    detected, marked = (
        _rates(run(one, recognizers=choices, eyes=eyes, committees=own) for one in splits)
        for eyes, own in (("detected", COMMITTEES), ("marked", ["single"]))
    )
    for name in ("pca", "lda"):
        work, (hard, plain) = f"{name.upper()}, camera {camera}", (f"{name} {own}" for own in ("hard", "plain"))
        nearest = detected[(detected["recognizer"] == plain) & (detected["committee"] == "nearest")]
        for committee, lines in detected[detected["recognizer"] == hard].groupby("committee", sort=False):
            target = "two thirds, at best"
            yield _compared(f"{work}, detected, {committee}", "rank-1 errors", lines, nearest, "plain nearest", target)
        both = (marked[marked["recognizer"] == label] for label in (hard, plain))
        yield _compared(f"{work}, marked, single", "rank-1 errors", *both, target="no more")


def _real_changes(run, data, scratch):
    """Each split enrols another of each subject's images, and searches with the rest. Nothing is simulated."""
    for name, kind in (("imm", "imm"), ("orl", "folders")):
        import_set(kind, str(data / name), str(scratch / f"{name}.csv"), Options())
        table = pd.read_csv(scratch / f"{name}.csv", dtype={"subject": str})[["image", "subject"]]
        table["image"] = [str(scratch / image) for image in table["image"]]
        places = table.groupby("subject").cumcount()
        splits = (table.assign(role=np.where(places == split, "gallery", "probe")) for split in range(SPLITS))
        rates = _rates(run(one, committees="single", **deep_model()) for one in splits)
        for rate in ("rank-1 errors", "EER", "FNMR at FMR 0.001"):
            yield _compared(f"dlib, {name.upper()}", rate, *_both(rates))
