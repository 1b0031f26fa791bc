"""A run that keeps no matrix has the rates of one that does, whatever the scores' scale and offset."""

import numpy as np
import pytest

from faceflow import evaluate
from faceflow.results.rates import rates_of
from faceflow.scores import evaluate_scores
from tests.studies.made_up_results import region_row

pytestmark = pytest.mark.blank_plots
PLUGIN = """
import numpy as np
from faceflow.recognizers.base import Recognizer

class Scaled(Recognizer):
    points = 5
    def __init__(self, scale, offset, whole):
        self.scale, self.offset, self.whole = scale, offset, whole
    def embed(self, crops):
        rows = crops[:, ::8, ::8].reshape(len(crops), -1) - 128.0
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)
    def distances(self, probes, gallery):
        distances = self.offset - self.scale * probes @ gallery.T
        return np.round(distances) if self.whole else distances
"""


def test_a_recognizers_scale_and_offset_move_no_rate(small_set, tmp_path, client):
    (tmp_path / "scaled_plugin.py").write_text(PLUGIN)
    scalings = {"far": (0.1, 1000, False), "whole": (10, 0, True), "tiny": (1e-30, 1e-27, False)}
    recognizers = [
        {"name": "scaled_plugin:Scaled", "label": label, "scale": scale, "offset": offset, "whole": whole}
        for label, (scale, offset, whole) in scalings.items()
    ]
    experiment = {"manifest": small_set, "folder": tmp_path, "eyes": "marked", "recognizers": recognizers}
    experiment["committees"] = ["single", "nearest"]
    kept = evaluate(experiment, tmp_path / "store", client)
    binned = evaluate(experiment | {"storage": {"matrix_pairs": 0, "probe_block": 9}}, tmp_path / "store", client)
    assert "distance" not in binned.arrays and binned.arrays["bin_low"].dims == ("bin",)
    assert [*map(rates_of, binned.summary["results"])] == [*map(rates_of, kept.summary["results"])]


@pytest.mark.parametrize(("scale", "offset"), [(1e-3, 1e9), (1e-60, 0), (1e60, 0)])
def test_a_large_score_file_keeps_its_precision(tmp_path, monkeypatch, scale, offset):
    scores = np.random.default_rng(0).normal(size=(90, 90)) + 2 * np.eye(90)
    lines = [f"p{p},s{p},g{g},s{g},{offset + scale * score:.17g}" for (p, g), score in np.ndenumerate(scores)]
    header = "probe_template_id,probe_subject_id,bio_ref_template_id,bio_ref_subject_id,score"
    (tmp_path / "scores.csv").write_text("\n".join([header, *lines]))
    monkeypatch.setattr("faceflow.experiment.storage.MATRIX_PAIRS", 0)
    (row,) = evaluate_scores(tmp_path / "scores.csv", tmp_path / "store", threshold=offset + scale).summary["results"]
    genuine, impostor = np.diag(scores), scores[~np.eye(90, dtype=bool)]
    assert row["deployed"]["fmr"] == pytest.approx((impostor >= 1).mean(), abs=2e-4)
    assert row["eer"] == pytest.approx(np.mean(genuine < (-row["eer_threshold"] - offset) / scale), abs=0.01)
    assert 0.1 < row["eer"] < 0.22 and row["eer_bound"] == 0


@pytest.mark.parametrize("steps", [0, 1])
def test_a_regions_threshold_tells_adjacent_distances_apart(steps):
    subjects = np.arange(12) // 3
    distance = np.float32(1000) + np.spacing(np.float32(1000)) * np.float32(steps + (subjects[:, None] != subjects))
    assert region_row(distance, subjects, (distance, subjects))["accuracy"] == 1
