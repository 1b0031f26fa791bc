"""Figures drop nothing, clip nothing and stand alone. Their text is measured by matplotlib's own renderer."""

import random
import re
from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.transforms import Bbox

from faceflow.report import build, drawing, rate_curves
from faceflow.report.figures import Axis, Figure, Heatmap, Panel, Series, beside
from faceflow.report.rows import ResultRows
from tests.report.summaries import study, summary_of
from tests.report.sweeps import everything

SITE = "University Hospital of North Staffordshire, outpatients' entrance {}, camera above the sliding door"
NAMES = [
    *map(SITE.format, "AB"),
    *(f"adaface_ir101_webface12m_epoch{epoch}_finetuned_on_surveillance" for epoch in (19, 20)),
    *("W" * 30 + letter + "W" * 30 for letter in "MN"),
    *("北京", "上海", "東京都新宿区西新宿の第一カメラの記録", "東京都新宿区西新宿の第二カメラの記録"),
    *("Αθήνα", "f", "_hidden", "$x^2$"),
]
RECOGNIZERS = [f"resnet100 trained on glint360k, run {at} of the hardening sweep" for at in range(13)]


def drawn(figure):
    """Each line of text with its box, and the axes, in points."""
    with drawing.styled():
        canvas = drawing.canvas_of(figure)
        canvas.set_dpi(288)  # at which hinting no longer changes a width
        renderer = FigureCanvasAgg(canvas).get_renderer()
        texts = [(one.get_text(), Bbox(one.get_window_extent(renderer).get_points() / 4)) for one in canvas.texts]
    return texts, canvas


def assert_legible(figure):
    texts, canvas = drawn(figure)
    width, height = canvas.get_size_inches() * 72
    windows = [Bbox.from_bounds(left, height - top - tall, wide, tall) for left, top, wide, tall in figure.boxes()]
    windows.append(Bbox.from_bounds(0, 0, width, windows[-1].y0))  # the page shows each panel through its own
    for text, box in texts:
        assert any(one.contains(*box.min) and one.contains(*box.max) for one in windows), f"{text!r} is clipped"
    frames = [("the axes", Bbox(axes.bbox.get_points() / 4)) for axes in canvas.axes[:-1]]
    for (text, box), (other, its_box) in combinations([*texts, *frames], 2):
        assert not box.padded(-0.5).overlaps(its_box), f"{text!r} overlaps {other!r}"
    written = "".join(text for text, _ in texts).replace(" ", "")
    for panel in figure.panels:
        for whole in (panel.title, panel.x.label, panel.y.label, *panel.y.names, *(one.label for one in panel.series)):
            assert whole.replace(" ", "") in written
        assert len(set(map(tuple, panel.y.lines))) == len(panel.y.names)


def random_figure(seed):
    rng = random.Random(seed)
    labels = rng.sample(NAMES, rng.choice([1, 3, len(NAMES)]))

    def panel(kind):
        title, x, y = rng.choices([*NAMES, ""], k=3)
        if kind == "names":
            names = rng.sample(NAMES, rng.randint(1, 5))
            lines = [[line + beside(at, len(labels)) for line in range(len(names))] for at in range(len(labels))]
            dots = [
                Series([rng.random() for _ in own], own, label, "dots")
                for label, own in zip(labels, lines, strict=True)
            ]
            return Panel(Axis(x, True), Axis(y[:20], names=names, reverse=True), dots, title)
        if kind == "map":
            heatmap = Heatmap([-1, 1], [-1, 1], [[0, 10 ** rng.uniform(-3, 3)], [0, None]], Axis(y[:20], True))
            return Panel(Axis(x, True), Axis(y[:40], True), title=title, heatmap=heatmap)
        least, size = 10 ** -rng.uniform(0.1, 8), 1 if kind == "probit" else 10 ** rng.randint(0, 6)
        lines = [Series([least * size, 0.99 * size], [0.99 * size, least * size], label) for label in labels]
        return Panel(Axis(x, size == 1, kind), Axis(y, size == 1, kind), lines, title)

    kinds = rng.choices(["names", "names", "map", "linear", "log", "probit"], k=rng.randint(1, 3))
    return Figure("f", "F", [*map(panel, kinds)], columns=rng.randint(1, 3), stamp="Synthetic faces. " * seed)


@pytest.mark.parametrize("seed", range(16))
def test_text_is_whole_and_neither_overlaps_nor_is_clipped(seed):
    figure = random_figure(seed)
    assert_legible(figure.with_stand_ins() if seed % 2 else figure)


def test_names_that_would_look_alike_are_told_apart():
    names = ["北京", "上海", "New York", "New  York", "New\tYork", "Paris"]
    figure = Figure("f", "F", [Panel(Axis(), Axis(names=names), [Series([1], [0], kind="dots")])], "A caption.")
    in_pdf = [text for text, _ in drawn(figure.with_stand_ins())[0]][-6:]
    assert in_pdf == ["[1]", "[2]", "New␣York", "New␣␣York", "New\\tYork", "Paris"]
    assert "[1] for 北京 and [2] for 上海" in figure.whole_caption
    files = build.draw(figure)
    assert ("北京".encode() in files["svg"], b"LastResort" in files["pdf"]) == (True, False)


