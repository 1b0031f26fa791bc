"""A plug-in that fails on one image stops the run with one line that names both."""

import csv
import shutil

import cv2
import numpy as np
import pytest

from faceflow import InputError, evaluate

pytestmark = pytest.mark.blank_plots
PLUGINS = """
import os, signal, sys
import numpy as np
from faceflow.faces.locator import Locator
from faceflow.recognizers.base import Recognizer

FAULTS = {"raise": lambda: 1 / 0, "exit": lambda: sys.exit(7), "crash": lambda: os.kill(os.getpid(), signal.SIGSEGV)}

class Brittle(Recognizer):
    points, trains = 5, True
    def __init__(self, method, fault):
        self.method, self.fault = method, fault
    def fail(self, method, when=True):
        if method == self.method and when:
            FAULTS[self.fault]()
    def train(self, faces):
        self.fail("train")
        return {"nothing": np.zeros(1)}
    def embed(self, crops):
        brightest = crops.max((1, 2))[:, None].astype(float)
        self.fail("embed", (brightest == 1).any())
        return brightest
    def distances(self, probes, gallery):
        self.fail("distances", (probes == 1).any() and len(gallery) > 1)
        return np.abs(probes - gallery.T)

class Blind(Locator):
    def __init__(self, fault):
        self.fault = fault
    def locate(self, image):
        if image.max() == 1:
            FAULTS[self.fault]()
"""
SAID = {"raise": r"ZeroDivisionError.*brittle.py, line 7", "exit": r"sys.exit\(7\)", "crash": "Segmentation fault"}


@pytest.fixture(scope="module")
def lab(small_set, tmp_path_factory):
    """An experiment in which one probe is almost black, and the name of that image."""
    folder = shutil.copytree(small_set.parent, tmp_path_factory.mktemp("brittle") / "lab")
    (folder / "brittle.py").write_text(PLUGINS)
    name = [row for row in csv.DictReader(small_set.read_text().splitlines()) if row["role"] == "probe"][5]["image"]
    cv2.imwrite(str(folder / name), np.ones_like(cv2.imread(str(folder / name))))
    return {"manifest": folder / small_set.name, "folder": folder, "eyes": "marked"}, name


@pytest.mark.parametrize(
    ("method", "fault"),
    [*(("embed", fault) for fault in SAID), ("distances", "raise"), ("distances", "exit"), ("train", "crash")],
)
def test_a_recognizer_that_fails(lab, tmp_path, client, method, fault):
    experiment, image = lab
    recognizer = {"name": "brittle:Brittle", "method": method, "fault": fault}
    place = ":" if method == "train" else f".*{image}"
    with pytest.raises(InputError, match=f"^The plug-in brittle:Brittle failed in {method}{place}.*{SAID[fault]}.*$"):
        evaluate(experiment | {"recognizers": [recognizer]}, tmp_path, client)
    client.wait_for_workers(2, timeout=60)


@pytest.mark.parametrize("fault", ["exit", "crash"])
def test_a_locator_that_fails(lab, tmp_path, client, fault):
    experiment, image = lab
    own = {"eyes": "blind", "locators": [{"name": "brittle:Blind", "label": "blind", "fault": fault}]}
    with pytest.raises(InputError, match=f"^The plug-in brittle:Blind failed in locate on .*{image}.*{SAID[fault]}.*$"):
        evaluate(experiment | own, tmp_path, client)
    client.wait_for_workers(2, timeout=60)
