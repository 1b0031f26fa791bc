"""The robustness study's page, from summaries whose losses are set by hand."""

from dataclasses import replace

import pytest

from faceflow.console import show_results
from faceflow.experiment.axes import AXES
from faceflow.report import build
from faceflow.report.notebook import results_html
from faceflow.report.robustness import card
from faceflow.report.robustness.sweep import Sweep
from faceflow.studies.results import Results
from tests.browser import check_layout, chromium_page
from tests.report.summaries import HOSTILE, write_report
from tests.report.sweeps import everything, sweep_summary
from tests.report.test_figures import drawn


def blurred(alone, whole, **options):
    """From its third level, 0.06, blur costs so many points with the clean points and with the locator's."""

    def lost(row, axis, step):
        return (whole if row["located"] == "degraded" else alone) * (axis == "blur" and step >= 3)

    return sweep_summary(lost, axes=["roll", "blur", "resolution"], **options)


def lines(page, name):
    (table,) = [table for table in page.tables if table.name == name]
    return [[cell.text.replace("\xa0", " ") for cell in row] for row in table.shown()]


def headline(summary):
    return build.page_of(summary).finding[0].replace("\xa0", " ")


@pytest.fixture(scope="module")
def crowded():
    return everything(committees=("single",)) | {"synthetic": True, "notes": ["A note of one line."]}


def test_the_card_has_the_whole_systems_breaking_points_and_a_second_table_splits_the_loss():
    summary = blurred(8, 20)
    for point in summary["robustness"]["breaking_points"]:
        point["broken"] = point["broken"] and 0.05  # a level that only the search tried
    page = build.page_of(summary)
    assert lines(page, "card") == [
        ["Rank 1 on clean probes", "100.0 %"],
        ["Roll (degrees)", "none up to 90"],
        ["Blur (eye distances)", "0.045"],
        ["Low resolution (pixels between the eyes)", "none down to 5"],
    ]
    assert [shade for _, shade in page.card.shades] == [None, None, pytest.approx(1 - 2.25 / 6), None]
    assert lines(page, "blame") == [["pca", "Blur", "0.06", "+20.0", "+8.0", "+12.0", "0"]]
    assert page.finding[0].startswith("The weakest spot is blur: pca loses 5 points of rank 1 at 0.045 eye distances.")
    assert "simulated" in page.card.caption


@pytest.mark.parametrize(
    ("alone", "options", "verdict"),
    [
        (20, {}, "The recognizer is to blame, not the locator: it causes all of the loss at 0.06 eye distances."),
        (4, {}, "The locator is to blame, not the recognizer: it causes 80 % of the loss"),
        (10, {}, "share the blame: the locator causes 50 %"),
        (20, {"eyes": ["marked"]}, "placed as in the clean picture, so the recognizer is to blame"),
        (4, {"search": True}, "The locator is to blame: with the clean picture's eyes, the recognizer holds to 0.15"),
        (10, {"search": True}, "The recognizer is to blame: even with the clean picture's eyes it breaks at 0.05"),
    ],
)
def test_the_sentence_says_who_is_to_blame(alone, options, verdict):
    assert verdict in headline(blurred(alone, 20, **options))


def test_a_loss_that_chance_explains_is_called_so_where_no_locator_ran_too():
    summary = blurred(20, 20, eyes=["marked"])
    assert "chance" not in headline(summary)
    next(row for row in summary["results"] if row["condition"] == "blur=0.06")["change"]["rank1"]["p_value"] = 0.3
    assert headline(summary).endswith("to blame. The loss at 0.06 eye distances could be chance.")


def test_a_terminal_is_not_told_of_shades():
    for summary in (blurred(8, 20), sweep_summary(lambda *_: 10, named=["night"])):
        assert not {"darker", "shaded"} & set(card.as_text(Sweep(summary)).split())


def test_the_sentence_claims_no_break_that_was_not_measured():
    assert headline(blurred(5, 5)).startswith("Nothing breaks")
    hopeless = blurred(8, 20)
    hopeless["results"][0]["rank1"] = 0.04
    for point in hopeless["robustness"]["breaking_points"]:
        point["measurable"] = False
    assert headline(hopeless).startswith("No breaking point can be measured")
    assert {cell for _, cell in lines(build.page_of(hopeless), "card")[1:]} == {"not measurable"}


