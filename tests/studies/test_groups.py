"""Breakdowns, their part of the report and gates by group, on made-up distances."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pydantic
import pytest
import xarray as xr

from faceflow import load_experiment
from faceflow.errors import InputError
from faceflow.experiment.gates import Gates
from faceflow.experiment.statistics import Statistics
from faceflow.metrics import counting
from faceflow.report import group_gaps
from faceflow.report import groups as page
from faceflow.report.rows import ResultRows
from faceflow.results.all_pairs import AllPairs
from faceflow.results.breakdowns import breakdowns
from faceflow.results.gates import check_rules, judge
from faceflow.results.group_gates import with_gated_breakdowns
from faceflow.results.groupings import Sorting, check_statistics, common_groupings
from faceflow.results.listed_pairs import ListedPairs
from faceflow.results.searches import Searches
from tests.studies.made_up_results import ROW, results_of

X = " \N{MULTIPLICATION SIGN} "
PEOPLE = np.arange(62)
ORIGIN = np.where(PEOPLE < 30, "Asian", np.where(PEOPLE < 60, "NA", "Atlantis"))
SUBJECT, MASK = np.repeat(PEOPLE, 2), np.tile(["no", "yes"], 62)
CROSSED = {"breakdowns": ["origin", ["mask", "origin"]], "threshold": 0.5, "resamples": 200}


def masked(missed):
    """Everyone has a bare and a masked probe. The masked ones of the first `missed` subjects miss their mates."""
    distance = np.random.default_rng(0).uniform(0.499, 1, (124, 62))
    distance[np.arange(124), SUBJECT] = 2 * ((MASK == "yes") & (missed > SUBJECT))
    probes = ("group", "probe"), np.array([MASK, ORIGIN[SUBJECT]], object)
    gallery = ("group", "gallery"), np.array([["no"] * 62, ORIGIN], object)
    dataset = results_of(distance, SUBJECT, PEOPLE, probe_group=probes, gallery_group=gallery)
    return dataset.assign_coords(group=["mask", "origin"])


def summary_of(results):
    measured = results.measure(results.rows[0])
    parts = {"results": [measured.summary()], "breakdowns": breakdowns(measured, common_groupings(results))}
    return json.loads(json.dumps(parts, allow_nan=False))


@pytest.fixture(scope="module")
def run():
    results = Searches(masked(15), Statistics(**CROSSED))
    return results, summary_of(results)


def labels(*columns):
    values = {f"c{at}": np.array(own, object) for at, own in enumerate(columns)}
    return Sorting.of(list(values), values, np.arange(len(columns[0]))).labels


@pytest.mark.parametrize("word", ["", "NA", "N/A", "nan", "?", "-", "Unknown", "null", "#N/A", ".", "n.a."])
def test_words_for_a_missing_number(word):
    ages = [*map(str, range(20, 40)), word]
    assert labels(ages) == ["up to 24", "over 24 to 29", "over 29 to 34", "over 34", "(unknown)"]
    assert labels(["10", "9", word] * 3) == ["9", "10", "(unknown)"]


def test_na_is_a_value_among_words():
    assert labels(["NA", "ZA", ""] * 3) == ["(unknown)", "NA", "ZA"]
    assert labels(["NA", "1", "2a"] * 3) == ["1", "2a", "NA"]


def test_a_crossing_pools_its_small_cells_and_takes_ranges():
    assert labels(list("aaaaabbbb"), list("xxxyyyyyx")) == [f"a{X}x", f"b{X}y", "(other)"]
    assert labels([*map(str, range(24))], list("mf" * 12))[:3] == [f"up to 5{X}f", f"up to 5{X}m", f"over 5 to 11{X}f"]
    assert labels(list("abc"), list("xxx")) == ["(other)"]


@pytest.mark.parametrize(
    ("chosen", "message"),
    [(["mask", "orign"], "mean 'origin'"), (["mask", "Mask"], "once"), ([], "once"), ("mask x origin", "To cross")],
)
def test_a_wrong_crossing_is_refused(chosen, message):
    with pytest.raises(InputError, match=message):
        check_statistics(Statistics(breakdowns=[chosen]), [], ["mask", "origin"])


def test_crossed_groups_against_plain_counts(run):
    results, summary = run
    crossed, distance = summary["breakdowns"][1], results["distance"][0, 0, 0]
    names = [f"{mask}{X}{origin}" for mask in ("no", "yes") for origin in ("Asian", "NA")]
    assert [group["label"] for group in crossed["groups"]] == [*names, "(other)"]
    assert "Atlantis" not in json.dumps(summary)
    accepted = (distance <= 0.5) & (SUBJECT[:, None] != PEOPLE)
    for group in crossed["groups"][:4]:
        mask, origin = group["label"].split(X)
        own = (mask == MASK) & (ORIGIN[SUBJECT] == origin)
        assert (group["false_matches"], group["fmr"]) == (accepted[own].sum(), accepted[own].sum() / (30 * 61))
        assert group["fmr_within"] == (accepted[own][:, origin == ORIGIN].sum() / (30 * 29) if mask == "no" else None)
    assert [group["fnmr"] for group in crossed["groups"]] == [0, 0, 0.5, 0, 0]
    worst = crossed["groups"][2]["tests"]["fnmr"]
    assert worst["others"] == 0 and worst["p_value"] < worst["corrected_p_value"] < 0.001
    assert not crossed["groups"][4]["tests"]
    fdr = crossed["summaries"]["fdr"]
    assert fdr["value"] == pytest.approx(1 - (0.5 + np.ptp([group["fmr"] for group in crossed["groups"][:4]])) / 2)
    assert fdr["value"] < fdr["shuffled_interval"][0] < fdr["shuffled"] < 1


def test_a_pair_of_test_images_counts_in_the_groups_of_both():
    subject, side = np.repeat(np.arange(8), 3), np.tile(["a", "a", "b"], 8)
    distance = np.random.default_rng(0).random((24, 24), np.float32)
    distance = np.minimum(distance, distance.T)
    variables = {
        "distance": (("recognizer", "case", "image", "other"), distance[None, None]),
        "threshold": (("recognizer", "case"), np.float32([[0.3]])),
        "image_group": (("group", "image"), side[None].astype(object)),
    }
    coords = {"recognizer": ["pca"], "case": ["1"], "group": ["side"], "subject": ("image", subject)}
    (found,) = summary_of(AllPairs(xr.Dataset(variables, coords), Statistics(resamples=100)))["breakdowns"]
    same, once = subject[:, None] == subject, ~np.tri(24, dtype=bool)
    for group in found["groups"]:
        own = side == group["label"]
        either, both = (own[:, None] | own) & once, own[:, None] & own & once
        assert group["fnmr"] == pytest.approx(np.mean(distance[either & same] >= 0.3))
        assert group["fmr"] == pytest.approx(np.mean(distance[either & ~same] < 0.3))
        assert group["fmr_within"] == pytest.approx(np.mean(distance[both & ~same] < 0.3))


def two_lists():
    """As RFW has them. In each list a threshold of its own parts the pairs, but for 2 and 8 of 80. One pair failed."""
    pair = np.arange(160)
    second, same = pair >= 80, pair % 2 == 0
    distance = np.where(same, 0.1, 0.3) + 0.4 * second
    distance[[0, 2, *range(80, 96, 2)]] = 5
    distance[2] = np.nan
    probe, entry = pair // 2, np.where(same, pair // 2, pair // 2 ^ 1)
    origin = np.where(np.arange(80) < 40, "north", "south")[None].astype(object)
    variables = {"pair_distance": ((*ROW, "pair"), np.float32(distance)[None, None, None]), "faces": (ROW[:2], [[80]])}
    coords = {"recognizer": ["net"], "eyes": ["aligned"], "committee": ["single"], "group": ["origin"]}
    for role in ("probe", "gallery"):
        variables[f"{role}_failure"] = (*ROW[:2], role), np.zeros((1, 1, 80), np.int16)
        variables[f"{role}_group"] = ("group", role), origin
        coords |= {role: [f"{role}{at}" for at in range(80)], f"{role}_subject": (role, [*map(str, range(80))])}
    listed = {"pair_probe": np.int32(probe), "pair_entry": np.int32(entry), "same": same, "fold": 1 + pair // 2 % 4}
    dataset = xr.Dataset(variables, coords | {name: ("pair", own) for name, own in listed.items()})
    return ListedPairs(dataset, Statistics(threshold=0.35, resamples=100))


def test_a_pair_lists_groups_choose_their_own_thresholds(monkeypatch):
    monkeypatch.setattr(counting, "PART", 7)
    summary = summary_of(two_lists())
    (found,) = summary["breakdowns"]

    def each(key):
        return [group[key] for group in found["groups"]]

    assert (found["accuracy_basis"], each("accuracy")) == ("own", pytest.approx([78 / 80, 72 / 80]))
    assert np.mean(each("shared_accuracy")) == pytest.approx(summary["results"][0]["accuracy"])
    assert (each("probes"), each("mated"), each("failed_comparisons")) == ([80, 80], [40, 40], [1, 0])
    assert (each("fmr_within"), each("fnmr"), each("frr")) == ([1, 0], [1 / 39, 1], [2 / 40, 1])
    assert found["summaries"]["accuracy_sd"]["value"] == pytest.approx(0.075 / np.sqrt(2))
    assert found["summaries"]["error_ratio"]["value"] == pytest.approx(4)
    figures = page.sections(ResultRows(summary))[1].content[1:4]
    assert [figure.title for figure in figures] == [
        f"{rate} by group" for rate in ("Accuracy", "False non-match rate", "False match rate")
    ]
    results = two_lists()
    results["fold"][80:] = 5  # so the second group cannot be cross-validated alone
    (found,) = summary_of(results)["breakdowns"]
    assert (found["accuracy_basis"], each("accuracy")) == ("shared", each("shared_accuracy"))


def test_the_sentence_on_the_worst_group(run):
    told = group_gaps.sentences(ResultRows(run[1]))[0].replace("\N{NO-BREAK SPACE}", " ")
    assert f"yes{X}Asian\u201d, by mask{X}origin: its rank 1 is 50.0 % against 100.0 %" in told
    assert "for the others, more than chance explains" in told
    assert (
        "could be chance" in group_gaps.sentences(ResultRows(summary_of(Searches(masked(2), Statistics(**CROSSED)))))[0]
    )
    assert group_gaps.sentences(ResultRows({"results": run[1]["results"]})) == []


def test_a_list_of_mostly_impostors_has_no_worst_group_by_accuracy():
    summary = summary_of(two_lists())
    for group in summary["breakdowns"][0]["groups"]:
        for test in group["tests"].values():
            test["corrected_p_value"] = 0.5
    assert "its accuracy" in group_gaps.sentences(ResultRows(summary))[0]
    summary["results"][0]["impostors"] = 10_000
    assert "its FNMR" in group_gaps.sentences(ResultRows(summary))[0]


def test_gaps_and_tests_say_where_false_matches_are_few(run):
    parts = {getattr(part, "name", ""): part for part in page.sections(ResultRows(run[1]))[1].content}
    fewest = min(group["false_matches"] for group in run[1]["breakdowns"][0]["groups"][:2])
    notes = {line[-3]: line[-2].note for line in parts["group-summaries"].rows if line[-4] == "origin"}
    assert notes["GARBE"] == f"only {fewest} false matches in one group"
    assert notes["Worst FNMR / geometric mean"] == ""
    assert f"only {fewest} false matches" in [line[-4].note for line in parts["group-tests"].rows]


def test_a_verdict_on_a_group_says_what_it_leaves_out():
    results = two_lists()
    results["fold"][80:] = 5
    run = results, summary_of(results)
    north, south = (one["message"] for one in verdicts(run, rate="fnmr", by="origin", at_most=1))
    assert "failed comparisons, which are 1." in north and "failed" not in south
    assert "the whole list's thresholds" in verdicts(run, rate="accuracy", by="origin", at_least=0)[0]["message"]


def test_plots_leave_out_no_recognizer_and_no_column(run):
    names = [f"net{at}" for at in range(20)]
    many = {key: [one | {"recognizer": name} for name in names for one in part] for key, part in run[1].items()}
    parts = {getattr(part, "title", ""): part for part in page.sections(ResultRows(many))[1].content}
    for figure in (parts[f"{rate} by group"] for rate in ("Rank 1", "False non-match rate", "False match rate")):
        assert {panel.y.label for panel in figure.panels} == {"origin", f"mask{X}origin"}
        assert all([series.label for series in panel.series] == names for panel in figure.panels)
    table = parts["Rates by group"]
    fmr = table.rows[0][[column.header for column in table.columns].index("FMR")]
    assert fmr.note == f"only {run[1]['breakdowns'][0]['groups'][0]['false_matches']}"
    assert "a distance of 0.5 or less for net19" in table.caption


def verdicts(run, baseline=None, **rule):
    gates = Gates(baseline="pinned", rules=[rule])
    return judge(gates, run[1], run[0], lambda: Searches(baseline, Statistics()))


@pytest.mark.parametrize(
    ("rule", "passed", "message"),
    [
        ({"rate": "rank1", "at_least": 0.8}, [False, True, True], "rank1 of origin = Asian is 75 %"),
        ({"rate": "rank1", "group": "na", "at_least": 1}, [True], "origin = NA is 100 %"),
        ({"rate": "fnmr", "by": ["mask", "origin"], "group": ["yes", "Asian"], "at_most": 0.4}, [False], "(deployed)"),
        ({"rate": "fnmr@1e-2", "group": "Asian", "at_most": 0.25}, [True], "is 25 %"),
        ({"rate": "fmr", "group": "Asian", "at_most": 0.1}, [True], "It rests on only"),
        ({"rate": "rank1", "max_gap": 0.2}, [False], "from 75 % (Asian) to 100 % (NA)"),
        ({"rate": "fnmr_ratio", "at_most": 6}, [True], "is 5.477; it must be at most 6."),
        ({"rate": "fdr", "at_least": 0.9}, [False], "Shuffled groups give"),
        ({"rate": "fmr_ratio", "at_most": 9}, [True], "false matches in one group."),
        ({"rate": "fmr", "max_gap": 0.1}, [True], "false matches in one group."),
        ({"rate": "fmr_within", "by": ["mask", "origin"], "max_gap": 1}, [False], "not measurable"),
        ({"rate": "fnmr@1e-6", "group": "NA", "at_most": 1}, [False], "not measurable"),
        ({"rate": "rank1", "group": "Atlantis", "at_least": 0}, [False], "not measurable"),
        ({"rate": "rank1", "by": "height", "at_least": 0}, [False], "not measurable"),
    ],
)
def test_limits_by_group(run, rule, passed, message):
    found = verdicts(run, **{"by": "origin"} | rule)
    assert [one["passed"] for one in found] == passed
    assert message in found[0]["message"]


def test_a_drop_by_group(run):
    found = verdicts(run, masked(3), rate="rank1", by="origin", max_drop=0.1)
    assert [(one["group"], one["passed"]) for one in found] == [("Asian", False), ("NA", True), ("(other)", True)]
    assert found[0]["value"] == pytest.approx(12 / 60) and "60 common probes" in found[0]["message"]
    (verdict,) = verdicts(run, masked(3), rate="fdr", by="origin", max_drop=1)
    assert verdict["value"] == pytest.approx(0.1) and "It rests on only" in verdict["message"]
    without = masked(3).assign_coords(group=["mask", "site"])
    assert not any(one["passed"] for one in verdicts(run, without, rate="rank1", by="origin", max_drop=1))


def experiment_with(rule, **settings):
    rules = [{"rate": "rank1", "by": "origin", "at_most": 1} | rule]
    return load_experiment({"manifest": "faces.csv", "gates": {"rules": rules}, **settings})


@pytest.mark.parametrize(
    ("rule", "settings", "message"),
    [
        ({"by": "orign"}, {}, "Did you mean 'origin'"),
        ({"group": "Asain"}, {}, "Did you mean 'Asian'"),
        ({"group": "Atlantis"}, {}, "needs 3 tested subjects"),
        ({"rate": "eer"}, {}, "not measured by group"),
        ({"rate": "garbe", "by": None}, {}, "Name a column"),
        ({"rate": "garbe", "group": "NA"}, {}, "sums up all groups"),
        ({"rate": "garbe", "by": "site"}, {}, "under two groups"),
        ({"rate": "accuracy"}, {}, "no accuracy by group"),
        ({}, {"pairs": "pairs.txt"}, "no rank1 by group"),
    ],
)
def test_a_rule_by_group_that_could_never_be_judged_is_refused(rule, settings, message):
    rows = [{"recognizer": "pca", "eyes": "marked", "committee": "single"}]
    manifest = SimpleNamespace(groups=pd.DataFrame({"origin": ORIGIN, "site": "a"}))
    inputs = SimpleNamespace(manifest=manifest, subjects=PEOPLE, roles=SimpleNamespace(probes=PEOPLE, gallery=PEOPLE))
    check_rules(experiment_with({"rate": "fmr", "group": "NA"}, storage={"matrix_pairs": 10}), rows, inputs)
    with pytest.raises(InputError, match=message):
        check_rules(experiment_with(rule, **settings), rows, inputs)


@pytest.mark.parametrize(
    "rule", [{"group": "NA"}, {"max_gap": 0.1}, {"by": "a", "group": 1, "max_gap": 0.1}, {"rate": "fmr_ratio"}]
)
def test_keys_that_contradict_each_other(rule):
    with pytest.raises(pydantic.ValidationError):
        Gates(rules=[{"rate": "fnmr", "at_most": 0.5} | rule])


def test_a_column_that_a_gate_names_is_broken_down_beside_the_usual_ones():
    dataset = masked(0)
    dataset["probe_group"][0] = "no"
    gated = with_gated_breakdowns(experiment_with({"by": "Mask"})).statistics
    for settings, expected in ((Statistics(), ["origin"]), (gated, ["mask", "origin"])):
        assert [grouping.by for grouping in common_groupings(Searches(dataset, settings))] == expected
