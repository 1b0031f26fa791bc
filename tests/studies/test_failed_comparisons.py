"""Comparisons that give no score are counted and shown in every study, and losing them is a regression."""

from pathlib import Path

import numpy as np
import pytest

from faceflow import evaluate, open_results
from faceflow.experiment.statistics import Statistics
from faceflow.metrics.bootstrap import Bootstrap
from faceflow.metrics.failures import Attempts
from faceflow.results.comparison import outcomes, owed_to_failures
from faceflow.scores import evaluate_scores
from faceflow.studies.statistics import describe
from tests.studies.made_up_results import compare
from tests.studies.test_pairs_study import lfw_lines
from tests.studies.test_score_commands import command

pytestmark = pytest.mark.blank_plots
SCORES = np.random.default_rng(0).normal(size=(100, 100)) + 2 * np.eye(100)
HARDEST = np.argsort(np.diag(SCORES))[:30]
COUNTS = ("failed_genuine", "failed_impostors", "unscored_comparisons")
BY_PROBE = ["scored_genuine", "scored_impostors", "entries_met", "enrolled_entries_met"]
PLUGIN = """
import numpy as np
from faceflow.faces.alignment import Crop
from faceflow.recognizers.base import Matcher

class Patchy(Matcher):
    '''It fails one pair in `every`, and for 0 none.'''
    crop, points = Crop(24, 28, template=((6, 9), (17, 9))), 1
    def __init__(self, every):
        self.every = every
    def score(self, probe, gallery):
        if self.every and (int(probe.sum()) + int(gallery.sum())) % self.every == 0:
            return np.nan
        return -np.abs(probe - gallery.astype(float)).mean()
"""


def imported(folder, scores, listed=None):
    lines = [
        f"p{p},s{p},g{g},s{g},{score}" for (p, g), score in np.ndenumerate(scores) if listed is None or listed[p, g]
    ]
    header = "probe_template_id,probe_subject_id,bio_ref_template_id,bio_ref_subject_id,score"
    (folder / "scores.csv").write_text("\n".join([header, *lines]))
    return evaluate_scores(folder / "scores.csv", folder / "store")


def without(scores, *cells):
    scores = scores.copy()
    for cell in cells:
        scores[cell] = np.nan
    return scores


def report(results):
    return Path(results.url, "report.html").read_text(encoding="utf-8")


@pytest.fixture(params=[None, 0], ids=["matrix", "bins"])
def matrix_pairs(request, monkeypatch):
    monkeypatch.setattr("faceflow.experiment.storage.MATRIX_PAIRS", 10**6 if request.param is None else 0)
    return request.param


def test_a_score_file_that_loses_its_hardest_genuine_scores_is_a_regression(tmp_path, matrix_pairs):
    whole = imported(tmp_path, SCORES)
    imported(tmp_path, without(SCORES, (HARDEST, HARDEST)))
    assert "30 genuine (30 %) comparisons failed" in command(
        "scores", tmp_path / "scores.csv", "--out", tmp_path / "store"
    )
    lossy = open_results(tmp_path / "store")
    (row,) = lossy.summary["results"]
    assert (row["failed"], row["failed_comparisons"], row["failure_rate"]) == (0, 30, pytest.approx(0.3))
    assert "comparisons failed" in report(lossy) and "comparisons failed" not in report(whole)
    assert "worse" in command("compare", whole.url, lossy.url, "--rate", "failure_rate", status=3)
    command("compare", whole.url, lossy.url, status=3)


def test_a_gain_is_owed_to_failures_only_where_they_can_explain_it(tmp_path):
    better = SCORES + 2 * np.eye(100)
    runs = SCORES, without(SCORES, (HARDEST, HARDEST)), without(better, (0, 0))
    whole, lossy, improved = (
        outcomes(imported(tmp_path, scores).measured(), ["imported/given/single"]).popitem()[1] for scores in runs
    )
    for second, owed in ((lossy, True), (improved, False)):
        gain = second.bootstrap.difference(whole.estimates["eer"], second.estimates["eer"])
        assert gain.value < -0.05 and owed_to_failures(whole, second, "eer", gain.interval) == owed


