"""Draw a figure with matplotlib. The layout is fixed by hand, since measuring text would triple the time."""

import io
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.transforms import ScaledTranslation

from faceflow.report.figures import GREY, NAME_WIDTH, Axis, Figure, Heatmap, Panel, Series
from faceflow.report.scales import Ruler, ruler
from faceflow.report.wording import printable

INK, FAINT = "#1c2128", "#e3e6ea"
STYLE: dict[Any, Any] = {
    "font.sans-serif": ["DejaVu Sans", "Helvetica Neue", "Arial"],  # the first comes with matplotlib; SVG names all
    "font.size": 8,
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
CHARACTER, LINE = 4.7, 12  # the room that text takes, in points
_one_at_a_time = threading.Lock()  # matplotlib's settings are global


def draw(figure: Figure) -> dict[str, bytes]:
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with _one_at_a_time, matplotlib.rc_context(defaults | STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas, files = _canvas(figure), {}
        for extension in ("svg", "pdf", "png")[: 3 if figure.png else 2]:
            file = io.BytesIO()
            canvas.savefig(file, format=extension, dpi=130, metadata=UNDATED[extension])
            files[extension] = file.getvalue()
        return files


def _canvas(figure: Figure) -> Canvas:
    (rows, columns), (cell_width, cell_height) = figure.grid, figure.cell
    width, labels = columns * cell_width, [_short(series.label, 44) for series in figure.legend]
    abreast = max(1, min(len(labels), int(width / (40 + CHARACTER * max(map(len, labels), default=0)))))
    footer = LINE * (-(-len(labels) // abreast) + bool(figure.stamp)) + 6
    height = rows * cell_height + footer
    canvas = Canvas((width / 72, height / 72))
    handles: dict[str, Artist] = {}
    for panel, (left, top, _, _) in zip(figure.panels, figure.boxes(), strict=True):
        handles |= _panel(canvas, panel, (left, height - top - cell_height, cell_width, cell_height))
    if labels:
        entries, anchor = [handles[series.label] for series in figure.legend], (0.5, footer / height)
        legend = canvas.legend(entries, ["-"] * len(labels), loc="upper center", bbox_to_anchor=anchor, ncols=abreast,
                               frameon=False, borderaxespad=0, handlelength=2.6, labelspacing=0.4)  # fmt: skip
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)  # afterwards, as matplotlib hides labels that start with an underscore
    if figure.stamp:
        canvas.text(1 - 6 / width, 4 / height, figure.stamp, ha="right", size=7, color=GREY)
    return canvas


def _panel(canvas: Canvas, panel: Panel, cell: Sequence[float]) -> dict[str, Artist]:
    """Draw into a cell (left, bottom, width, height in points); return the marks by label."""
    x, y = _rulers(panel)
    widest = max((len(line) for lines in _y_labels(panel, y) for line in lines), default=0)
    left = 12 + LINE * bool(panel.y.label) + CHARACTER * widest
    left, right = max(left, 44), 56 if panel.heatmap else 14
    box = (cell[0] + left, cell[1] + 36, cell[2] - left - right, cell[3] - 58)
    axes = _axes(canvas, box)
    axes.set(xscale=x.scale, xlim=x.limits[:: -1 if panel.x.reverse else 1])
    axes.set(yscale=y.scale, ylim=y.limits[:: -1 if panel.y.reverse else 1])
    handles = {series.label: _series(axes, panel, series) for series in panel.series}
    if panel.heatmap:
        _heatmap(axes, panel.heatmap, _axes(canvas, (box[0] + box[2] + 6, box[1], 7, box[3])))
    for value in panel.x_rules:
        axes.axvline(value, color=GREY, linewidth=0.7, linestyle=":", zorder=1.5)
    for value in panel.y_rules:
        axes.axhline(value, color=GREY, linewidth=0.7, linestyle=":", zorder=1.5)
    _frame(axes, panel, x, y, box[2], left)
    return handles


def _y_labels(panel: Panel, y: Ruler) -> list[list[str]]:
    return panel.y.lines or [[label] for label in y.labels]


def _rulers(panel: Panel) -> tuple[Ruler, Ruler]:
    xs: list[float | None] = [*panel.x_rules]
    ys: list[float | None] = [*panel.y_rules]
    for series in panel.series:
        xs += series.x
        ys += [*series.y, 0] if series.kind in ("bars", "histogram") else series.y
        (xs if panel.y.names else ys).extend(end for interval in series.intervals for end in interval or ())
    if panel.heatmap:
        xs += _edges(panel.heatmap.x)
        ys += _edges(panel.heatmap.y)
    return ruler(panel.x, xs, not panel.heatmap), ruler(panel.y, ys, not panel.heatmap)


def _axes(canvas: Canvas, box: Sequence[float]) -> Axes:
    width, height = canvas.get_size_inches() * 72
    axes = canvas.add_axes((box[0] / width, box[1] / height, box[2] / width, box[3] / height))
    axes.set_axis_off()  # `_frame` draws the axis in a fraction of the time
    axes.set_autoscale_on(False)
    axes.set_title("", y=1)  # a fixed place spares measuring the axis
    return axes


def _text(axes: Axes, text: str, at: tuple[float, float], shift: tuple[float, float], **style: Any) -> None:
    """Text at a fraction of the axes, moved by some points."""
    if text:
        moved = ScaledTranslation(shift[0] / 72, shift[1] / 72, axes.figure.dpi_scale_trans)
        axes.figure.text(*at, text, transform=axes.transAxes + moved, **style)


def _frame(axes: Axes, panel: Panel, x: Ruler, y: Ruler, width: float, left: float) -> None:
    across, up = _fractions(x, panel.x), _fractions(y, panel.y)
    grid: list[tuple[float, float]] = []
    grid += [point for at in across * (not panel.x.names) for point in ((at, 0), (at, 1), (np.nan, 0))]
    grid += [point for at in up for point in ((0, at), (1, at), (np.nan, 0))]
    if grid and not panel.heatmap:
        axes.plot(*np.transpose(grid), color=FAINT, linewidth=0.6, transform=axes.transAxes, zorder=0)
    axes.plot([0, 0, 1], [1, 0, 0], color=GREY, linewidth=0.6, transform=axes.transAxes, clip_on=False)
    room = max(4, int(width / CHARACTER / max(len(across), 1))) if panel.x.names else NAME_WIDTH
    for at, label in zip(across, x.labels, strict=True):
        _text(axes, _short(label, room), (at, 0), (0, -11), ha="center", color=GREY)
    for at, lines in zip(up, _y_labels(panel, y), strict=True):
        for place, line in enumerate(lines):
            rise = 9 * ((len(lines) - 1) / 2 - place) - 2.8
            _text(axes, line, (0, at), (-4, rise), ha="right", color=INK if panel.y.names else GREY)
    _text(axes, _title(panel.x), (0.5, 0), (0, -25), ha="center")
    _text(axes, _title(panel.y), (0, 0.5), (13 - left, 0), ha="center", rotation=90, rotation_mode="anchor")
    indent = 0 if CHARACTER * len(panel.title) < width else 6 - left
    _text(axes, _short(panel.title, 48), (0, 1), (indent, 7), size=8.5)


def _fractions(scale: Ruler, axis: Axis) -> list[float]:
    places = np.array([*scale.limits[:: -1 if axis.reverse else 1], *scale.ticks], float)
    start, end, *ticks = scale.scale.get_transform().transform(places)
    return [(tick - start) / (end - start) for tick in ticks]


def _series(axes: Axes, panel: Panel, series: Series) -> Artist:
    x, y = (np.array(values, float).tolist() for values in (series.x, series.y))
    _intervals(axes, panel, series, x, y)
    style: dict[str, Any] = {"color": series.ink, "linestyle": (0, series.dashes) if series.dashes else "-"}
    if series.kind == "bars":
        bars = axes.bar(x or [np.nan], y or [np.nan], series.width, color=series.ink, alpha=0.75, linewidth=0)
        return bars.patches[0]
    if series.kind == "histogram":
        x, y = np.repeat(x, 2).tolist(), [0, *np.repeat(y, 2), 0] if x else []
        axes.fill(x, y, color=series.ink, alpha=0.18, linewidth=0)
    if series.kind in ("dots", "joined dots") or len(x) == 1:
        style |= {"marker": MARKERS[series.dash % len(MARKERS)], "markersize": 3.6}
    if series.kind == "ring":
        style |= {"marker": "o", "markersize": 9, "markerfacecolor": "none"}
    if series.kind in ("dots", "ring"):
        style["linestyle"] = "none"
    return axes.plot(x, y, linewidth=1.3, **style)[0]


def _intervals(axes: Axes, panel: Panel, series: Series, x: list[float], y: list[float]) -> None:
    if not series.intervals:
        return
    ends = np.array([interval or (None, None) for interval in series.intervals], float)
    if series.kind == "line":
        axes.fill_between(x, ends[:, 0], ends[:, 1], color=series.ink, alpha=0.15, linewidth=0)
        return
    spans, places = np.c_[ends, np.full(len(ends), np.nan)].ravel(), np.repeat(y if panel.y.names else x, 3)
    colour = INK if series.kind == "bars" else series.ink
    axes.plot(*((spans, places) if panel.y.names else (places, spans)), color=colour, linewidth=0.9)


def _edges(centres: Sequence[float]) -> list[float]:
    half = (centres[1] - centres[0]) / 2 if len(centres) > 1 else 0.5
    return [centres[0] - half, *(centre + half for centre in centres)]


def _heatmap(axes: Axes, heatmap: Heatmap, bar: Axes) -> None:
    values, x, y = np.array(heatmap.values, float), _edges(heatmap.x), _edges(heatmap.y)
    scale = ruler(heatmap.scale, values.ravel().tolist(), padded=False)
    style: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "none", "cmap": "viridis"}
    axes.imshow(values, extent=(x[0], x[-1], y[0], y[-1]), vmin=scale.limits[0], vmax=scale.limits[1], **style)
    bar.imshow(np.linspace(0, 1, 128)[:, None], extent=(0, 1, 0, 1), **style)
    for at, label in zip(_fractions(scale, Axis()), scale.labels, strict=True):
        _text(bar, label, (1, at), (3, -2.8), color=GREY)
    _text(bar, _title(heatmap.scale), (1, 0.5), (33, 0), ha="center", rotation=90, rotation_mode="anchor")
    if heatmap.outline is not None:
        inside, gap = np.pad(values >= heatmap.outline, 1), (np.nan, np.nan)
        upright, level = np.argwhere(np.diff(inside[1:-1])), np.argwhere(np.diff(inside[:, 1:-1], axis=0))
        lines = [point for row, at in upright for point in ((x[at], y[row]), (x[at], y[row + 1]), gap)]
        lines += [point for row, at in level for point in ((x[at], y[row]), (x[at + 1], y[row]), gap)]
        axes.plot(*np.transpose(lines or [gap]), color="#d7191c", linewidth=1.2)


def _title(axis: Axis) -> str:
    return printable(axis.label) + (" (%)" if axis.percent and axis.label else "")


def _short(text: str, most: int) -> str:
    """Long names lose their middle, since they tend to differ at the ends."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}\N{HORIZONTAL ELLIPSIS}{text[-((most - 1) // 2) :]}"
