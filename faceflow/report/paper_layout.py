"""How a table is set in a paper: its lines of text, and in which size and how many parts it fits the page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from faceflow.report.tables import Shown, Table
from faceflow.report.text_width import BOLD, ems, widest_word, wrapped
from faceflow.report.wording import printable

# In points. LaTeX's article on A4 has the least room of the usual classes: a line, and one of its two columns.
LINE, COLUMN = 345, 221
LEADING = 1.2  # of the type's size
_EM = {9: 9.25, 8: 8.5, 7: 7.98, 6: 7.34}  # by size, as LaTeX's small type is wider for its height
_TALLEST_BLOCK = 24  # in lines: no page ends within a block of rows


@dataclass(frozen=True)
class Style:
    size: int  # of the type, in points
    text_room: float  # text wraps at so many ems
    stacked: bool = True  # intervals stand below their values
    banded: bool = False  # all keys but the last leave their columns for a line above the rows that share them

    @property
    def small(self) -> int:
        """The size of intervals and notes."""
        return self.size - 1

    @property
    def padding(self) -> int:
        return self.size - 4


_STYLES = (
    Style(9, 24, stacked=False),
    Style(8, 24, stacked=False),
    Style(8, 14),
    Style(7, 10),
    Style(8, 14, stacked=False, banded=True),
    Style(8, 14, banded=True),
    Style(7, 8, banded=True),
    Style(7, 5, banded=True),
)


@dataclass(frozen=True)
class RowBlock:
    """Rows that stay on one page, under the lines that name what they share."""

    band: Sequence[str]
    rows: Sequence[int]


@dataclass(frozen=True)
class SetColumn:
    """Each of `cells` is a list of lines."""

    is_text: bool
    heading: Sequence[str]
    cells: Sequence[Sequence[Shown]]
    width: float  # in points, with its padding


@dataclass(frozen=True)
class PaperLayout:
    table: Table
    style: Style

    @cached_property
    def band_keys(self) -> int:
        return max(min(self.table.keys, len(self.table.columns)) - 1, 0) if self.style.banded else 0

    @cached_property
    def columns(self) -> list[SetColumn]:
        return [self._column(at) for at in range(self.band_keys, len(self.table.columns))]

    @cached_property
    def parts(self) -> list[list[SetColumn]]:
        """The columns, in as few and as even tables as fit the line. Each begins with the keys."""
        count = self.table.keys - self.band_keys
        keys, values = self.columns[:count], self.columns[count:]
        fewest = _packed(keys, values, LINE)
        tighter = (_packed(keys, values, room) for room in range(COLUMN, LINE, 8))
        return next((parts for parts in tighter if len(parts) == len(fewest)), fewest)

    @cached_property
    def width(self) -> float:
        widest = max(sum(column.width for column in part) for part in self.parts)
        return max(widest, COLUMN) if self.band_keys else widest

    @cached_property
    def blocks(self) -> list[RowBlock]:
        blocks, room = [], (self.width - 2 * self.style.padding) / _EM[self.style.size] / BOLD
        for keys, rows in groupby(
            range(len(self.table.shown())), lambda row: self.table.shown()[row][: self.band_keys]
        ):
            names = (f"{column.heading}: {key.text}" for column, key in zip(self.table.columns, keys, strict=False))
            band = wrapped(printable("; ".join(names)), room) if keys else []
            blocks += [RowBlock(band, some) for some in self._runs(rows, _TALLEST_BLOCK if keys else 0)]
        return blocks

    @property
    def height(self) -> float:
        """Of all parts, in points."""
        lines = sum(1.4 * len(block.band) for block in self.blocks) * len(self.parts)
        for part in self.parts:
            lines += 3 + max(len(column.heading) for column in part)
            lines += sum(max(map(len, row)) for row in zip(*(column.cells for column in part), strict=True))
        return lines * self.style.size * LEADING

    def _runs(self, rows: Iterator[int], most_lines: int) -> Iterator[list[int]]:
        run: list[int] = []
        lines = 0
        for row in rows:
            own = max(len(column.cells[row]) for column in self.columns)
            if run and lines + own > most_lines:
                yield run
                run, lines = [], 0
            run.append(row)
            lines += own
        yield run

    def _column(self, at: int) -> SetColumn:
        column, style, cells = self.table.columns[at], self.style, [row[at] for row in self.table.shown()]
        distinct, heading = set(cells), printable(column.heading)
        texts = {heading, *(cell.text for cell in distinct)}
        # Lines are longer where that keeps a word whole, or where a cell holds a whole paragraph.
        room = max(style.text_room, min(max(map(widest_word, texts)), 12), min(max(map(ems, texts)) / 8, 18))
        lines = {cell: _lines(cell, room, style.stacked) for cell in distinct}
        body = max((_width(line, style) for own in lines.values() for line in own), default=0) / _EM[style.size]
        wanted = max(widest_word(heading), ems(heading) / 3, 0 if style.stacked else 6)
        head = wrapped(heading, max(body, min(wanted, room)))
        width = _EM[style.size] * max(body, *map(ems, head)) + 2 * style.padding
        return SetColumn(column.kind == "text", head, [lines[cell] for cell in cells], width)


def laid_out(table: Table) -> PaperLayout:
    """In the first style that fits the line whole. Failing that, in the last, and in several parts."""
    for style in _STYLES:
        layout = PaperLayout(table, style)
        if sum(column.width for column in layout.columns) <= LINE:
            break
    return layout


def _lines(cell: Shown, room: float, stacked: bool) -> list[Shown]:
    *first, last = (Shown(line, strong=cell.strong) for line in wrapped(printable(cell.text), room))
    notes = [Shown("", note=line) for line in wrapped(printable(cell.note), max(0.8 * room, 6)) if line]
    if stacked and cell.interval:
        return [*first, last, Shown("", cell.interval), *notes]
    return [*first, Shown(last.text, cell.interval, cell.strong), *notes]


def _width(line: Shown, style: Style) -> float:
    text = ems(line.text + " " * bool(line.text and line.interval)) * (BOLD if line.strong else 1)
    return _EM[style.size] * text + _EM[style.small] * (ems(line.interval) + 1.05 * ems(line.note))


def _packed(keys: list[SetColumn], values: list[SetColumn], room: float) -> list[list[SetColumn]]:
    parts = [[*keys, *values[:1]]]
    for column in values[1:]:
        if sum(one.width for one in parts[-1]) + column.width > room:
            parts.append([*keys])
        parts[-1].append(column)
    return parts
