"""A report opens with what the experiment compared, and claims no more than the paired tests allow."""

import numpy as np
import pytest
import xarray as xr

from faceflow.console import show_results
from faceflow.report import build, remedies
from faceflow.report.opening.contest import standings
from faceflow.report.opening.gauge import Gauge
from faceflow.report.rows import ResultRows
from faceflow.report.wording import MINUS, MISSING
from faceflow.studies.results import Results
from tests.report.summaries import study, summary_of, with_eye_data
from tests.report.sweeps import sweep_summary
from tests.report.test_finding import finding, unsized, with_hits
from tests.studies.made_up_results import results_of

NAMES = [f"person{i}" for i in range(100)]


def contest(hits, eyes=("detected",), near=None, **more):
    """By recognizer, how many probes each source of eyes has at rank 1. `near` is how far off the others' mates are."""
    parts = []
    for name, counts in hits.items():
        distance = [np.random.default_rng(0).random((100, 100)) for _ in counts]
        for matrix, count in zip(distance, counts, strict=True):
            second = np.partition(matrix + 9 * np.eye(100), 0)[:, 0] + (near or {}).get(name, 0.5)
            np.fill_diagonal(matrix, np.where(np.arange(100) < count, -1, second))
        parts.append(results_of(distance, NAMES, NAMES, eyes=eyes))
    joined = xr.concat(parts, "recognizer", data_vars="minimal", coords="minimal", compat="override")
    return summary_of(with_eye_data(joined.assign_coords(recognizer=list(hits))), **more)


def test_the_best_recognizer_leads_with_its_paired_interval_in_whatever_order_it_was_named():
    hits = {"pca": [60], "deep": [95], "lda": [80]}
    summary = contest(hits)
    (stored,) = [one for one in summary["differences"] if one["first"]["recognizer"] == "deep"]
    low, high = sorted(-100 * end for end in stored["rank1"]["interval"])
    assert finding(summary)[0] == (
        "deep does best: rank 1 is 95.0 % against 80.0 % for lda, the runner-up "
        f"(+15.0 points, paired 95 % interval +{low:.1f} to +{high:.1f})."
    )
    assert finding(contest(dict(reversed(hits.items()))))[0] == finding(summary)[0]
    (panel,) = build.page_of(summary).chart.panels
    assert (list(panel.y.names), [x for one in panel.series for x in one.x]) == (
        ["deep", "lda", "pca"],
        [0.95, 0.8, 0.6],
    )


def test_the_standings_give_each_system_against_the_best():
    gauge = Gauge(ResultRows(contest({"pca": [60], "deep": [95], "lda": [94]})), "rank1")
    shown = [(row[0].text, row[-3].text, row[-2].text, row[-2].strong) for row in standings(gauge).shown()]
    assert shown == [
        ("deep", "95.0", MISSING, False),
        ("lda", "94.0", f"{MINUS}1.0", False),
        ("pca", "60.0", f"{MINUS}35.0", True),
    ]


def test_a_lead_by_chance_is_no_win_and_does_not_hide_a_clear_one():
    assert unsized(finding(contest({"pca": [60], "one": [94], "two": [95]}))[0]) == (
        "two and one are too close to tell apart: rank 1 is 95.0 % against 94.0 %. two does beat pca, at 60.0 %."
    )


def test_recognizers_that_tie_in_rank_1_are_told_apart_by_their_errors():
    told = finding(contest({"far": [70], "near": [70]}, near={"far": 0.9, "near": 1e-4}))[0]
    assert "too close to tell apart" in told
    assert "Their errors do differ: for near, the equal error rate is" in told


def test_the_best_locator_leads_where_there_is_one_recognizer_and_the_marks_do_not_compete():
    headline, weakest, *_ = finding(contest({"pca": [99, 60, 85]}, eyes=("marked", "detected", "yunet")))
    assert unsized(headline) == "With pca, YuNet eyes do best: rank 1 is 85.0 % against 60.0 % for Haar-cascade eyes."
    assert weakest.startswith("The weakest condition is Haar-cascade eyes: using them instead of the marks lowers")


def test_a_tie_of_locators_does_not_bury_what_perturbation_gains():
    headline, locators, *_ = finding(with_hits(60, 85, 61, 85, eyes=("detected", "yunet")))
    assert headline.startswith("With pca, perturbing the Haar-cascade eyes raises rank 1 from 60.0 % to 85.0 %")
    assert "too close to tell apart" in locators


def test_locators_are_judged_for_each_recognizer():
    hits = {"deep": [99, 99], "lda": [60, 85], "pca": [50, 75], "odd": [45, 20]}
    assert unsized(finding(contest(hits, eyes=("detected", "yunet")))[1]) == (
        "With lda, YuNet eyes do best: rank 1 is 85.0 % against 60.0 % for Haar-cascade eyes. The same holds for pca. "
        "With deep, none is clearly best. With odd, Haar-cascade eyes do best."
    )


