"""Thresholds are stated and shown on the recognizer's own scale, with rates that say what they rest on."""

import re

import pytest
from pydantic import ValidationError

from faceflow.errors import InputError
from faceflow.experiment.statistics import Statistics
from faceflow.report import build, table_files, wording
from faceflow.report.deploying import advice
from faceflow.report.rows import ResultRows
from faceflow.results.score_scale import with_own_scale
from faceflow.studies.statistics import across_splits
from tests.report.summaries import study, summary_of
from tests.studies.made_up_results import random_results

SCALES = {"sface": "cosine", "dlib": "distance", "ebgm": "similarity"}


def tables(summary):
    return {table.name: table for table in build.page_of(summary).tables}


def told(summary):
    page = build.page_of(summary)
    paragraphs = [part for section in page.sections for part in section.content if isinstance(part, str)]
    return " ".join([*page.notices, *page.finding, *paragraphs]).replace("\xa0", " ")


@pytest.fixture(scope="module")
def mixed():
    dataset = study({"sface": [3, 4], "dlib": [3, 4]}, subjects=40, eyes=("marked",), strangers=10)
    return summary_of(dataset, scales=SCALES)


def test_a_threshold_on_its_own_scale_gives_the_distance():
    settings = Statistics(similarity=0.8, cosine={"sface": 0.35}, threshold={"dlib": 0.6})
    settings.check_scales(SCALES)
    assert [*map(settings.threshold_of, SCALES)] == [-0.35, 0.6, -0.8]
    assert Statistics(**settings.model_dump(mode="json")) == settings
    Statistics(threshold=-0.35).check_scales({"sface": "cosine"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"threshold": 0.35}, r"nearly everyone.* write cosine = \{ sface = 0.35 \}"),
        ({"cosine": 0.35}, "dlib scores by a distance"),
        ({"cosine": {"ebgm": 0.8}}, r"similarity = \{ ebgm = 0.8 \}"),
        ({"cosine": {"sfase": 0.35}}, "mean 'sface'"),
        ({"cosine": 35}, "between -1 and 1"),
        ({"cosine": 0.35, "threshold": -0.35}, "Keep one"),
        ({"cosine": {"sface": 0.35}, "similarity": {"sface": 0.3}}, "threshold of sface"),
    ],
)
def test_a_threshold_on_the_wrong_scale_is_refused(settings, message):
    with pytest.raises((InputError, ValidationError), match=message):
        Statistics(**settings).check_scales(SCALES)


def test_every_table_shows_each_recognizer_on_its_own_scale(mixed):
    found = tables(mixed)
    for name in ("held-out", "restored", "thresholds", "verification", "open-set-held-out"):
        at = [column.header for column in found[name].columns].index("Scale")
        shown = {(line[0], line[at], line[at + 1] > 0) for line in found[name].rows}
        assert shown == {("sface", "cosine", True), ("dlib", "distance", False)}
    assert "A cosine at or above the threshold or a distance at or below" in found["held-out"].caption


def test_the_finding_gives_the_threshold_with_its_held_out_rates(mixed):
    working = mixed["results"][0]["working"]
    assert f"with sface (single alignment), accept a cosine of {-working['threshold']:.5g} or more" in told(mixed)
    assert f"accepts {wording.percentage(working['held_out']['fmr'])} %" in told(mixed)
    assert f"rests on only {working['held_out']['false_matches']} false matches" in told(mixed)


def test_no_threshold_is_advised_for_regions_or_ideal_data(mixed):
    row = {key: value for key, value in mixed["results"][0].items() if key not in ("eyes", "committee")}
    regions = {"components": [row | {"case": 1}], "regions": [{"case": 1, "label": "Case 1", "groups": ["eyes"]}]}
    assert advice(ResultRows(mixed))
    assert advice(ResultRows(regions)) == advice(ResultRows(mixed | {"sensitivity": {"ideal": True}})) == []


