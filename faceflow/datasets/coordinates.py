"""Pixel coordinates from a table's text, with a decimal point or a decimal comma."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from faceflow.arrays import Array
from faceflow.datasets.problems import Problems

MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "-", "\u2013", "\u2014", "?", "\\n"}
)
_GROUPED = re.compile(r"(-?[1-9]\d?)(?:[ '\u2019\xa0\u202f](\d{3}(?:[.,]\d*)?)|,(\d{3}\.\d*)|\.(\d{3},\d*))")
_DOUBTFUL = re.compile(r"[1-9][.,]\d{3}")


def read_coordinates(table: pd.DataFrame, problems: Problems) -> Array:
    """(rows, columns) float64 from a whole table of text, NaN where missing."""
    reader = CoordinateReader(problems)
    columns = [reader.read(table[name]) for name in table.columns]
    reader.settle()
    return np.stack(columns, axis=1)


def check_eyes(eyes: Array, rows: Array, problems: Problems) -> None:
    """Note the rows of the (n, 4) marks that are only partly there."""
    partial = np.isnan(eyes).sum(axis=1) % 4 > 0
    problems.add(rows[partial], "only some of the four eye coordinates are given", "Fill in all four, or none.")


class CoordinateReader:
    """Reads the columns of one file, a block at a time. Call `settle` after the last.

    "1,234" and "1.234" may be about one pixel or over a thousand: the file's other cells decide, by their decimal mark.
    """

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._marks: set[str] = set()
        self._doubtful: list[tuple[Array, int, int, str]] = []

    def read(self, column: "pd.Series[str]") -> Array:
        """(n,) float64, NaN where missing. `settle` may still change this array."""
        cells = column.to_numpy(dtype=object)
        values = np.full(len(cells), np.nan)
        filled = cells.astype(bool)
        with suppress(ValueError):
            values[filled] = cells[filled].astype(np.float64)
        plain = np.isfinite(values) & (np.abs(values) >= 10)
        if "." not in self._marks and "." in "".join(cells[plain]):
            self._marks.add(".")
        for index in np.flatnonzero(filled & ~plain).tolist():
            text = cells[index]
            if _DOUBTFUL.fullmatch(text):
                self._doubtful.append((values, index, column.index[index], text))
            elif (number := self._number(text)) is not None:
                values[index] = number
            else:
                fault, remedy = "a coordinate is not a number", "Give pixels, or leave the cell empty."
                self._problems.add([column.index[index]], fault, remedy, [f"{column.name} = {text}"])
            values[index] = values[index] if text.lower() in MISSING or np.isfinite(values[index]) else 0
        return values

    def _number(self, text: str) -> float | None:
        if text.lower() in MISSING:
            return np.nan
        if grouped := _GROUPED.fullmatch(text):
            text = "".join(grouped.groups(""))
        try:
            number = float(text.replace(",", ".").replace("\u2212", "-"))
        except ValueError:
            return None
        self._marks.update(mark for mark in ".," if mark in text)
        return number if abs(number) < np.inf else None

    def settle(self) -> None:
        for values, index, row, text in self._doubtful:
            if len(self._marks) == 1:
                values[index] = float(text[0] + ("." if text[1] in self._marks else "") + text[2:])
            else:
                fault = "a coordinate's mark may be a decimal mark or a thousands separator"
                self._problems.add([row], fault, "Save it without the separator, or with another decimal.", [text])
