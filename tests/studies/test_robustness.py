"""The robustness study against a plain loop over whole pictures."""

import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import faceflow
from faceflow.datasets.landmarks import SCHEMES, read_landmarks, write_pts
from faceflow.datasets.synthetic import generate
from faceflow.engine.fingerprints import digest, subject_tag
from faceflow.engine.store import Block
from faceflow.faces.alignment import Crop, Face
from faceflow.faces.captures import Capture, Scene
from faceflow.faces.decoding import decode
from faceflow.recognizers.base import Recognizer
from faceflow.report import build
from faceflow.report.build import page_of
from faceflow.report.rows import key_of
from faceflow.results.rates import FACTORS
from faceflow.studies.catalogue import plan_of
from faceflow.studies.results import history
from tests.commands import command

pytestmark = pytest.mark.blank_plots
CROP = Crop(24, 32, ((6, 10), (18, 10)), colour=True)
PLUGINS = f"""
from pathlib import Path

import numpy as np

from faceflow.faces.alignment import Crop
from faceflow.faces.locator import Location, Locator
from faceflow.recognizers.base import Recognizer


def gradients(crops):
    return np.tanh(np.stack(np.gradient(crops.mean(3) / 16, axis=(1, 2)), 1)).reshape(len(crops), -1)


def booth(image):
    return np.array([(0.36, 0.44), (0.64, 0.44)]) * image.shape[1::-1] if image.mean() > 20 else None


class Gradients(Recognizer):
    crop = {CROP!r}

    def embed(self, crops):
        with Path(__file__).with_name("tally").open("ab") as tally:
            tally.write(bytes([len(crops)] * len(crops)))
        return gradients(crops)


class Booth(Locator):
    colour = True

    def locate(self, image):
        return None if (eyes := booth(image)) is None else Location(eyes, confidence=image.std())
"""
AXES = {"resolution": [12, 3], "exposure": [-9], "cover": ["mask"]}
LEVELS = {f"{axis}={level}": {axis: level} for axis, levels in AXES.items() for level in levels}
LEVELS["cctv"] = {"roll": 5, "resolution": 14, "noise": 4, "jpeg": 60, "points": 0.03}
GATES = [
    {"rate": "rank1", "condition": "exposure=-9", "located": "degraded", "at_least": 0.1},
    {"rate": "fnmr", "condition": "clean", "at_most": 1},
    {"rate": "breaking_point", "axis": "resolution", "located": "clean", "at_most": 60},
    {"rate": "breaking_point", "axis": "exposure", "located": "degraded", "at_most": -9},
]
RELOCATED_BREAK = {"rules": GATES[3:]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("captures")
    faces = pd.read_csv(generate(folder, subjects=12, sittings=3, size=(90, 120)), dtype=str)
    for row in faces.itertuples():  # everyone sits where the locator expects
        image, marks = cv2.imread(str(folder / row.image)), read_landmarks(str(folder / row.landmarks), (90, 120))
        face = Face(image, SCHEMES[58].five_points(marks), Crop(90, 120, ((32.4, 52.8), (57.6, 52.8)), colour=True))
        cv2.imwrite(str(folder / row.image), face.crops()[0])
        (folder / row.landmarks).write_bytes(write_pts(face.to_crop(marks)))
    faces["role"] = np.resize(["gallery", "probe", "probe"], len(faces))
    faces["site"] = np.where(faces.index < 18, "north", "south")
    faces[["image", "subject", "role", "landmarks", "site"]].to_csv(folder / "faces.csv", index=False)
    (folder / "poor_captures.py").write_text(PLUGINS)
    return folder


def keys(folder, **changes):
    table = {"axes": AXES, "conditions": {"cctv": LEVELS["cctv"]}, "map": 2} | changes.pop("robustness", {})
    return {
        "manifest": "faces.csv",
        "folder": str(folder),
        "study": "robustness",
        "recognizers": [{"name": "poor_captures:Gradients", "label": "own"}],
        "locators": [{"name": "poor_captures:Booth", "label": "booth"}],
        "eyes": ["booth"],
        "gallery_eyes": ["same"],
        "statistics": {"resamples": 100},
        "robustness": table,
    } | changes


@pytest.fixture(scope="module")
def run(folder, client):
    return faceflow.open_results(faceflow.evaluate(keys(folder, gates={"rules": GATES}), folder / "out", client).url)


def test_the_overall_rate_is_the_whole_systems_mean_over_the_conditions(run):
    table = run.table[run.table["condition"] != "clean"].drop_duplicates([*FACTORS, "condition"], keep="last")
    expected = table.groupby([*FACTORS])["rank1"].mean()
    overall = run.summary["robustness"]["overall"]
    assert {key_of(row): row["rank1"] for row in overall["results"]} == pytest.approx(expected.to_dict())


@pytest.fixture
def store(run, tmp_path):
    return shutil.copytree(run.store_url, tmp_path / "store")


@pytest.fixture(scope="module")
def plainly(folder):
    """`plainly(capture, located)` gives the probes' templates, their distances, and which entry is the mate."""
    exec(PLUGINS, plugins := {})
    faces = pd.read_csv(folder / "faces.csv")
    gallery, probes = (faces[faces["role"] == role] for role in ("gallery", "probe"))

    def template(row, capture=None, located="clean"):
        image = decode(content := (folder / row.image).read_bytes(), colour=True)
        points = plugins["booth"](image)
        if capture:
            landmarks = read_landmarks(str(folder / row.landmarks), image.shape[1::-1])
            scene = capture.apply(Scene.of(image, points, landmarks, digest(content).encode()))
            image, points = scene.image, scene.points if located == "clean" else plugins["booth"](scene.image)
            if points is None:
                return np.full(2 * 24 * 32, np.nan)
            points = capture.misplace(scene, points)
        (own,) = plugins["gradients"](Face(image, points, CROP).crops())
        return own / np.linalg.norm(own)

    entries = np.array([*map(template, gallery.itertuples())])

    def measured(capture=None, located="clean"):
        templates = np.array([template(row, capture, located) for row in probes.itertuples()])
        return templates, -templates @ entries.T, probes["subject"].to_numpy()[:, None] == gallery["subject"].to_numpy()

    return measured


def rank1(distances, mates):
    return np.mean(distances[mates] < np.where(mates, np.inf, distances).min(1))


def row_of(run, condition, located="clean"):
    return next(row for row in run.summary["results"] if (row["condition"], row["located"]) == (condition, located))


@pytest.mark.parametrize("located", ["clean", "degraded"])
@pytest.mark.parametrize("condition", LEVELS)
def test_a_row_is_that_of_a_plain_loop(run, plainly, condition, located):
    (templates, distances, mates), row = (
        plainly(Capture((*LEVELS[condition].items(),)), located),
        row_of(run, condition, located),
    )
    (clean, clean_distances, _), threshold = plainly(), row_of(run, "clean")["working"]["threshold"]
    stored = run.arrays["distance"].sel(recognizer="own", eyes=f"booth/{condition}/{located}", committee="single")
    np.testing.assert_allclose(stored, distances, atol=1e-5)
    assert row["rank1"] == pytest.approx(rank1(distances, mates))
    assert row["change"]["rank1"]["difference"] == pytest.approx(
        rank1(distances, mates) - rank1(clean_distances, mates)
    )
    assert row["deployed"]["threshold"] == threshold
    assert row["deployed"]["frr"] == pytest.approx(np.mean(~(distances[mates] <= threshold)))
    if row["failed"] < row["probes"]:
        assert row["deployed"]["fmr"] == pytest.approx(np.mean(distances[~mates & ~np.isnan(distances)] <= threshold))
        assert row["mean_cosine"] == pytest.approx(np.nanmean((templates * clean).sum(1)), abs=1e-5)


def test_faces_that_are_no_longer_found_are_the_locators_loss(run):
    lost, kept = row_of(run, "exposure=-9", "degraded"), row_of(run, "exposure=-9")
    assert (lost["rank1"], lost["failures"], kept["failed"]) == (0, {"no face found": 24}, 0)
    assert lost["locator_change"]["rank1"]["difference"] == -kept["rank1"] < 0


def test_a_breaking_point_rests_on_measured_levels(run, plainly):
    points, clean = run.summary["robustness"]["breaking_points"], rank1(*plainly()[1:])
    assert {(point["axis"], point["located"]) for point in points} == {
        (axis, located) for axis in ("resolution", "exposure") for located in ("clean", "degraded")
    }
    for point in points:
        measured = {step["level"]: step["loss"] for step in point["measured"]}
        assert len(measured) == len(AXES[point["axis"]]) + 2
        for level, loss in measured.items():
            assert loss == pytest.approx(
                clean - rank1(*plainly(Capture(((point["axis"], level),)), point["located"])[1:])
            )
        assert measured.get(point["tolerated"], 0) <= 0.05 < measured[point["broken"]]


def test_the_map_is_that_of_a_plain_loop(run, plainly):
    (found,), (_, clean, mates) = run.summary["robustness"]["maps"], plainly()
    _, covered, _ = plainly(Capture.square(found["x"][1], found["y"][0], found["side"]))
    assert found["loss"][0][1] == pytest.approx(rank1(clean, mates) - rank1(covered, mates))
    shift = (covered - clean)[mates].mean() / (clean[~mates].mean() - clean[mates].mean())
    assert found["shift"][0][1] == pytest.approx(shift, abs=1e-4)


def test_the_means_weigh_each_axis_alike_and_count_lost_faces(run):
    means = next(one for one in run.summary["robustness"]["means"] if one["located"] == "degraded")
    rows = {axis: [row_of(run, f"{axis}={level}", "degraded") for level in levels] for axis, levels in AXES.items()}
    seen = [rows["resolution"], rows["cover"]]
    errors = [1, *(np.mean([row["fnmr_at_fmr"][0]["frr"] for row in own]) for own in seen)]
    assert means["mvce"] == {"fnmr@1e-2": pytest.approx(np.mean(errors))}
    assert means["mcei"] == pytest.approx(np.mean([np.mean([row["mean_cosine"] for row in own]) for own in seen]))


def test_each_row_has_its_groups_and_the_plan_knows_the_rows(run, folder):
    planned = plan_of(faceflow.load_experiment(keys(folder)))
    for part in ("results", "breakdowns"):
        assert [{key: row[key] for key in planned.rows[0]} for row in run.summary[part]] == planned.rows
    assert run.summary["robustness"]["faces"] + 24 <= planned.cost.faces
    assert [(one["quality"], one["pooled"]) for one in run.summary["discard"]][-1] == (
        "locator confidence",
        len(LEVELS),
    )


def test_the_clean_probes_have_curves(run):
    (curve,) = run.summary["curves"]
    assert (curve["condition"], curve["cmc"][0]) == ("clean", pytest.approx(row_of(run, "clean")["rank1"]))
    assert {"cmc", "roc", "det"} <= {figure.name for figure in build.figures(run.summary)}


def test_gates_hold_a_condition_or_a_breaking_point(run):
    assert [gate["passed"] for gate in run.summary["gates"]] == [False, True, True, False]
    assert "exposure breaks at" in run.summary["gates"][3]["message"]


def test_a_batch_runs_on_from_one_condition_into_the_next(run, folder):
    assert max((folder / "tally").read_bytes()) == Recognizer.batch > len(run.arrays["probe"])


def test_a_new_level_computes_only_itself(run, folder, store, client):
    before, axes = (folder / "tally").stat().st_size, AXES | {"cover": ["mask", "nose"]}
    again = faceflow.evaluate(keys(folder, robustness={"axes": axes}), store, client)
    assert (folder / "tally").stat().st_size - before == 2 * 24
    earlier = history(store)[:1]  # a trend holds many runs, so it reads them in brief
    assert len(json.dumps(earlier)) < len(json.dumps(run.summary)) / 2
    assert page_of(again.summary, earlier) == page_of(again.summary, [run.summary])


def test_erasing_a_subject_reaches_every_block_of_their_degraded_pictures(run, store):
    subject, tags = run.arrays["probe_subject"].values[0], {}
    for kind in ("degraded", "relocate"):
        tags[kind] = [Block(str(store), kind, path.name).record()["subjects"] for path in store.glob(f"cache/{kind}/*")]
        assert all(tags[kind]) and any(subject_tag(subject) in own for own in tags[kind])
    assert "Erased." in command("prune", store, "--subject", subject, "--yes")
    assert not list(store.glob("cache/degraded/*"))  # each has distances to their gallery image
    assert len(list(store.glob("cache/relocate/*"))) == sum(subject_tag(subject) not in own for own in tags["relocate"])


def test_blocks_and_the_other_conditions_move_no_value(run, folder, store, client):
    alone = {"axes": {}, "located": ["clean"], "map": 0}
    other = faceflow.evaluate(keys(folder, robustness=alone, storage={"probe_block": 7}), store, client).arrays
    assert other["eyes"].values.tolist() == ["booth", "booth/cctv/clean"]
    xr.testing.assert_allclose(other, run.arrays.sel(eyes=other["eyes"]), atol=1e-5)


def test_a_pair_list_has_the_distances_of_the_search(run, folder, store, client):
    entry, probe = (own.ravel() for own in np.mgrid[:12, :24])
    names = {"gallery_image": run.arrays["gallery"].values[entry], "probe_image": run.arrays["probe"].values[probe]}
    pd.DataFrame(names | {"fold": 1 + probe // 12}).to_csv(folder / "pairs.csv", index=False)
    listed = faceflow.evaluate(keys(folder, pairs="pairs.csv", robustness={"search": True, "map": 0}), store, client)
    searched = run.arrays["distance"].sel(eyes=listed.arrays["eyes"]).values[..., probe, entry]
    np.testing.assert_allclose(listed.arrays["pair_distance"], searched, atol=1e-5)
    assert listed.table["condition"].tolist() == ["clean", "cctv", "cctv"]
    assert listed.summary["robustness"]["rate"] == "frr"
    assert row_of(listed, "cctv")["deployed"]["frr"] == row_of(run, "cctv")["deployed"]["frr"]
    assert all(point["level"] is not None for point in listed.summary["robustness"]["breaking_points"])


def test_a_condition_is_exported_and_compared(run, tmp_path):
    command("export", run.url, "-o", tmp_path / "d.csv", "--condition", "cctv", "--located", "degraded")
    stored = run.arrays["distance"].sel(eyes="booth/cctv/degraded").values.ravel()
    np.testing.assert_allclose(pd.read_csv(tmp_path / "d.csv")["distance"], stored, atol=1e-6)
    command("export", run.url, "-o", tmp_path / "e.npy", "--format", "embeddings")
    templates = np.load(tmp_path / "e.npy").reshape(12, 3, -1)
    clean = run.arrays["distance"].sel(eyes="booth").values[0, 0]
    np.testing.assert_allclose(-templates[:, 1:].reshape(24, -1) @ templates[:, 0].T, clean, atol=1e-5)
    rows = ("--rows", "resolution=12/clean", "exposure=-9/degraded")
    assert "worse" in command("compare", run.url, run.url, *rows, status=3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"eyes": ["marked"], "locators": [], "robustness": {"located": ["degraded"]}}, "needs a locator"),
        ({"gates": {"rules": [{"rate": "rank1", "condition": "resolution=13", "at_least": 0.5}]}}, "no condition"),
        ({"gates": {"rules": [{"rate": "breaking_point", "axis": "cover", "at_most": 1}]}}, "no breaking point"),
        ({"gates": {"rules": [{"rate": "breaking_point", "axis": "resolution", "at_least": 9}]}}, "Give at_most"),
        ({"gates": {"rules": [{"rate": "breaking_point", "axis": "resolution", "at_most": 2}]}}, "from 64 to 3"),
        ({"gates": {"rules": [{"rate": "breaking_point", "at_most": 9}]}}, "go together"),
        ({"eyes": ["marked"], "locators": [], "gates": RELOCATED_BREAK}, "no located 'degraded'"),
        ({"robustness": {"located": ["clean"]}, "gates": RELOCATED_BREAK}, "no located 'degraded'"),
        ({"robustness": {"rate": "frr"}, "committees": ["vote"], "gates": RELOCATED_BREAK}, "vote only ranks"),
        ({"study": "perturbation"}, r"cannot use \[robustness\]"),
    ],
)
def test_what_cannot_be_measured_is_refused_before_any_work(folder, changes, message):
    with pytest.raises(faceflow.InputError, match=message):
        plan_of(faceflow.load_experiment(keys(folder, **changes)))
