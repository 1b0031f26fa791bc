"""A figure is described as plain data, so that it can be cached and drawn anywhere. `drawing` draws it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from faceflow.report.lettering import LINE, runs, told_apart, width, wrapped
from faceflow.report.wording import joined, listed

Values = Sequence[float | None]
Intervals = Sequence[Sequence[float] | None]

COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#6a3d9a", "#8c6d31", "#882255", "#999933", "#1b2a5c", "#f08080"),
)
"""The first six are Okabe and Ito's, which people with colour blindness can tell apart."""
SHADES = ((0, 0), (255, 0.45), (0, 0.5), (255, 0.7))  # a grey level, and how much of it is mixed in
GREY = "#555b63"
WIDTH, NAME_WIDTH, TITLE_SIZE = 252, 108, 8.5  # in points: of a panel with its labels, and of a name on its axis
DASHES = ((), (4, 2), (1, 1.6), (6, 1.6, 1, 1.6), (2.5, 1.2))


@dataclass(frozen=True)
class Axis:
    """Limits and ticks follow the data unless given. Equal axes of one figure share a scale, as do colour bars.

    With `names`, a y axis has categories at 0, 1, 2 ...
    """

    label: str = ""
    percent: bool = False  # the values are fractions; "(%)" is added to a label without that sign
    scale: Literal["linear", "log", "probit"] = "linear"
    limits: tuple[float | None, float | None] = (None, None)
    ticks: Sequence[float] = ()
    names: Sequence[str] = ()
    whole: bool = False  # ticks at whole numbers only
    reverse: bool = False
    spans: Sequence[float] = ()  # values that it reaches, whatever the data
    alone: bool = False  # it shares no scale, as its values do not compare with those of other panels

    @property
    def title(self) -> str:
        return self.label + (" (%)" if self.percent and self.label and "%" not in self.label else "")

    @property
    def lines(self) -> list[list[str]]:
        """Each name as it stands on the axis."""
        return [wrapped(name, NAME_WIDTH) for name in told_apart(self.names)]


@dataclass(frozen=True)
class Series:
    """Marks with the same label share one entry in the legend. None leaves a gap.

    A "histogram" has one more x (its edges) than y. `intervals` are along y (a band around a "line"), but along x
    for "dots" on a y axis with names.
    """

    x: Values
    y: Values
    label: str = ""
    kind: Literal["line", "dots", "joined dots", "ring", "histogram"] = "line"
    colour: int | None = 0  # an index into COLOURS, or None for grey
    dash: int = 0  # an index into DASHES; also chooses the shape of dots
    intervals: Intervals = ()
    shade: int = 0  # an index into SHADES, which tell apart marks of one colour

    @property
    def ink(self) -> str:
        """When the colours run out, they start again in another shade."""
        if self.colour is None:
            return GREY
        rounds, place = divmod(self.colour, len(COLOURS))
        level, share = SHADES[(self.shade + rounds) % len(SHADES)]
        return "#" + bytes(round(own + share * (level - own)) for own in bytes.fromhex(COLOURS[place][1:])).hex()

    @property
    def dashes(self) -> Sequence[float]:
        return DASHES[self.dash % len(DASHES)]


def beside(place: int, count: int) -> float:
    """How far one of `count` dots lies from the name that they share."""
    return 0.76 * ((place + 0.5) / count - 0.5)


@dataclass(frozen=True)
class Heatmap:
    """`values[row][column]` at the evenly spaced `y[row]` and `x[column]`, with a colour bar as `scale` describes."""

    x: Sequence[float]
    y: Sequence[float]
    values: Sequence[Values]
    scale: Axis = Axis()
    outline: float | None = None  # the cells at or above this value are outlined


@dataclass(frozen=True)
class Panel:
    x: Axis
    y: Axis
    series: Sequence[Series] = ()
    title: str = ""
    heatmap: Heatmap | None = None
    x_rules: Sequence[float] = ()  # faint reference lines, at these x
    y_rules: Sequence[float] = ()

    @property
    def title_lines(self) -> list[str]:
        return wrapped(self.title, WIDTH - 14, TITLE_SIZE)

    @property
    def x_lines(self) -> list[str]:
        return wrapped(self.x.title, WIDTH - 14)

    @property
    def height(self) -> float:
        """Between its axes' ends, in points. Each name has room for its lines, and for a dot of each series."""
        if not self.y.names:
            return 142
        dots = Counter(line for one in self.series for line in {round(y) for y in one.y if y is not None})
        pitch = max(16, 4 + LINE * max(map(len, self.y.lines)), 8 * max(dots.values(), default=0))
        return max(56, min(width(self.y.title), 142), (len(self.y.names) + 0.2) * pitch)


@dataclass(frozen=True)
class Figure:
    """`name` is its files', in figures/. Panels stand `columns` abreast, and wrap on a narrow screen."""

    name: str
    title: str
    panels: Sequence[Panel]
    caption: str = ""
    columns: int = 2
    png: bool = False  # besides SVG and PDF
    stamp: str = ""  # a line that travels with the files, such as "Synthetic faces"

    @property
    def data(self) -> dict[str, Any]:
        """Everything that shapes the drawing, as JSON."""
        return {key: value for key, value in asdict(self).items() if key != "caption"}

    @property
    def legend(self) -> list[Series]:
        return list({series.label: series for panel in self.panels for series in panel.series if series.label}.values())

    @property
    def stand_ins(self) -> dict[str, str]:
        """A number for each stretch of letters that the font of the PDF and the PNG lacks."""
        texts = [text for one in self.panels for text in (one.title, one.x.label, one.y.label, *one.y.names)]
        texts += [series.label for series in self.legend]
        lacking = dict.fromkeys(run for text in texts for run, is_lacking in runs(text) if is_lacking)
        return {run: f"[{number}]" for number, run in enumerate(lacking, 1)}

    @property
    def whole_caption(self) -> str:
        key = listed(f"{number} for {run}" for run, number in self.stand_ins.items())
        return joined(self.caption, key and f"Unlike the SVG, the PDF lacks some letters, and has {key}.")

    def with_stand_ins(self) -> "Figure":
        numbers = self.stand_ins

        def spelled(text: str) -> str:
            return "".join(numbers.get(run, run) for run, _ in runs(text))

        def axis(one: Axis) -> Axis:
            return replace(one, label=spelled(one.label), names=[*map(spelled, told_apart(one.names))])

        def panel(one: Panel) -> Panel:
            series = [replace(own, label=spelled(own.label)) for own in one.series]
            return replace(one, x=axis(one.x), y=axis(one.y), series=series, title=spelled(one.title))

        return replace(self, panels=[*map(panel, self.panels)])

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of panels."""
        columns = max(1, min(self.columns, len(self.panels)))
        return -(-len(self.panels) // columns), columns

    def headroom(self, index: int) -> float:
        """Above a panel's axes, for the longest title of its row."""
        columns = self.grid[1]
        return 12 + LINE * max(len(one.title_lines) for one in self.panels[index - index % columns :][:columns])

    def boxes(self) -> list[tuple[float, float, float, float]]:
        """Each panel's left, top, width and height in the drawing, in points. The legend lies below them all."""
        boxes, top, columns = [], 0.0, self.grid[1]
        for first in range(0, len(self.panels), columns):
            row = self.panels[first : first + columns]
            height = self.headroom(first) + max(one.height + 24 + LINE * len(one.x_lines) for one in row)
            boxes += [(float(at * WIDTH), top, float(WIDTH), height) for at in range(len(row))]
            top += height
        return boxes