def test_the_summary_keeps_distances_and_adds_the_own_scale(mixed):
    sface, _, dlib, _ = with_own_scale(mixed)["results"]
    assert sface["own_eer_threshold"] == -sface["eer_threshold"] == -mixed["results"][0]["eer_threshold"]
    assert sface["fnmr_at_fmr"][0]["own_threshold"] == -sface["fnmr_at_fmr"][0]["threshold"]
    assert sface["fnmr_at_fmr"][-1]["own_threshold"] is None
    assert dlib["working"]["own_threshold"] == dlib["working"]["threshold"]


def test_a_rate_on_one_false_match_says_so_in_every_format(mixed):
    found = tables(mixed)
    table = found["verification"]
    assert "The equal error rate rests on no false match." in told(summary_of(random_results(12, apart=(20,))))
    assert "only 1 false match" in [cell.note for cell in table.shown()[0]]
    assert "fewer than 30" in table.caption
    assert b"FNMR at FMR 1e-3 rests on" in table_files.csv(table)
    assert b"only 1 false match" in b" ".join(re.findall(rb"\\textit\{(.*?)\}", table_files.latex(table)))  # may wrap
    assert b"only 1 false alarm" in table_files.csv(found["open-set"])
    assert b"only 1 false match" in table_files.csv(found["error-differences"])


def test_splits_say_where_false_matches_are_few(mixed):
    table = tables(mixed | {"splits": across_splits([mixed["results"]] * 2)})["splits"]
    notes = {column.header: cell.note for column, cell in zip(table.columns, table.shown()[0], strict=True)}
    assert (notes["Rank 1"], notes["FNMR at FMR 1e-3"]) == ("", "only 1 false match")


def test_a_deployed_threshold_that_lets_most_impostors_in_is_questioned():
    lenient, strict = (summary_of(random_results(20), at, scales={"pca": "similarity"}) for at in (2, -2))
    assert "accepts a similarity of -2 or more, and so" in told(lenient)
    assert "Check its sign" not in told(strict)
    assert "The deployed threshold of pca, a similarity of 2 or more, accepts" in told(strict)


def test_templates_are_not_called_images(mixed):
    words = " ".join(build.page_of(mixed | {"templates": {"images": 300, "templates": 90}}).finding)
    assert "40 gallery templates" in words
    assert "300 images were pooled into 90 templates" in words
    assert "gallery image" not in words


@pytest.mark.parametrize(
    ("eyes", "opening"), [("given", "The system \u201cpca\u201d"), ("aligned", "With aligned crops, pca")]
)
def test_faces_without_located_eyes_are_told_without_them(eyes, opening):
    words = told(summary_of(study({"pca": [3]}, subjects=12, eyes=(eyes,), committees=("single",))))
    assert words.startswith(opening)
    assert "eyes" not in words


def test_a_list_of_mostly_impostors_leads_with_the_true_accept_rate():
    summary = summary_of(random_results(110), study="pairs", counts={"folds": 2}, breakdowns=[])
    (row,), (curve,) = summary["results"], summary["curves"]
    row |= {"pairs": 110**2, "accuracy": 0.99, "accuracy_interval": [0.9, 1], "gain": None, "roc": curve}
    row |= {"standard_error": 0, "standard_deviation": 0, "fold_accuracies": [0.99] * 2, "thresholds": [-3, -3]}
    page, rate = build.page_of(summary), 100 * (1 - row["fnmr_at_fmr"][2]["fnmr"])
    assert told(summary).startswith(f"At a false match rate of 1e-4, pca accepts {rate:.1f} % of 110 genuine pairs")
    assert "rests on only 1 false match." in page.finding[-1]
    assert (page.tables[0].name, page.figures[0].panels[0].x.scale) == ("true-accepts", "log")
    lossy = row | {"recognizer": "lda", "failed": 6050, "fnmr_at_fmr": [*row["fnmr_at_fmr"]]}
    lossy["fnmr_at_fmr"][2] = row["fnmr_at_fmr"][2] | {"fnmr": None}
    both = told(summary | {"results": [row, lossy]})
    assert both.startswith("For pca, the true accept rate at FMR 1e-3 is")  # which both can measure
    assert "6,050 of 12,100 pairs (50.0 %) failed for lda, and no system lost more." in both
    row["genuine"] = row["impostors"]
    assert told(summary).startswith("pca judges 99.0 %")
