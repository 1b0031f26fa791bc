"""Draw a figure with matplotlib. The layout is worked out here, since matplotlib's own would triple the time."""

import io
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.transforms import ScaledTranslation

from faceflow.report.figures import GREY, TITLE_SIZE, WIDTH, Axis, Figure, Heatmap, Panel, Series
from faceflow.report.lettering import LINE, SIZE, width, wrapped
from faceflow.report.scales import Ruler, edges, plotted, ruler, shared

INK, FAINT = "#1c2128", "#e3e6ea"
STYLE: dict[Any, Any] = {
    "font.sans-serif": ["DejaVu Sans", "Helvetica Neue", "Arial"],  # the first comes with matplotlib; SVG names all
    "font.size": SIZE,
    "text.color": INK,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "faceflow",
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
}
UNDATED: dict[str, dict[str, Any]] = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}, "png": {}}
MARKERS = "osD^v"
SAMPLE = 26  # points of a legend's entry, before its label
_one_at_a_time = threading.Lock()  # matplotlib's settings are global


class _Upright(NamedTuple):
    """A y axis or a colour bar, with its text."""

    ruler: Ruler
    labels: list[list[str]]
    title: list[str]

    @property
    def room(self) -> float:
        widest = max((width(line) for lines in self.labels for line in lines), default=0)
        return 10 + widest + (LINE * len(self.title) + 4) * bool(self.title)


def draw(figure: Figure) -> dict[str, bytes]:
    with styled():
        drawn, files = canvas_of(figure), {}
        for extension in ("svg", "pdf", "png")[: 3 if figure.png else 2]:
            if extension == "pdf" and figure.stand_ins:
                drawn = canvas_of(figure.with_stand_ins())
            file = io.BytesIO()
            drawn.savefig(file, format=extension, dpi=130, metadata=UNDATED[extension])
            files[extension] = file.getvalue()
        return files