def test_equal_axes_and_colour_bars_share_a_scale_that_holds_every_interval():
    rate, own = Axis("Rate", limits=(0, None)), Axis("Score", alone=True)
    panels = [Panel(own, rate, [Series([0, top], [0, top], intervals=[None, (0, 2 * top)])]) for top in (1, 10)]
    panels += [Panel(Axis(), Axis(), heatmap=Heatmap([0], [0], [[top]], Axis("Loss", spans=[0]))) for top in (1, 10)]
    small, large, pale, _, bright, *_ = drawn(Figure("f", "F", panels))[1].axes
    assert small.get_ylim() == large.get_ylim() == pytest.approx((-0.6, 20.6))
    assert (small.get_xlim()[1], large.get_xlim()[1]) == pytest.approx((1.03, 10.3))
    assert pale.images[0].get_clim() == bright.images[0].get_clim() == pytest.approx((0, 10), abs=1e-6)


@pytest.mark.parametrize("least", [0.02, 1e-3, 3e-5, 1e-8])
def test_the_det_has_a_tick_at_a_tenth_of_a_percent_on_both_axes(least):
    row = {"recognizer": "a", "eyes": "given", "committee": "single"}
    curve = row | {"fmr": [0, least, 0.9, 1], "fnmr": [1, 0.999, least, 0]}
    det = rate_curves.verification(ResultRows({"results": [row]}), [curve])[1]
    assert [text for text, _ in drawn(det)[0]].count("0.1") == 2


@pytest.fixture(scope="module")
def crowded():
    """More recognizers than colours. The last ran a committee of its own, and never errs."""
    gaps = {name: [3, 4] for name in RECOGNIZERS} | {RECOGNIZERS[-1]: [30, 30]}
    summary = summary_of(study(gaps, 24, eyes=("detected",), groups=("site", NAMES[:2])))
    for part in ("results", "curves", "breakdowns"):
        for one in summary[part]:
            if (one["recognizer"], one["committee"]) == (RECOGNIZERS[-1], "nearest"):
                one["committee"] = "soft"
    return build.page_of(summary | {"differences": [], "rank_changes": [], "extremity": []})


def test_every_recognizer_is_on_the_same_axes_with_a_look_of_its_own(crowded):
    figures = {figure.name: figure for figure in crowded.figures}
    for name in ("cmc", "roc", "det", "by-group", "fnmr-by-group"):
        assert [one.label for one in figures[name].panels[0].series] == RECOGNIZERS
        assert sum(len(panel.series) for panel in figures[name].panels) == 2 * len(RECOGNIZERS)
        assert len({one.ink for one in figures[name].legend}) == len(RECOGNIZERS)
    assert f"the whole curve of {RECOGNIZERS[-1]}" in figures["det"].caption
    assert_legible(figures["det"])
    assert_legible(figures["by-group"])


def test_curves_hold_the_summarys_points_and_captions_say_what_is_elsewhere(full_summary):
    figures = {figure.name: figure for figure in build.figures(full_summary)}
    curves = {(one["recognizer"], one["eyes"], one["committee"]): one for one in full_summary["curves"]}
    curve, label = curves["lda", "detected", "nearest"], "lda, nearest alignment"
    points = {"cmc": (curve["ranks"], curve["cmc"]), "det": (curve["fmr"], curve["fnmr"])}
    for name, expected in (points | {"roc": (curve["fmr"], list(1 - np.array(curve["fnmr"])))}).items():
        panel = next(panel for panel in figures[name].panels if panel.title == "With Haar-cascade eyes")
        assert [(one.x, one.y) for one in panel.series if one.label == label] == [expected]
    assert "also have the plurality vote, the k-NN vote and the weighted mean." in figures["cmc"].caption
    assert "also have the weighted mean." in figures["roc"].caption  # votes have no such rates
    assert [len(panel.series) for panel in figures["cmc-by-committee"].panels] == [5] * 4
    assert "also have marked eyes, " in figures["by-group"].caption


def assert_stands_alone(page):
    """Its figures and tables name nothing by a bare key, and a label has one look, which no other has."""
    said = [section.title for section in page.sections]
    for figure in page.figures:
        marks = {
            (one.label, one.ink, one.dashes, one.kind) for panel in figure.panels for one in panel.series if one.label
        }
        assert len({mark[0] for mark in marks}) == len({mark[1:] for mark in marks}) == len(marks), figure.name
        said += [figure.title, figure.caption, *(one.label for one in figure.legend)]
        said += [text for panel in figure.panels for text in (panel.title, *panel.y.names)]
    for table in page.tables:
        said += [table.title, table.caption, *(column.header for column in table.columns)]
        said += [cell.text for row in table.shown() for cell in row]
    assert [text for text in said if re.search(r"(?i)paper's|\b(case|fig\.|table) \d|\bdetected\b", text)] == []


def test_labels_stand_alone_and_a_recognizer_keeps_its_colour(full_summary):
    sweep = everything(recognizers=("pca", "dlib"), eyes=("marked", "detected"), committees=("single",), named=())
    for summary in (full_summary, sweep):
        page, rows = build.page_of(summary), ResultRows(summary)
        assert_stands_alone(page)
        for series in (one for figure in page.figures for one in figure.legend):
            if (name := re.split(r",| \(", series.label)[0]) in rows.recognizers:
                assert series.colour == rows.colour(name)
