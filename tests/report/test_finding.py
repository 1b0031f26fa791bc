"""The opening words must be true for whatever the numbers are."""

import re

import numpy as np
import pytest

from faceflow.report import build, wording
from faceflow.report.notebook import results_html
from tests.report.summaries import study, summary_of, with_everything, with_eye_data
from tests.studies.made_up_results import random_results, results_of, with_misses, without_matrix


def with_hits(*hits, probes=100, eyes=("marked", "detected"), committees=("single", "nearest")):
    """Each result row has its first so many probes at rank 1."""
    names = [f"person{i}" for i in range(probes)]
    distance = [np.random.default_rng(0).random((probes, probes)) for _ in hits]
    for matrix, count in zip(distance, hits, strict=True):
        np.fill_diagonal(matrix, np.where(np.arange(probes) < count, -1, 0.5))
    return summary_of(with_eye_data(results_of(distance, names, names, eyes=eyes, committees=committees)))


def finding(summary):
    return [paragraph.replace("\xa0", " ") for paragraph in build.page_of(summary).finding]


def unsized(text):
    return re.sub(r" \([^()]* points, paired [^()]*\)", "", text)


@pytest.mark.parametrize(
    ("hits", "headline"),
    [
        ((80, 82, 50, 81), "raises rank 1 from 50.0 % to 81.0 %. That wins back all of the loss against marked eyes."),
        ((80, 82, 50, 70), "raises rank 1 from 50.0 % to 70.0 %. That wins back most of the loss against marked eyes."),
        ((90, 92, 40, 55), "raises rank 1 from 40.0 % to 55.0 %. That wins back part of the loss against marked eyes."),
        ((80, 82, 50, 53), "moves rank 1 from 50.0 % to 53.0 %, which could be chance."),
        ((80, 82, 70, 50), "lowers rank 1 from 70.0 % to 50.0 %."),
        ((80, 82, 70, 70), "leaves rank 1 at 70.0 %."),
        ((50, 82, 70, 90), "raises rank 1 from 70.0 % to 90.0 %."),
    ],
)
def test_the_headline_follows_the_numbers(hits, headline):
    assert unsized(finding(with_hits(*hits))[0]) == f"With pca, perturbing the Haar-cascade eyes {headline}"


def test_the_order_of_eyes_and_committees_does_not_matter():
    usual = finding(with_hits(80, 82, 50, 70))
    backwards = finding(with_hits(70, 50, 82, 80, eyes=("detected", "marked"), committees=("nearest", "single")))
    assert backwards == usual
    assert "(+20.0 points, paired 95 % interval +" in usual[0]
    assert "Haar-cascade eyes: using them instead of the marks lowers rank 1 from 80.0 % to 50.0 % (" in usual[1]


def test_the_best_committee_is_not_picked_after_the_fact():
    summary = with_hits(50, 90, 52, eyes=("marked",), committees=("single", "weighted", "nearest"))
    assert "from 50.0 % to 52.0 %, which could be chance" in unsized(finding(summary)[0])


@pytest.mark.parametrize("doubt", [{"interval": [-0.01, 0.4]}, {"p_value": 0.06}])
def test_a_change_needs_both_its_interval_and_its_test(doubt):
    summary = with_hits(50, 70, eyes=("detected",))
    summary["differences"][0]["rank1"] |= doubt
    headline = finding(summary)[0]
    assert "could be chance" in headline
    assert ("but p = 0.060" in headline) == ("p_value" in doubt)


def test_recognizers_are_sorted_by_what_perturbation_did_to_them():
    summary = summary_of(study({"up": [4, 4, 2, 4], "flat": [4, 4, 3, 3], "down": [4, 4, 4, 2]}))
    assert finding(summary)[2].startswith(
        "Perturbing the Haar-cascade eyes helps up; it makes no clear difference to flat; it harms down. For up it"
    )


def test_a_score_file_is_told_without_eyes():
    summary = summary_of(random_results(), settings={"scores": "similarities, negated to give distances"})
    assert f"first for {100 * summary['results'][0]['rank1']:.1f} % (" in finding(summary)[0]
    page = build.page_of(summary)
    assert not {"eyes", "remedy"} & set(" ".join(page.finding).split())
    assert [figure.name for figure in page.figures] == ["cmc", "roc", "det"]
    assert f"accept a similarity of {-summary['results'][0]['working']['threshold']:.5g} or more" in str(page.sections)


def test_a_source_of_eyes_that_always_fails_is_not_called_a_result():
    distance = np.stack([1 - np.eye(4)] * 2 + [np.full((4, 4), np.nan)] * 2)
    options = {"eyes": ("marked", "detected"), "committees": ("single", "nearest")}
    told = finding(summary_of(with_eye_data(results_of(distance, list("abcd"), list("abcd"), **options))))
    assert "perturbing the marked eyes leaves rank 1 at 100.0 %" in told[0]
    assert "4 probes (no face found) and 4 gallery images failed with Haar-cascade eyes" in told[-1]


