"""What users' recognizers get wrong, or do in their own way, must not move a number in silence."""

import numpy as np
import pytest

from faceflow import InputError, evaluate

HELPER = "def shrink(crops):\n    return crops[:, ::{step}, ::{step}].reshape(len(crops), -1) // 2\n"
PLUGINS = """
import numpy as np
from faceflow.errors import ImageError
from faceflow.recognizers.base import Matcher, Recognizer
from pixel_helper import shrink

class Plain(Recognizer):
    points, batch = 5, 7
    def embed(self, crops):
        rows = shrink(crops).astype(float)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

class Careless(Plain):
    '''int8, not of unit length, with a spare axis, in a buffer that it reuses.'''
    buffer = None
    def embed(self, crops):
        rows = shrink(crops)
        self.buffer = np.empty((7, 1, rows.shape[1]), np.int8) if self.buffer is None else self.buffer
        self.buffer[: len(rows), 0] = rows
        return self.buffer[: len(rows)]

class Choosy(Plain):
    def embed(self, crops):
        if (crops.sum((1, 2)) % 20 == 0).any():
            raise ImageError("refused")
        return super().embed(crops)

class Patchy(Matcher):
    def score(self, probe, gallery):
        if (int(probe.sum()) + int(gallery.sum())) % 20 == 0:
            raise ImageError("refused")
        return float(gallery[75, 65])

class Short(Plain):
    def distances(self, probes, gallery):
        return -probes[:20] @ gallery.T

class Dense(Plain):
    points = 9
"""


@pytest.fixture
def run(small_set, tmp_path, client, no_plots):
    (tmp_path / "pixel_plugins.py").write_text(PLUGINS)
    (tmp_path / "pixel_helper.py").write_text(HELPER.format(step=8))

    def run(name, **more):
        experiment = {
            "manifest": small_set,
            "folder": tmp_path,
            "eyes": "marked",
            "recognizers": f"pixel_plugins:{name}",
        }
        return evaluate(experiment | more, tmp_path / "out", client).arrays.isel(recognizer=0, eyes=0)

    return run


def test_templates_of_any_type_and_length_are_compared_by_cosine(run):
    careless, plain = (run(name)["distance"].sel(committee="nearest") for name in ("Careless", "Plain"))
    np.testing.assert_allclose(careless, plain, atol=1e-5)


def test_an_edit_to_a_helper_module_recomputes(run, tmp_path):
    before = run("Plain")["distance"][0]
    (tmp_path / "pixel_helper.py").write_text(HELPER.format(step=9))
    assert np.abs(run("Plain")["distance"][0] - before).max() > 1e-3


def test_a_refused_perturbation_does_not_fail_the_probe(run):
    alone, among_all = run("Choosy", committees="single"), run("Choosy")
    np.testing.assert_array_equal(among_all["probe_failure"], alone["probe_failure"])
    np.testing.assert_allclose(among_all["distance"][0], alone["distance"][0], atol=1e-6)


def test_missing_scores_are_left_out_of_the_weighted_mean(run):
    distance = run("Patchy")["distance"]
    assert distance.sel(committee="single").isnull().any()
    np.testing.assert_allclose(distance.sel(committee="weighted"), distance.sel(committee="nearest"), rtol=1e-6)
    assert distance.sel(committee="weighted").notnull().all()


@pytest.mark.parametrize(("name", "message"), [("Short", r"shape \(20, 1\)"), ("Dense", "must be one of")])
def test_a_mistake_is_named(run, name, message):
    with pytest.raises(InputError, match=message):
        run(name)


def test_a_module_that_fails_to_import_is_named_with_its_line(run, tmp_path):
    (tmp_path / "pixel_helper.py").write_text("\nshrink = shrunk\n")
    with pytest.raises(InputError, match=r"NameError.*pixel_helper.py, line 2"):
        run("Plain")