def test_pairs_that_a_file_does_not_list_have_not_failed(tmp_path, matrix_pairs):
    listed = np.abs(np.subtract.outer(np.arange(100), np.arange(100))) < 3
    results = imported(tmp_path, without(SCORES, np.s_[10], np.s_[:, 20], (30, 31)), listed)
    (row,) = results.summary["results"]
    assert [row[key] for key in ("failed", "gallery_failed", *COUNTS)] == [1, 1, 2, 9, 1]
    assert row["failure_rate"] == pytest.approx(0.01 + 0.99 / (394 - 8))


@pytest.mark.parametrize("listed", [None, np.tri(100, k=2, dtype=bool)], ids=["whole", "sparse"])
def test_a_large_run_of_an_earlier_release_has_its_failures_counted(tmp_path, monkeypatch, listed):
    monkeypatch.setattr("faceflow.experiment.storage.MATRIX_PAIRS", 0)
    results = imported(tmp_path, without(SCORES, (HARDEST, HARDEST), np.s_[50:, :10]), listed)
    earlier = results.arrays.drop_vars(BY_PROBE)
    assert [describe(earlier, Statistics())["results"][0][key] for key in COUNTS] == [30, 500, 530]
    (row,) = compare(earlier, results.arrays, rates=["failure_rate"])["rows"]
    assert row["rates"][0]["difference"] == pytest.approx(0)


@pytest.mark.parametrize("study", ["matrix", "bins", "pairs", "components"])
def test_a_matcher_that_fails_a_third_of_its_pairs_breaks_the_gates(small_set, tmp_path, client, study):
    (tmp_path / "patchy_plugin.py").write_text(PLUGIN)
    (tmp_path / "pairs.txt").write_text("\n".join(lfw_lines()))
    ranking = {"eyes": "marked", "committees": ["single", "vote"]}
    settings = {
        "matrix": ranking,
        "bins": ranking | {"storage": {"matrix_pairs": 0}},
        "pairs": {"eyes": "marked", "pairs": str(tmp_path / "pairs.txt")},
        "components": {"study": "components", "components": {"landmarks": "marked", "cases": [1]}},
    }[study]

    def run(every, **more):
        recognizers = [{"name": "patchy_plugin:Patchy", "label": "mine", "every": every}]
        experiment = {"manifest": small_set, "folder": tmp_path, "recognizers": recognizers}
        return evaluate(experiment | settings | more, tmp_path / "store", client)

    whole = run(0)
    rules = [{"rate": "failure_rate", "at_most": 0.01, "max_drop": 0.01}]
    rules += [{"rate": "frr", "max_drop": 1}] * (study == "components")
    lossy = run(3, gates={"baseline": whole.run, "rules": rules})
    assert not whole.table["failure_rate"].any() and lossy.table["failure_rate"].between(0.25, 0.6).all()
    for gate in lossy.summary["gates"]:
        assert gate["passed"] == (gate["rate"] == "frr") and gate["value"] > 0
    if study != "pairs":
        keys = ["genuine_pairs", "impostor_pairs"] if study == "components" else ["genuine", "impostors"]
        lost = (whole.table[keys] - lossy.table[keys]).iloc[0].tolist()
        assert lossy.table[["failed_genuine", "failed_impostors"]].to_numpy().tolist() == [lost] * len(lossy.table)
    assert "comparisons failed" in report(lossy)
    command("compare", tmp_path / "store", "--rate", "failure_rate", status=3)


@pytest.mark.parametrize(("impostors", "expected"), [(10, 0.15), (990, 0.3)])
def test_the_failure_rate_does_not_drown_a_few_genuine_pairs(impostors, expected):
    place = np.arange(10 + impostors)
    kinds = np.stack([place < 10, place >= 10]).astype(int)
    attempts = Attempts(place, place < 0, kinds, kinds, kinds * (place >= 3))
    assert attempts.summary(Bootstrap(len(place)))["failure_rate"] == pytest.approx(expected)
