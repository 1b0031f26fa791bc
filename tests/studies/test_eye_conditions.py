"""A gallery image without marked eyes takes the probes' source, whatever the plan expected of it."""

import shutil

import numpy as np
import pandas as pd
import pytest

from faceflow import evaluate
from faceflow.datasets.landmarks import read_landmarks, write_pts

EYES = ["eye1_x", "eye1_y", "eye2_x", "eye2_y"]


@pytest.fixture
def run(small_set, tmp_path, client, no_plots):
    folder = shutil.copytree(small_set.parent, tmp_path / "set")

    def changed(change, **settings):
        change(table := pd.read_csv(small_set, dtype=str), folder)
        table.to_csv(folder / "faces.csv", index=False)
        experiment = {"manifest": folder / "faces.csv", "eyes": "detected", "committees": "single"}
        return evaluate(experiment | settings, tmp_path / "out", client).summary

    return changed


def test_further_splits_enrol_images_that_have_no_marks(run):
    def only_the_gallery_marked(table, _):
        table.loc[table["role"] != "gallery", [*EYES, "landmarks"]] = ""

    (row,) = run(only_the_gallery_marked, statistics={"splits": 2})["splits"]
    assert row["rates"]["failure_to_enrol"]["max"] == 0


def test_a_landmark_file_without_eyes_is_no_mark(run):
    def eyes_missing(table, folder):
        table[EYES] = ""
        for path in table["landmarks"][table["role"] == "gallery"][:3]:
            points = read_landmarks(str(folder / path), (0, 0))
            points[13:29] = np.nan
            (folder / path).write_bytes(write_pts(points))

    assert run(eyes_missing)["results"][0]["gallery_failed"] == 0
