"""A figure is described as plain data, so that it can be cached and drawn anywhere. `drawing` draws it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from textwrap import wrap
from typing import Any, Literal

from faceflow.report.wording import printable

Values = Sequence[float | None]
Intervals = Sequence[Sequence[float] | None]

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c6d31")
"""The first six are Okabe and Ito's, which people with colour blindness can tell apart."""
GREY = "#555b63"
NAME_WIDTH = 22  # characters
DASHES = ((), (4, 2), (1, 1.6), (6, 1.6, 1, 1.6), (2.5, 1.2))


@dataclass(frozen=True)
class Axis:
    """Limits and ticks follow the data unless given. With `names`, the axis has categories at 0, 1, 2 ..."""

    label: str = ""
    percent: bool = False  # the values are fractions; "(%)" is added to the label
    scale: Literal["linear", "log", "probit"] = "linear"
    limits: tuple[float | None, float | None] = (None, None)
    ticks: Sequence[float] = ()
    names: Sequence[str] = ()
    whole: bool = False  # ticks at whole numbers only
    reverse: bool = False

    @property
    def lines(self) -> list[list[str]]:
        """Each name as it stands on a y axis. It wraps, since crossed groups may differ in any part."""
        return [
            wrap(printable(name), NAME_WIDTH, max_lines=6, placeholder="\N{HORIZONTAL ELLIPSIS}") for name in self.names
        ]


@dataclass(frozen=True)
class Series:
    """Marks with the same label share one entry in the legend. None leaves a gap.

    A "histogram" has one more x (its edges) than y. `intervals` are along y (a band around a "line"), but along x
    for "dots" on a y axis with names.
    """

    x: Values
    y: Values
    label: str = ""
    kind: Literal["line", "dots", "joined dots", "ring", "bars", "histogram"] = "line"
    colour: int | None = 0  # an index into COLOURS, or None for grey
    dash: int = 0  # an index into DASHES; also chooses the shape of dots
    intervals: Intervals = ()
    width: float = 0.7  # of bars, along x

    @property
    def ink(self) -> str:
        return GREY if self.colour is None else COLOURS[self.colour % len(COLOURS)]

    @property
    def dashes(self) -> Sequence[float]:
        return DASHES[self.dash % len(DASHES)]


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
    def grid(self) -> tuple[int, int]:
        """Rows and columns of panels."""
        columns = max(1, min(self.columns, len(self.panels)))
        return -(-len(self.panels) // columns), columns

    @property
    def cell(self) -> tuple[float, float]:
        """The width and height that each panel takes with its labels, in points."""
        lines = [[*map(len, panel.y.lines)] for panel in self.panels]
        names = max((len(own) * max(16, 4 + 9 * max(own)) for own in lines if own), default=0)
        dots = max((sum(len(one.x) for one in panel.series) for panel in self.panels if panel.y.names), default=0)
        labelled = any(panel.y.label for panel in self.panels)
        return 252, max(170 if labelled else 120, 62 + max(names, 8 * dots)) if names else 200

    def boxes(self) -> list[tuple[float, float, float, float]]:
        """Each panel's left, top, width and height in the drawing, in points. The legend lies below them all."""
        (width, height), columns = self.cell, self.grid[1]
        return [(at % columns * width, at // columns * height, width, height) for at in range(len(self.panels))]
