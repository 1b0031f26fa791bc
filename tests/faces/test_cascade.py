"""The cascades give what OpenCV's own classifier gives, and nothing depends on which of its wheels is installed."""

import cv2
import numpy as np
import pytest

from faceflow.datasets.manifest import read_manifest
from faceflow.datasets.synthetic import photographs
from faceflow.errors import InputError
from faceflow.experiment.settings import Experiment
from faceflow.faces import cascade
from faceflow.faces.adaboost import Adaboost
from faceflow.pipeline import versions
from faceflow.pipeline.conditions import locators_of


def grey(subject, size):
    return cv2.resize(next(photographs(subject, 1)).image[..., 1], size, interpolation=cv2.INTER_AREA)


@pytest.mark.skipif(not hasattr(cv2, "CascadeClassifier"), reason="needs OpenCV's contrib wheel")
@pytest.mark.parametrize("name", ["frontalface_alt2", "righteye_2splits", "lefteye_2splits", "eye_tree_eyeglasses"])
def test_hits_and_their_groups_are_opencvs(name):
    theirs, count = cv2.CascadeClassifier(str(cascade.cascade_file(name))), 0
    for subject, size in enumerate([(180, 240), (101, 133), (250, 301), (52, 64), (19, 40)]):
        image = grey(subject, size)
        hits = cascade.hits(name, image)
        expected = np.reshape(theirs.detectMultiScale(image, 1.15, 0), (-1, 4))
        assert sorted(cascade.clipped(hits, image).tolist()) == sorted(expected.tolist())
        boxes, counts = cascade.grouped(hits, 3)
        their_boxes, their_counts = theirs.detectMultiScale2(image, 1.15, 2)
        expected = np.column_stack([np.reshape(their_boxes, (-1, 4)), their_counts])
        assert sorted(np.column_stack([cascade.clipped(boxes, image), counts]).tolist()) == sorted(expected.tolist())
        count += len(boxes)
    assert count


def test_eyes_are_found_without_opencvs_classifier(monkeypatch):
    monkeypatch.delattr(cv2, "CascadeClassifier", raising=False)
    assert Adaboost().locate(grey(0, (180, 240))).guessed_eyes == 0


def test_missing_cascade_files_stop_only_an_experiment_that_needs_them(monkeypatch, tmp_path):
    monkeypatch.setattr(cascade, "_FOLDER", tmp_path)
    (tmp_path / "faces.csv").write_text("image,subject\na.png,a\n")
    manifest = read_manifest(tmp_path / "faces.csv")
    assert "yunet" in locators_of(Experiment(manifest="faces.csv", eyes="yunet"), manifest)
    with pytest.raises(InputError, match="force-reinstall"):
        locators_of(Experiment(manifest="faces.csv"), manifest)


def test_fingerprints_follow_the_opencv_that_is_imported(monkeypatch):
    modules = frozenset(["faceflow.faces.alignment"])
    before = versions.version_of(modules)
    monkeypatch.setattr(cv2, "__version__", "5.99.0")
    assert versions.version_of.__wrapped__(modules) != before
    assert versions.reported_versions()["opencv"] == "5.99.0"