def test_curves_run_from_mild_to_harsh_and_tell_the_two_kinds_of_points_apart():
    (figure,) = [figure for figure in build.figures(blurred(8, 20)) if figure.name == "curves"]
    _, blur, resolution = figure.panels
    whole, alone, ring = blur.series
    assert (whole.x[:4], whole.y[:4], alone.y[:4]) == ([0, 0.02, 0.04, 0.06], [1, 1, 1, 0.8], [1, 1, 1, 0.92])
    assert (whole.dash != alone.dash, blur.y_rules, ring.y) == (True, [0.95], [0.95])
    assert (resolution.x.label, resolution.x.reverse, blur.x.reverse) == ("Pixels between the eyes", True, False)
    assert "curves" not in [figure.name for figure in build.figures(blurred(8, 20, search=True))]


def test_named_conditions_alone_make_a_card_of_their_rates():
    page = build.page_of(sweep_summary(lambda row, name, step: 20 * (name == "night"), named=["night", "mask"]))
    assert lines(page, page.card.name)[1:] == [["night", "80.0 %"], ["mask", "100.0 %"]]
    assert page.finding[0].startswith("The weakest spot is \u201cnight\u201d: pca loses 20.0 points of rank 1 there.")


def test_the_part_that_matters_most_is_named_and_maps_share_their_scale():
    summary = sweep_summary(lambda row, axis, step: {1: 20, 5: 8}.get(step, 0), ["a", "b"], axes=["cover"])
    summary["robustness"]["maps"][1]["loss"][0][0] = 0.6
    (section,) = [one for one in build.page_of(summary).sections if one.title == "Facial parts"]
    words, _, maps, _ = section.content
    assert words.startswith("a relies most on the eyes")  # a mask costs more, but is no part
    assert [panel.title for panel in maps.panels] == ["a: errors", "a: scores", "b: errors", "b: scores"]
    assert [image.get_clim()[1] for axes in drawn(maps)[1].axes[:8:4] for image in axes.images] == pytest.approx(
        [0.6] * 2
    )


def test_the_conditions_that_widen_a_gap_most_come_first():
    summary = sweep_summary(lambda row, axis, step: (0, 4, 20, 8, 0, 0)[step - 1], eyes=["marked"], axes=["noise"])
    first, *others = lines(build.page_of(summary), "widened-gaps")
    assert first[1:8] == ["skin", "noise=16", "dark", "0.0", "100.0", "+100.0", "0.0"]
    assert [line[2] for line in others] == ["noise=32", "noise=8"]


def test_the_trend_follows_the_mean_loss_over_the_conditions_that_all_runs_have():
    earlier = sweep_summary(lambda *_: 20, axes=["blur", "noise"]) | {"run": "earlier"}
    (figure,) = [one for one in build.figures(blurred(8, 8), [earlier]) if one.name == "trend"]
    (line,) = figure.panels[-1].series
    assert line.y == pytest.approx([0.2, 0.08 * 4 / 6])


def test_the_terminal_and_the_notebook_give_the_card_and_not_the_rows(crowded, capsys):
    results = Results("out", crowded | {"gates": [{"passed": False, "message": "too low"}] * 500})
    show_results(results)
    assert len(results.table) > 900
    printed = capsys.readouterr().out
    assert "Gates broken: 480 more" in printed
    before, after = printed.replace("Gate broken: too low\n", "").split(f"{headline(crowded)}\n")
    for text in (before + after, repr(results)):
        assert (len(text.splitlines()) < 25, "The weakest spot" in text, "none up to 4" in text) == (True,) * 3
    assert results_html(crowded).count("<tr") == 16


@pytest.mark.blank_plots
def test_the_card_fits_one_screen_a_phone_and_paper_and_names_stay_text(crowded, tmp_path):
    own = replace(AXES["blur"], name=HOSTILE[2], unit=HOSTILE[0])
    hostile = sweep_summary(lambda *_: 8, HOSTILE[:2], axes=[own], named=HOSTILE[3:])
    with chromium_page(viewport={"width": 1280, "height": 800}) as page:
        page.goto((write_report(tmp_path, hostile) / "report.html").as_uri())
        assert (page.locator("img, script").count(), HOSTILE[0] in page.inner_text(".card")) == (0, True)
        page.goto((write_report(tmp_path, crowded) / "report.html").as_uri())
        assert page.locator(".card table").evaluate("card => card.getBoundingClientRect().bottom") < 800
        for medium in ("phone", "print"):
            check_layout(page, tmp_path / "report.html", medium)