@contextmanager
def styled() -> Iterator[None]:
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with _one_at_a_time, matplotlib.rc_context(defaults | STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG holds text, which its viewer draws
        yield


def canvas_of(figure: Figure) -> Canvas:
    """To be made and saved while `styled`."""
    panels, boxes, across = figure.panels, figure.boxes(), figure.grid[1] * WIDTH
    entries, legend_height = _legend(figure.legend, across)
    stamp = wrapped(figure.stamp, across - 12, 7)
    footer = legend_height + LINE * len(stamp) + 4
    height = boxes[-1][1] + boxes[-1][3] + footer
    canvas = Canvas((across / 72, height / 72))
    own_xs, own_ys = zip(*map(plotted, panels), strict=True)
    xs, ys = shared([panel.x for panel in panels], own_xs), shared([panel.y for panel in panels], own_ys)
    uprights = [_upright(panel.y, own, panel) for panel, own in zip(panels, ys, strict=True)]
    lefts = shared([panel.x for panel in panels], [[max(upright.room, 40)] for upright in uprights])
    for at, (panel, bar, (left, top, _, _)) in enumerate(zip(panels, _bars(panels), boxes, strict=True)):
        corner = left, height - top - figure.headroom(at) - panel.height
        _panel(canvas, panel, corner, max(lefts[at]), xs[at], uprights[at], bar)
    below = _axes(canvas, (0, 0, across, footer))
    below.set(xlim=(0, across), ylim=(footer, 0))
    for series, lines, x, y in entries:
        sample = [x + 10] if series.kind in ("dots", "ring") else [x, x + 10, x + 20]
        below.plot(sample, [y] * len(sample), **_style(series), markevery=[len(sample) // 2])
        _lines(below, lines, (x / across, 1 - y / footer), (SAMPLE, -2.8))
    _lines(below, stamp, (1, 0), (-6, 4 + LINE * (len(stamp) - 1)), ha="right", size=7, color=GREY)
    return canvas


def _legend(legend: Sequence[Series], across: float) -> tuple[list[tuple[Series, list[str], float, float]], float]:
    """Each entry with its lines, left and depth, and the height of them all. They fill columns from the top."""
    labels = [wrapped(series.label, across - SAMPLE - 24) for series in legend]
    pitch = SAMPLE + 14 + max((width(line) for lines in labels for line in lines), default=0)
    rows = -(-len(labels) // max(1, int((across + 4) / pitch))) or 1
    depths = [0, *accumulate(2 + LINE * max(map(len, labels[row::rows]), default=0) for row in range(rows))]
    left = (across + 14 - pitch * -(-len(labels) // rows)) / 2
    places = [(left + at // rows * pitch, 6 + depths[at % rows]) for at in range(len(labels))]
    return [(series, lines, *place) for series, lines, place in zip(legend, labels, places, strict=True)], depths[-1]


def _upright(axis: Axis, values: list[float], panel: Panel) -> _Upright:
    scale = ruler(axis, values, panel.height, upright=True, pad=0 if panel.heatmap else 0.03)
    return _Upright(scale, axis.lines or [[label] for label in scale.labels], wrapped(axis.title, panel.height + 8))


def _bars(panels: Sequence[Panel]) -> list[_Upright | None]:
    maps = [panel.heatmap or Heatmap((), (), ()) for panel in panels]
    own = [[value for line in one.values for value in line if value is not None] for one in maps]
    values = shared([one.scale for one in maps], own)
    found = zip(panels, values, strict=True)
    return [_upright(panel.heatmap.scale, own, panel) if panel.heatmap else None for panel, own in found]


def _panel(
    canvas: Canvas,
    panel: Panel,
    corner: tuple[float, float],
    left: float,
    xs: list[float],
    y: _Upright,
    bar: _Upright | None,
) -> None:
    """`corner` is the cell's left edge at the height of the x axis, and `left` the room before the y axis."""
    right = 12 + bar.room if bar else 14
    x = ruler(panel.x, xs, WIDTH - left - right - 12, pad=0 if bar else 0.03)
    length = WIDTH - left - max(right, *(width(label) / 2 + 2 for label in x.labels or [""]))
    axes = _axes(canvas, (corner[0] + left, corner[1], length, panel.height))
    axes.set(xscale=x.scale, xlim=x.limits[:: -1 if panel.x.reverse else 1])
    axes.set(yscale=y.ruler.scale, ylim=y.ruler.limits[:: -1 if panel.y.reverse else 1])
    for series in panel.series:
        _series(axes, panel, series)
    if panel.heatmap and bar:
        _heatmap(axes, panel.heatmap, _axes(canvas, (corner[0] + left + length + 6, corner[1], 7, panel.height)), bar)
    for value in panel.x_rules:
        axes.axvline(value, color=GREY, linewidth=0.7, linestyle=":", zorder=1.5)
    for value in panel.y_rules:
        axes.axhline(value, color=GREY, linewidth=0.7, linestyle=":", zorder=1.5)
    _frame(axes, panel, x, y)
    title, under = panel.title_lines, panel.x_lines
    start = min(0, WIDTH - 7 - left - max((width(line, TITLE_SIZE) for line in title), default=0))
    _lines(axes, title, (0, 1), (start, 7 + LINE * (len(title) - 1)), size=TITLE_SIZE)
    half = max(map(width, under), default=0) / 2
    _lines(axes, under, (0, 0), (min(max(length / 2, half + 7 - left), WIDTH - 7 - left - half), -24), ha="center")


def _axes(canvas: Canvas, box: Sequence[float]) -> Axes:
    width, height = canvas.get_size_inches() * 72
    axes = canvas.add_axes((box[0] / width, box[1] / height, box[2] / width, box[3] / height))
    axes.set_axis_off()  # `_frame` draws the axis in a fraction of the time
    axes.set_autoscale_on(False)
    axes.set_title("", y=1)  # a fixed place spares measuring the axis
    return axes


def _lines(axes: Axes, lines: Sequence[str], at: tuple[float, float], shift: tuple[float, float], **style: Any) -> None:
    """Text whose first line is at a fraction of the axes, moved by some points."""
    for place, line in enumerate(lines):
        x, y = (LINE * place, 0) if "rotation" in style else (0, -LINE * place)
        moved = ScaledTranslation((shift[0] + x) / 72, (shift[1] + y) / 72, axes.figure.dpi_scale_trans)
        axes.figure.text(*at, line, transform=axes.transAxes + moved, rotation_mode="anchor", **style)


def _frame(axes: Axes, panel: Panel, x: Ruler, y: _Upright) -> None:
    across, up = _places(x, panel.x), _places(y.ruler, panel.y)
    grid: list[tuple[float, float]] = []
    grid += [point for at in across for point in ((at, 0), (at, 1), (np.nan, 0))]
    levels = [(one + other) / 2 for one, other in pairwise(up)] if panel.y.names else up
    grid += [point for at in levels for point in ((0, at), (1, at), (np.nan, 0))]
    if grid and not panel.heatmap:
        axes.plot(*np.transpose(grid), color=FAINT, linewidth=0.6, transform=axes.transAxes, zorder=0)
    axes.plot([0, 0, 1], [1, 0, 0], color=GREY, linewidth=0.6, transform=axes.transAxes, clip_on=False)
    for at, label in zip(across, x.labels, strict=True):
        _lines(axes, [label], (at, 0), (0, -12), ha="center", color=GREY)
    for at, lines in zip(up, y.labels, strict=True):
        rise = LINE * (len(lines) - 1) / 2 - 2.8
        _lines(axes, lines, (0, at), (-4, rise), ha="right", color=INK if panel.y.names else GREY)
    _lines(axes, y.title, (0, 0.5), (13 - y.room, 0), ha="center", rotation=90)


def _places(scale: Ruler, axis: Axis) -> list[float]:
    return [1 - at if axis.reverse else at for at in scale.fractions(scale.ticks)]


def _style(series: Series) -> dict[str, Any]:
    style = {"color": series.ink, "linewidth": 1.3, "linestyle": (0, series.dashes) if series.dashes else "-"}
    if series.kind in ("dots", "joined dots"):
        style |= {"marker": MARKERS[series.dash % len(MARKERS)], "markersize": 3.6}
    if series.kind == "ring":
        style |= {"marker": "o", "markersize": 9, "markerfacecolor": "none"}
    return style | ({"linestyle": "none"} if series.kind in ("dots", "ring") else {})


def _series(axes: Axes, panel: Panel, series: Series) -> None:
    x, y = (np.array(values, float).tolist() for values in (series.x, series.y))
    _intervals(axes, panel, series, x, y)
    if series.kind == "histogram":
        x, y = np.repeat(x, 2).tolist(), [0, *np.repeat(y, 2), 0] if x else []
        axes.fill(x, y, color=series.ink, alpha=0.18, linewidth=0)
    axes.plot(x, y, **_style(replace(series, kind="dots") if series.kind == "line" and len(x) == 1 else series))


def _intervals(axes: Axes, panel: Panel, series: Series, x: list[float], y: list[float]) -> None:
    if not series.intervals:
        return
    ends = np.array([interval or (None, None) for interval in series.intervals], float)
    if series.kind == "line":
        axes.fill_between(x, ends[:, 0], ends[:, 1], color=series.ink, alpha=0.15, linewidth=0)
        return
    spans, places = np.c_[ends, np.full(len(ends), np.nan)].ravel(), np.repeat(y if panel.y.names else x, 3)
    axes.plot(*((spans, places) if panel.y.names else (places, spans)), color=series.ink, linewidth=0.9)


def _heatmap(axes: Axes, heatmap: Heatmap, beside: Axes, bar: _Upright) -> None:
    values, x, y = np.array(heatmap.values, float), edges(heatmap.x), edges(heatmap.y)
    style: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "none", "cmap": "viridis"}
    axes.imshow(values, extent=(x[0], x[-1], y[0], y[-1]), vmin=bar.ruler.limits[0], vmax=bar.ruler.limits[1], **style)
    beside.imshow(np.linspace(0, 1, 128)[:, None], extent=(0, 1, 0, 1), **style)
    for place, label in zip(_places(bar.ruler, Axis()), bar.labels, strict=True):
        _lines(beside, label, (1, place), (3, -2.8), color=GREY)
    _lines(beside, bar.title, (1, 0.5), (bar.room + 3 - LINE * len(bar.title), 0), ha="center", rotation=90)
    if heatmap.outline is not None:
        inside, gap = np.pad(values >= heatmap.outline, 1), (np.nan, np.nan)
        upright, level = np.argwhere(np.diff(inside[1:-1])), np.argwhere(np.diff(inside[:, 1:-1], axis=0))
        lines = [point for row, at in upright for point in ((x[at], y[row]), (x[at], y[row + 1]), gap)]
        lines += [point for row, at in level for point in ((x[at], y[row]), (x[at + 1], y[row]), gap)]
        axes.plot(*np.transpose(lines or [gap]), color="#d7191c", linewidth=1.2)
