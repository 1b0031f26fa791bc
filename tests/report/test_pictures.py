"""Each image here is one flat grey with a bright mark at its eyes, so a picture shows where it was cut from."""

import base64
import json
import subprocess
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from faceflow.faces.alignment import CSU_CROP
from faceflow.results.exhibits import failed_images
from faceflow.results.pictures import MOST_LISTED
from faceflow.results.views import draw_sheet
from faceflow.studies.perturbation.examples import choose_examples
from tests.studies.made_up_results import ROW, results_of

EYES = np.array([[60.0, 80], [130, 80]])
GRID = np.array([[0, 0], [-1, -1], [1, -1], [-1, 1], [1, 1]]) * 0.09


@pytest.fixture
def dataset():
    """Probe 0 is rescued, 1 degraded, 2 always wrong, 3 always right, and 4 failed. Probe 0's eyes were found badly."""
    single = np.array([[3, 1, 2, 4, 5], [2, 1, 3, 4, 5], [1, 2, 4, 3, 5], [2, 3, 4, 1, 5], [np.nan] * 5])
    nearest = np.array([[1, 2, 3, 4, 5], [1, 2, 3, 4, 5], *single[2:]])
    found = np.tile(EYES, (1, 5, 1, 1))
    found[0, 0] += [0, 14]
    found[0, 4] = np.nan
    return results_of(
        [single, nearest],
        list("abcde"),
        list("abcde"),
        eyes=("detected",),
        committees=("single", "nearest"),
        probe_points=(("eyes", "probe", "eye", "xy"), found),
        gallery_points=(("eyes", "gallery", "eye", "xy"), np.tile(EYES, (1, 5, 1, 1))),
        marked_points=(("probe", "eye", "xy"), np.tile(EYES, (5, 1, 1))),
        winning_points=((*ROW, "probe", "eye", "xy"), np.stack([found, np.tile(EYES, (1, 5, 1, 1))], 1)[None]),
        mate_entry=((*ROW, "probe"), np.tile([0, 1, 2, 3, -1], (1, 1, 2, 1))),
    )


@pytest.fixture
def urls(tmp_path):
    for kind, darkest in (("probe", 20), ("entry", 120)):
        for index in range(5):
            image = np.full((220, 190), darkest + 20 * index, np.uint8)
            for x, y in EYES.astype(int).tolist():
                cv2.circle(image, (x, y), 4, 255, -1)
            cv2.imwrite(str(tmp_path / f"{kind}{index}.jpg"), image)
    return {path.name: str(path) for path in tmp_path.iterdir()}


def sections_of(dataset, urls):
    drawn = [draw_sheet(sheet, urls) for sheet in choose_examples(dataset, {"pca": CSU_CROP}, {"pca": GRID})]
    return {section["title"]: section for section in [*json.loads(json.dumps(drawn)), failed_images(dataset)]}


def pixels(picture):
    return cv2.imdecode(np.frombuffer(base64.b64decode(picture["jpeg"]), np.uint8), cv2.IMREAD_GRAYSCALE)


def names(section):
    return [[picture["detail"].removesuffix(".jpg") for picture in row["pictures"]] for row in section["rows"]]


def test_each_probe_is_shown_under_what_happened_to_it(dataset, urls):
    sections = sections_of(dataset, urls)
    assert names(sections["Rescued probes"]) == [["probe0", "entry1", "probe0", "entry0"]]
    assert names(sections["Degraded probes"]) == [["probe1", "entry1", "probe1", "entry0"]]
    assert names(sections["Probes that still fail"]) == [["probe2", "entry0", "probe2", "entry0", "entry2"]]
    assert [row["label"] for row in sections["Badly located eyes"]["rows"]] == [
        "pca, Haar-cascade eyes: off by 20 % of the eye distance"
    ]
    assert sections["Where the eyes are tried"]["rows"][0]["label"].endswith("5 points an eye, 25 pairs")
    assert sections["Failed images"]["table"][1:] == [["probe4.jpg", "probe", "no face found", "detected", "pca"]]


def test_pictures_are_cut_from_the_right_images_at_the_right_eyes(dataset, urls):
    (row,) = sections_of(dataset, urls)["Rescued probes"]["rows"]
    assert row["label"].endswith("rank 3 → 1")
    assert [picture["label"][-5:] for picture in row["pictures"][1::2]] == ["wrong", "right"]
    crops = [pixels(picture) for picture in row["pictures"]]
    assert [crop[100, 65] for crop in crops] == pytest.approx([20, 140, 20, 120], abs=3)
    assert [crop[45, 30] > 240 for crop in crops] == [False, True, True, True]
    assert crops[0][45 - 14, 30] > 240


def test_a_run_without_a_committee_shows_its_misses(dataset, urls):
    sections = sections_of(dataset.sel(committee=["single"]), urls)
    assert names(sections["Missed probes"]) == [["probe2", "entry0", "entry2"], ["probe0", "entry1", "entry0"]]
    assert "Rescued probes" not in sections


def test_a_sheet_says_of_how_many_it_is_a_sample(dataset, urls, monkeypatch):
    assert sections_of(dataset, urls)["Rescued probes"]["caption"].endswith("Shown: 1 of the 1 rescued probe.")
    monkeypatch.setattr("faceflow.studies.perturbation.examples.EXAMPLES_A_SHEET", 1)
    misses = sections_of(dataset.sel(committee=["single"]), urls)["Missed probes"]
    assert len(misses["rows"]) == 1 and misses["caption"].endswith("Shown: 1 of the 2 missed probes.")


def test_an_image_that_has_gone_does_not_stop_the_page(dataset, urls):
    (row,) = sections_of(dataset, urls | {"entry1.jpg": urls["entry1.jpg"] + ".gone"})["Rescued probes"]["rows"]
    assert row["pictures"][1]["detail"] == "entry1.jpg can no longer be read"


def test_failed_training_images_are_listed():
    training = SimpleNamespace(names=["s.jpg", "t.jpg"], failures=[b"", b"no face found"])
    assert failed_images(results_of([[0.0]], ["a"], ["a"]), training)["table"][1:] == [
        ["t.jpg", "train", "no face found", "", ""]
    ]


def test_a_long_list_of_failures_says_that_it_is_cut_short():
    dataset = results_of(np.full((MOST_LISTED + 5, 1), np.nan), ["a"] * (MOST_LISTED + 5), ["a"])
    section = failed_images(dataset)
    assert len(section["table"]) == 1 + MOST_LISTED
    assert "the first 1,000 of 1,006" in section["caption"]


def test_workers_draw_without_the_heavy_libraries():
    script = "import sys, faceflow.results.views, faceflow.preloading\n"
    script += "sys.exit(bool({'pandas', 'xarray'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
