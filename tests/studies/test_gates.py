import pydantic
import pytest

from faceflow import load_experiment, open_results
from faceflow.engine.publishing import publish
from faceflow.engine.store import Store
from faceflow.errors import InputError
from faceflow.experiment.gates import Gates
from faceflow.experiment.statistics import Statistics
from faceflow.results.gates import check_baseline, judge
from faceflow.results.searches import Searches
from faceflow.results.zarr_files import dataset_files
from faceflow.studies.catalogue import plan_of
from faceflow.studies.statistics import describe
from tests.studies.made_up_results import random_results, with_misses
from tests.studies.pair_lists import lfw_lines


def verdicts(dataset, store, baseline=None, **rule):
    gates = Gates(baseline=baseline, rules=[rule])
    check_baseline(gates, str(store))
    summary, pinned = describe(dataset, Statistics()), f"{store}/runs/{baseline}"
    return judge(gates, summary, Searches(dataset, Statistics()), lambda: open_results(pinned).measured())


@pytest.fixture
def store(tmp_path):
    """Its run "pinned" has probes 0 to 29, and misses the first five."""
    Store(tmp_path).create()
    files = dataset_files("results", with_misses(range(5), range(30)))
    publish(Store(tmp_path), {"format": 1, "run": "pinned", "study": "perturbation"}, files, [], [])
    return tmp_path


@pytest.mark.parametrize(
    ("rule", "passed", "message"),
    [
        ({"rate": "rank1", "at_least": 0.9}, True, "rank1 is 90 %; it must be at least 90 %."),
        ({"rate": "rank1", "at_least": 0.91}, False, "rank1 is 90 %; it must be at least 91 %."),
        ({"rate": "failure_rate", "at_most": 0}, True, "failure_rate is 0 %"),
        ({"rate": "FNMR @ 0.01", "at_most": 0.05}, False, "fnmr@1e-2 is 10 %"),
        ({"rate": "fnmr@1e-6", "at_most": 1}, False, "not measurable"),
        ({"rate": "rank1", "at_least": 0, "eyes": "detected"}, False, "no result row"),
    ],
)
def test_limits(tmp_path, rule, passed, message):
    (verdict,) = verdicts(with_misses(range(4)), tmp_path, **rule)
    assert verdict["passed"] == passed
    assert message in verdict["message"]


def test_an_error_rate_spares_the_committees_that_only_rank(tmp_path):
    dataset = random_results(10, apart=(3, 3), committees=("single", "vote"))
    assert [one["row"] for one in verdicts(dataset, tmp_path, rate="eer", at_most=1)] == ["pca/marked/single"]
    assert len(verdicts(dataset, tmp_path, rate="rank1", at_least=0)) == 2


@pytest.mark.parametrize(("rate", "drop"), [("rank1", 0.1), ("fnmr@1e-2", 0.1), ("failure_rate", 0)])
def test_a_drop_is_judged_on_the_common_probes(store, rate, drop):
    """Of the twenty in common, two are lost. The five old misses have left, and the new probes are all misses."""
    dataset = with_misses([10, 11, *range(30, 40)], range(39, 9, -1))
    (verdict,) = verdicts(dataset, store, "pinned", rate=rate, max_drop=0.1)
    assert verdict["passed"]
    assert verdict["value"] == pytest.approx(drop)
    assert "20 common" in verdict["message"]
    assert verdicts(dataset, store, "pinned", rate=rate, max_drop=0.09)[0]["passed"] == (drop == 0)


def test_a_baseline_that_cannot_be_compared_breaks_the_gate(store):
    (verdict,) = verdicts(with_misses([], range(30, 40)), store, "pinned", rate="rank1", max_drop=1)
    assert not verdict["passed"]
    assert "no probes in common" in verdict["message"]
    (store / "runs/pinned/results.zarr/rank/zarr.json").unlink()
    (verdict,) = verdicts(with_misses([]), store, "pinned", rate="rank1", max_drop=1)
    assert not verdict["passed"]
    assert "damaged" in verdict["message"]


def test_mistakes_are_refused_before_any_work(store):
    rule = {"rate": "rank1", "at_least": 0.5}
    with pytest.raises(InputError, match="has no run 'gone'"):
        check_baseline(Gates(baseline="gone"), str(store))
    for wrong in ({"rate": "rank1"}, rule | {"at_least": 85}, rule | {"max_drop": 0.1}):
        with pytest.raises(pydantic.ValidationError):
            Gates(rules=[wrong])


@pytest.fixture
def checked(small_set, tmp_path):
    (tmp_path / "pairs.txt").write_text("\n".join(lfw_lines()))

    def plan(rule, **settings):
        gates = {"baseline": "pinned", "rules": [{"rate": "eer", "at_most": 0.1} | rule]}
        return plan_of(load_experiment({"manifest": small_set, "folder": tmp_path, "gates": gates, **settings}))

    return plan


@pytest.mark.parametrize(
    ("rule", "settings", "message"),
    [
        ({"rate": "rank_1"}, {}, "rule 1: .* Did you mean 'rank1'"),
        ({"recognizer": "pcb"}, {}, "Did you mean 'pca'"),
        ({"eyes": "detcted"}, {}, "Did you mean 'detected'"),
        ({"eyes": "detected"}, {"eyes": ["marked"]}, "no eyes 'detected'"),
        ({"committee": "weighted"}, {"perturbation": {"search": "adaptive"}}, "no committee 'weighted'"),
        ({"committee": "vote"}, {}, "vote only ranks"),
        ({"case": 2}, {}, "perturbation study's results have no case"),
        ({"case": "eys"}, {"study": "components", "components": {"regions": {"eyes": ["eye1"]}}}, "mean 'eyes'"),
        ({"eyes": "marked"}, {"study": "components"}, "components study's results have no eyes"),
        ({"rate": "accuracy"}, {}, "perturbation study has no accuracy"),
        ({"rate": "rank1"}, {"pairs": "pairs.txt"}, "pairs study has no rank1"),
        ({"rate": "rank1_under_error"}, {}, "perturbation study has no rank1_under_error"),
        ({"rate": "fmr"}, {"recognizers": ["pca", "lda"], "statistics": {"threshold": {"pca": 0}}}, "lda's deployed"),
    ],
)
def test_a_rule_that_could_never_pass_is_refused(checked, rule, settings, message):
    with pytest.raises(InputError, match=message):
        checked(rule, **settings)


@pytest.mark.parametrize(
    ("rule", "settings"),
    [
        ({"eyes": "detected, gallery detected"}, {"gallery_eyes": ["marked", "same"]}),
        ({"rate": "fmr", "case": 2}, {"study": "components"}),
        ({"rate": "fnmr@1e-2", "committee": "weighted"}, {"pairs": "pairs.txt"}),
        ({"rate": "rank1", "committee": "single"}, {"study": "sensitivity"}),
        (
            {"rate": "frr", "recognizer": "pca"},
            {"recognizers": ["pca", "lda"], "statistics": {"threshold": {"pca": 0}}},
        ),
    ],
)
def test_a_rule_for_a_row_that_the_run_will_have_is_accepted(checked, rule, settings):
    assert checked(rule, **settings).rows