@pytest.mark.parametrize(("options", "is_twin"), [({}, True), ({"key": "(hidden)"}, False)])
def test_hardening_is_credited_only_where_nothing_else_differs(options, is_twin):
    choices = [{"name": "pca", "label": name, "options": options, "harden": name == "hard"} for name in ("pca", "hard")]
    told = unsized(" ".join(finding(contest({"pca": [60], "hard": [80]}, settings={"recognizers": choices}))))
    assert ("Hardening (hard against pca) raises rank 1 from 60.0 % to 80.0 %." in told) == is_twin


def test_the_opening_carries_title_data_set_and_models_and_no_p_value():
    settings = {"title": "Gate cameras", "manifest": "gates.csv"}
    models = [{"kind": "recognizer", "label": "deep", "file": "r100.onnx", "sha256": "ab"}]
    hits = {"pca": [80, 50], "deep": [99, 98]}
    page = build.page_of(contest(hits, ("marked", "yunet"), settings=settings, models=models, counts={"subjects": 100}))
    assert page.title == "Gate cameras"
    assert "gates.csv, 100 subjects \N{MIDDLE DOT} pca, deep (r100.onnx)" in page.subtitle
    assert [text.split()[:3] for text in page.finding[:2]] == [
        ["deep", "does", "best:"],
        ["The", "weakest", "condition"],
    ]
    assert "p\xa0" not in " ".join(page.finding)


@pytest.mark.parametrize("eyes", [("marked", "yunet"), ("marked", "yunet", "detected")])
def test_a_locator_that_never_works_is_named_and_the_next_one_stands_in(eyes):
    summary = contest({name: [90, 0, hits][: len(eyes)] for name, hits in (("pca", 30), ("lda", 60))}, eyes=eyes)
    for row in (row for row in summary["results"] if row["eyes"] == "yunet"):
        row["failed"] = 100
    headline, weakest, *_ = finding(summary)
    assert headline.endswith("That is with Haar-cascade eyes." if eyes[2:] else "That is with marked eyes.")
    assert weakest.startswith("Every probe failed with YuNet eyes.")
    assert ("Of the rest, the weakest condition is Haar-cascade eyes" in weakest) == bool(eyes[2:])


def test_nothing_ties_with_a_recognizer_that_never_works():
    summary = contest({"pca": [2], "dead": [0]})
    summary["results"][1]["failed"] = 100
    headline, weakest, *_ = finding(summary)
    assert "dead" not in headline and weakest.startswith("Every probe failed for dead.")
    swept = sweep_summary(lambda *_: 9, ("pca", "dead"), ("detected",), named=["night"])
    for row in (row for row in swept["results"] if row["recognizer"] == "dead"):
        row["failed"] = row["probes"]
    swept["results"][0]["failed"] = 3
    assert finding(swept)[0] == "Every probe failed for dead."
    assert "3 of " in finding(swept)[-1] and finding(swept)[-1].endswith("failed. Failures count as errors.")


def test_a_tie_of_many_is_told_briefly():
    assert unsized(finding(contest({name: [100] for name in "abcde"}))[0]) == (
        "a and b are too close to tell apart: rank 1 is 100.0 % for both. Nor does a clearly beat any of 3 others."
    )


def with_galleries(hits):
    """`hits` is by the probes' and the gallery's source."""
    first = next(iter(hits))[1]
    labels = [probes + f", gallery {gallery}" * (gallery != first) for probes, gallery in hits]
    conditions = [
        {"label": label, "probe_source": probes, "gallery_source": gallery}
        for label, (probes, gallery) in zip(labels, hits, strict=True)
    ]
    return contest({"pca": [*hits.values()]}, eyes=labels, conditions=conditions)


def test_the_galleries_of_a_lone_locator_are_compared():
    assert unsized(finding(with_galleries({("yunet", "yunet"): 50, ("yunet", "marked"): 80}))[0]) == (
        "With pca, YuNet eyes (gallery: marked) do best: rank 1 is 80.0 % "
        "against 50.0 % for YuNet eyes (gallery: YuNet)."
    )


def test_losses_are_from_the_marks_in_the_gallery_too():
    summary = with_galleries({("marked", "yunet"): 50, ("marked", "marked"): 80})
    table = next(table for table in build.page_of(summary).tables if table.name == "rank1-differences")
    assert next(iter(table.shown()))[1].text.startswith("marked (gallery: YuNet) ")
    weakest = finding(summary)[1]
    assert "marked eyes (gallery: YuNet): using them instead of the marks lowers rank 1 from 80.0 % to 50.0" in weakest