def test_notices_lead_the_page_and_the_notebook_and_travel_with_the_files():
    sample = {"subjects": 20, "of_subjects": 400, "estimated_seconds": 600}
    gates = [{"passed": True, "message": "fine"}, {"passed": False, "message": "eer is <too> high."}]
    summary = with_hits(5, 9, probes=10, eyes=("marked",)) | {"synthetic": True, "sample": sample, "gates": gates}
    html = results_html(summary)
    for words in ("Synthetic data", "trial on 20 of 400 subjects", "10 minutes", "1 of its 2 gates", "&lt;too&gt;"):
        assert words in html
    assert "90.0" in html[html.index("<table>") :]
    assert {figure.stamp for figure in build.figures(summary)} == {"Synthetic faces. Trial on a sample."}


@pytest.mark.parametrize(
    ("rate", "text"),
    [(0, "0.0"), (1, "100.0"), (0.845, "84.5"), (0.995, "99.5"), (0.99995, "99.995"), (1e-6, "0.00010")],
)
def test_only_exact_rates_read_as_0_or_100(rate, text):
    assert wording.percentage(rate) == text


def test_p_is_never_rounded_up_to_the_level_of_significance():
    assert [wording.p_number(p) for p in (0.0499, 0.05, 0.0004)] == ["0.049", "0.050", "<\xa00.001"]


def test_the_finding_is_about_the_probes_eyes_where_the_gallerys_vary_too():
    eyes = ("marked", "marked, gallery detected", "detected")
    sources = [("marked", "marked"), ("marked", "detected"), ("detected", "marked")]
    conditions = [
        {"label": label, "probe_source": probes, "gallery_source": gallery}
        for label, (probes, gallery) in zip(eyes, sources, strict=True)
    ]
    hits = with_hits(80, 82, 40, 41, 50, 70, eyes=eyes)
    assert "the Haar-cascade eyes raises rank 1 from 50.0 %" in finding(hits)[0]  # an earlier summary has no conditions
    headline, details, *_ = finding(hits | {"conditions": conditions})
    assert "the Haar-cascade eyes (gallery: marked) raises rank 1 from 50.0 % to 70.0 %" in headline
    assert (
        "marked eyes (gallery: Haar-cascade): using them instead of the marks lowers rank 1 from 80.0 % to 40"
        in details
    )


def test_a_failure_with_every_source_of_eyes_is_told_once():
    distance = np.stack([1 - np.eye(4)] * 2)
    distance[:, 0] = np.nan
    dataset = results_of(distance, list("abcd"), list("abcd"), eyes=("marked", "detected"), committees=("single",))
    told = finding(summary_of(with_eye_data(dataset)))[-1]
    assert told.endswith("false match. 1 probe (no face found) failed. Failures count as misses.")


def test_a_groups_rank_1_stands_beside_the_number_of_its_mated_probes():
    page = build.page_of(summary_of(with_eye_data(random_results(30, strangers=12), labels=("a", "b"))))
    figure, table = (part for part in (*page.figures, *page.tables) if part.name == "by-group")
    assert figure.panels[0].y.names == ["a (15)", "b (15)"]
    first = dict(zip((column.header for column in table.columns), table.rows[0], strict=True))
    assert (first["Probes"], first["Mated"]) == (21, 15)


def test_a_histogram_alone_is_not_titled_as_a_rate():
    figures = {figure.name: figure for figure in build.figures(with_hits(9, 9, 5, 7, probes=10) | {"breakdowns": []})}
    assert (figures["by-localisation-error"].title, figures["by-time-lapse"].title) == (
        "Localisation error",
        "Time lapse",
    )


def test_a_recommendation_is_set_against_the_single_alignment():
    page = build.page_of(with_everything(("pca",)))
    told = next(section for section in page.sections if section.title == "Accuracy against cost").content[0]
    assert told.replace("\xa0", " ").endswith("87.3 % in the test. The single alignment reaches 72.0 % and 70.0 %.")


def test_an_earlier_large_run_says_why_its_groups_have_no_fmr():
    dataset = without_matrix(with_eye_data(random_results(30))).drop_vars("gallery_group", errors="ignore")
    table = next(table for table in build.page_of(summary_of(dataset)).tables if table.name == "by-group")
    assert [column.header for column in table.columns][-2:] == ["Rank 1", "FNMR"]
    assert "too little of its impostors for an FMR by group" in table.caption


def test_ranks_5_and_10_have_the_exact_binomial_interval():
    (row,) = summary_of(with_misses(range(8)))["results"]
    assert row["rank5_interval"] == row["rank10_interval"] == pytest.approx([0.644, 0.909], abs=0.05)
