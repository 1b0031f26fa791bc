"""A table holds raw values. The page and LaTeX show them formatted; its CSV keeps them whole."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from faceflow.report import wording
from faceflow.report.text_width import BOLD, ems, widest_word
from faceflow.results.score_scale import spelled

# As table.css sets a table, and in DejaVu Sans, which is wider than the other fonts that a browser may choose.
_WIDEST_SANS, _HEADING, _SMALL, _PADDING = 1.25, 1.08, 0.82, 0.6
_SHORTEST_LINE = 5  # in ems: text that wraps more narrowly is hard to read


@dataclass(frozen=True)
class Column:
    """A "rate" is a fraction, shown in percent; "points" is a difference of two, shown in signed percentage points."""

    header: str
    kind: Literal["text", "count", "number", "level", "score", "rate", "points", "p"] = "text"
    digits: int | None = None  # the decimals of a "number"; by default four significant figures
    missing: str = wording.MISSING  # shown for None
    words: Mapping[str, str] = field(default_factory=dict, hash=False)  # shown for these texts, which the CSV keeps

    @property
    def unit(self) -> str:
        return {"rate": "%", "points": "points"}.get(self.kind, "")

    @property
    def heading(self) -> str:
        return f"{self.header} ({self.unit})" if self.unit else self.header

    def spell(self, value: float) -> str:
        spellings: dict[str, Callable[[float], str]] = {
            "rate": wording.percentage,
            "points": wording.signed_points,
            "score": lambda score: spelled(score).replace("-", wording.MINUS),
            "level": wording.level,
            "p": wording.p_number,
            "count": lambda count: wording.number(count, 0),
        }
        return spellings[self.kind](value) if self.kind in spellings else wording.number(value, self.digits)


@dataclass(frozen=True)
class Bracketed:
    value: float | None
    interval: Sequence[float] | None = None
    strong: bool = False  # in bold
    note: str = ""  # stands below it, such as "only 3 false matches"


@dataclass(frozen=True)
class Link:
    """Text that leads somewhere on the page, and is plain in CSV and LaTeX. `href` is a quoted, relative address."""

    text: str
    href: str


Cell = str | float | Bracketed | Link | None


@dataclass(frozen=True)
class Shown:
    """A cell as people read it."""

    text: str
    interval: str = ""
    strong: bool = False
    note: str = ""
    href: str = ""


@dataclass(frozen=True)
class Table:
    """`name` is its file's, in tables/. The first `keys` columns name a row."""

    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    keys: int = 1
    folded: bool = False  # behind a click on screen
    shades: Sequence[Sequence[float | None]] = ()  # of each cell on the page, from 0 (light) to 1 (dark)

    def shown(self) -> list[list[Shown]]:
        return self._shown_rows

    @cached_property
    def _shown_rows(self) -> list[list[Shown]]:
        return [[_shown(column, cell) for column, cell in zip(self.columns, row, strict=True)] for row in self.rows]

    @property
    def has_links(self) -> bool:
        return any(isinstance(cell, Link) for row in self.rows for cell in row)

    def page_width(self, stacked: bool) -> float:
        """The least room that it takes on the page, in ems. If `stacked`, intervals stand below their values."""
        widths = (
            max(_HEADING * widest_word(column.heading), 0, *(_page_width(cell, stacked) for cell in set(cells)))
            for column, *cells in zip(self.columns, *self.shown(), strict=True)
        )
        return sum(_WIDEST_SANS * width + _PADDING for width in widths)

    def repeats(self, index: int) -> int:
        """How many leading cells of a row only repeat the row above. The last key never counts."""
        if index == 0:
            return 0
        row, above, last = self.rows[index], self.rows[index - 1], max(self.keys - 1, 0)
        return next((key for key in range(last) if row[key] != above[key]), last)


def _shown(column: Column, cell: Cell) -> Shown:
    if isinstance(cell, str):
        return Shown(column.words.get(cell, cell))
    if isinstance(cell, Link):
        return Shown(cell.text, href=cell.href)
    number = cell if isinstance(cell, Bracketed) else Bracketed(cell)
    if number.value is None:
        return Shown(column.missing)
    interval = f"[{', '.join(map(column.spell, number.interval))}]" if number.interval else ""
    return Shown(column.spell(number.value), interval, number.strong, number.note)


def _page_width(cell: Shown, stacked: bool) -> float:
    text = max(widest_word(cell.text), min(ems(cell.text), _SHORTEST_LINE)) * (BOLD if cell.strong else 1)
    interval = _SMALL * ems(cell.interval)
    return max(max(text, interval) if stacked else text + interval, _SMALL * widest_word(cell.note))