def test_each_recognizer_is_told_and_charted_with_its_own_committee():
    summary = summary_of(study({"pca": [2, 4], "lda": [2, 4]}, eyes=("detected",)))
    for row in (*summary["results"], *(one[side] for one in summary["differences"] for side in ("first", "second"))):
        if (row["recognizer"], row["committee"]) == ("lda", "nearest"):
            row["committee"] = "soft"
    page = build.page_of(summary | {"curves": [], "breakdowns": [], "extremity": [], "rank_changes": []})
    assert "eyes helps pca and lda (soft minimum)." in page.finding[-2]
    series = page.chart.panels[0].series
    assert sorted(x for one in series for x in one.x) == sorted(row["rank1"] for row in summary["results"])
    assert series[-1].label.startswith("eyes perturbed, ") and "soft minimum" in series[-1].label


@pytest.mark.parametrize(
    ("committee", "more", "is_suggested"),
    [
        ("single", {}, True),
        ("vote", {}, False),
        ("single", {"settings": {"recognizers": [{"name": "pca", "label": "pca", "options": {}, "flip": 1}]}}, False),
        ("single", {"counts": {"unlisted": 5}}, False),
    ],
)
def test_recommend_is_suggested_only_if_nothing_was_tried_and_the_run_would_take_it(committee, more, is_suggested):
    summary = with_hits(60, eyes=("detected",), committees=(committee,)) | more
    assert ("No remedy was tried" in " ".join(finding(summary))) == is_suggested


def with_committees(summary, **committees):
    for row in (*summary["results"], *(one[side] for one in summary["differences"] for side in ("first", "second"))):
        row["committee"] = committees[row["recognizer"]]
    return summary | {"curves": [], "breakdowns": [], "extremity": [], "discard": []}


def test_a_contest_names_the_committee_that_it_rests_on():
    summary = with_committees(contest({"pca": [60], "lda": [80]}), pca="vote", lda="vote")
    assert finding(summary)[0].endswith("That is perturbed by the \u201cvote\u201d committee.")


def test_hardening_gets_no_credit_for_a_committee():
    choices = [{"name": "pca", "label": name, "options": {}, "harden": name == "hard"} for name in ("pca", "hard")]
    summary = contest({"pca": [60], "hard": [80]}, settings={"recognizers": choices})
    told = " ".join(finding(with_committees(summary, pca="single", hard="nearest")))
    assert "hard (nearest alignment) does best" in told and "Hardening" not in told


def test_a_robustness_contest_names_its_eyes_and_passes_over_a_locator_that_never_works():
    summary = sweep_summary(lambda *_: 9, ("pca", "lda"), ("detected", "yunet"), named=["Night"])
    for row in (row for row in summary["results"] if row["eyes"] == "detected"):
        row["failed"] = row["probes"]
    means = {("pca", "yunet"): 0.5, ("lda", "yunet"): 0.7, ("pca", "detected"): 0.0, ("lda", "detected"): 0.0}
    results = [{"recognizer": r, "eyes": e, "committee": "single", "rank1": mean} for (r, e), mean in means.items()]
    summary["robustness"]["overall"] = {"results": results[::-1], "differences": []}
    headline = finding(summary)[0]
    assert "is 70.0 % against 50.0 % for pca" in headline and headline.endswith("That is with YuNet eyes.")
    assert build.page_of(summary).chart.panels[0].series[-1].label == "Under \u201cNight\u201d"


def test_a_recommended_remedys_gain_by_chance_is_called_so():
    change = {"plain": 0.6, "remedied": 0.62, "difference": 0.02, "interval": [-0.1, 0.1], "p_value": 0.5}
    trial = {"remedies": [{"remedy": name, "poor_error": 0.5} for name in ("none", "flip")]}
    one = {"recognizer": "pca", "eyes": "detected", "remedy": "flip", "line": "flip = true", "row": "pca+flip"}
    one |= {"trial": trial, "clean": {"rank1": change}, "poor": {}}
    (told,) = remedies.headlines(ResultRows(contest({"pca": [60]}, recommendations=[one])))
    assert "; that could be chance) on the test's clean probes" in told


def test_a_tie_of_locators_and_a_hardening_say_whom_and_which_eyes_they_are_about():
    choices = [{"name": "pca", "label": name, "options": {}, "harden": name == "hard"} for name in ("pca", "hard")]
    hits = {"pca": [60, 61], "hard": [80, 80]}
    _, locators, *_, helps, _ = finding(contest(hits, ("detected", "yunet"), settings={"recognizers": choices}))
    assert locators.endswith("With pca, none is clearly best.")
    assert helps.startswith("Hardening (hard against pca, with Haar-cascade eyes) raises")


def test_the_terminal_says_whose_probes_failed_and_has_a_minus_that_windows_can_log(capsys):
    summary = contest({"pca": [80, 50], "dead": [0, 0]}, eyes=("marked", "detected"))
    for row in (row for row in summary["results"] if row["recognizer"] == "dead"):
        row |= {"failed": 100, "failures": {"refused": 100}}
    show_results(Results("store", summary))
    printed = capsys.readouterr().out.encode("cp1252")
    assert b"Most probes failed for dead with marked eyes: refused." in printed
    assert b"from 80.0 % to 50.0 % (-30.0 points" in printed
