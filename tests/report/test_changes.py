"""What changed between two runs is named with its values."""

import json
import tarfile
from pathlib import Path

import pytest

from faceflow.experiment.settings import Experiment
from faceflow.report.changes import changes

RULE = {"rate": "rank1", "at_least": 0.9}
OWN = {"name": "lab:Own", "label": "own"}


def run(**settings):
    return {"study": "perturbation", "settings": Experiment(**{"manifest": "faces.csv"} | settings).public()}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"perturbation": {"points": 41}}, {"perturbation": {"points": 25}}, ["perturbation.points: 41 → 25"]),
        ({}, {"recognizers": ["lda", "pca"]}, ["recognizer lda added"]),
        ({"recognizers": ["pca", "lda"]}, {"recognizers": ["lda", "pca"]}, ["recognizers: [pca, lda] → [lda, pca]"]),
        ({}, {"recognizers": "lda"}, ["recognizer lda added", "recognizer pca removed"]),
        ({}, {"recognizers": {"name": "pca", "flip": True}}, ["recognizer pca, flip: false → true"]),
        ({}, {"recognizers": {"name": "pca", "drop": 0}}, ["recognizer pca, drop: unset → 0"]),
        ({"eyes": "marked"}, {"eyes": ["marked", "yunet"]}, ["eyes: [marked] → [marked, yunet]"]),
        ({}, {"gates": {"rules": [RULE]}}, ["gates.rules: {rate = rank1, at_least = 0.9} added"]),
        (
            {"gates": {"rules": [RULE]}},
            {"gates": {"rules": [RULE | {"at_least": 0.95}]}},
            ["gates.rules[1].at_least: 0.9 → 0.95"],
        ),
        ({}, {"title": "Gate cameras", "sensitivity": {"step": 0.03}}, []),  # neither touches this study's results
        ({"recognizers": OWN}, {"recognizers": OWN | {"key": "hunter2"}}, ["recognizer own, key: unset → (hidden)"]),
        ({}, {"manifest": "https://me:hunter2@lab.test/new.csv?sig=hunter2"}, ["manifest: faces.csv → new.csv"]),
    ],
)
def test_a_setting_is_named_with_both_values(old, new, expected):
    assert changes(run(**old), run(**new)) == expected


def test_unset_points_are_those_that_the_run_took():
    before = run() | {"grids": {"pca": {"points": 41}}}
    assert changes(before, run(perturbation={"points": 25})) == ["perturbation.points: 41 → 25"]


def test_a_long_list_shows_what_came_and_went():
    levels = [*range(10, 60)]
    old, new = (run(robustness={"axes": {"jpeg": own}}) | {"study": "robustness"} for own in (levels, [*levels, 5][1:]))
    assert changes(old, new) == ["robustness.axes.jpeg: 5 added", "robustness.axes.jpeg: 10 removed"]


def test_the_keys_that_came_after_the_first_release_are_no_change_until_they_are_set():
    with tarfile.open(Path(__file__).parents[1] / "released/store.tar.xz") as archive:
        name = min(name for name in archive.getnames() if name.startswith("store/runs/") and "summary" in name)
        released = json.load(archive.extractfile(name))
    today = released | run(**released["settings"]) | {"models": [], "versions": released["versions"] | {"new": "1"}}
    assert today["settings"].keys() > released["settings"].keys()
    assert changes(released, today) == changes(today, released) == []
    assert changes(released, today | run(**released["settings"], recommend=True)) == ["recommend: false → true"]
    scores = {"scores": "distances"}  # the file's name has no default, and was not recorded at first
    assert changes({"settings": scores}, {"settings": scores | {"manifest": "scores.csv"}}) == []


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ({"counts": {"probe": 112}, "inputs": {"manifest": "b", "probe": "b"}}, ["12 more probes"]),
        ({"counts": {"gallery": 49}, "inputs": {"gallery": "b"}}, ["1 fewer gallery entry"]),
        ({"inputs": {"manifest": "b", "probe": "b"}}, ["the probes changed"]),
        ({"inputs": {"manifest": "b"}}, ["the manifest changed"]),
        ({"versions": {"faceflow": "0.2", "faceflow code": "b"}}, ["faceflow 0.1 → 0.2"]),
        ({"versions": {"faceflow code": "b", "numpy": "3"}}, ["faceflow code a → b", "numpy 2 → 3"]),
    ],
)
def test_data_and_versions(new, expected):
    before = {
        "counts": {"probe": 100, "gallery": 50},
        "inputs": dict.fromkeys(("manifest", "probe", "gallery"), "a"),
        "versions": {"faceflow": "0.1", "faceflow code": "a", "numpy": "2"},
    }
    assert changes(before, {key: own | new.get(key, {}) for key, own in before.items()}) == expected
