"""The CSV score files of bob.bio.base. Higher is more alike, and NaN or an empty score is a failure."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import numpy as np
import pandas as pd

from faceflow.arrays import Array
from faceflow.datasets.coordinates import MISSING
from faceflow.datasets.problems import Problems
from faceflow.datasets.score_files.lines import cells, lines
from faceflow.datasets.score_files.matrix import Pairs, ScoreFile, Side, probe_blocks
from faceflow.datasets.tables import table_blocks
from faceflow.datasets.text import read_input
from faceflow.errors import InputError

COLUMNS = ("probe_template_id", "probe_subject_id", "bio_ref_template_id", "bio_ref_subject_id", "score")
MAX_ROWS = 20_000_000
STREAMED_FROM = 32 * 2**20
"""A file of this many bytes with bob's own header comes straight from a program, and is read as plain CSV."""
_BLOCK_ROWS = 200_000


def write(probes: Side, gallery: Side, pairs: Pairs) -> Iterator[bytes]:
    yield (",".join(COLUMNS) + "\n").encode()
    one, other = ([cells(*image) for image in zip(*side, strict=True)] for side in (probes, gallery))
    yield from lines(pairs._replace(distance=0 - pairs.distance), one, other, "nan")


def read(url: str, file: IO[bytes], size: int) -> ScoreFile:
    problems = Problems(url)
    probes, gallery = _Templates("probe", problems), _Templates("bio_ref", problems)
    scores = _Scores(problems)
    parts = [
        (table.index.to_numpy(np.int32), probes.number(table), gallery.number(table), -scores.read(table["score"]))
        for table in _tables(file, size, problems)
    ]
    problems.refuse()
    rows, *columns = map(np.concatenate, zip(*parts, strict=True))
    del parts
    if not len(rows):
        raise InputError(f"{url} has a header and no scores. Check that it is the whole file.")
    pairs = _each_once(Pairs(*columns), rows, problems)
    shape = len(probes.side.names), len(gallery.side.names)
    return ScoreFile(
        probes.side, gallery.side, True, lambda: (pairs.block(block, shape[1]) for block in probe_blocks(*shape))
    )


def _tables(file: IO[bytes], size: int, problems: Problems) -> Iterator[pd.DataFrame]:
    """Blocks of text cells, indexed by their rows' numbers."""
    header = file.read(1 << 16).decode("utf-8-sig", "replace").splitlines()[:1]
    if size < STREAMED_FROM or not set(COLUMNS) <= set(next(csv.reader(header), [])):
        yield from table_blocks(read_input(problems.url), problems, COLUMNS)
        return
    file.seek(0)
    try:
        with pd.read_csv(file, dtype=object, na_filter=False, skip_blank_lines=False, chunksize=_BLOCK_ROWS) as tables:
            for table in tables:
                if not isinstance(table.index, pd.RangeIndex):
                    raise ValueError("row 2 has more cells than the header")
                if table.index.stop > MAX_ROWS:
                    raise InputError(f"{problems.url} has over {MAX_ROWS:,} rows, the limit. Use a BEE matrix.")
                table = table[list(COLUMNS)].set_axis(table.index + 2)
                yield table.iloc[np.flatnonzero(table.to_numpy().astype(bool).any(axis=1))]
    except ValueError as error:
        raise InputError(f"{problems.url} is not plain CSV in UTF-8: {str(error).strip()}. Mend the file.") from None


class _Templates:
    """Numbers the templates of one side as they appear."""

    def __init__(self, prefix: str, problems: Problems) -> None:
        self.side = Side([], [])
        self._name, self._subject, self._problems = f"{prefix}_template_id", f"{prefix}_subject_id", problems
        self._numbers: dict[str, int] = {}

    def number(self, table: pd.DataFrame) -> Array:
        names, subjects = table[self._name].to_numpy(object), table[self._subject].to_numpy(object)
        empty = (names == "") | (subjects == "")
        self._problems.add(table.index[empty], f"{self._name} or {self._subject} is empty", "Fill it in.")
        local, distinct = pd.factorize(names)
        for name, subject in zip(distinct, subjects[np.unique(local, return_index=True)[1]], strict=True):
            if self._numbers.setdefault(name, len(self._numbers)) == len(self.side.names):
                self.side.names.append(name)
                self.side.subjects.append(subject)
        numbers = [self._numbers[name] for name in distinct]
        known = np.array([self.side.subjects[number] for number in numbers], object)
        clash = (known[local] != subjects) & ~empty
        fault, remedy = f"a {self._name} had another subject in an earlier row", "Give each template an ID of its own."
        self._problems.add(table.index[clash], fault, remedy, names[clash])
        return np.asarray(np.array(numbers, np.int32)[local])


class _Scores:
    """Reads the scores of one file, which may have decimal points or decimal commas."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._marks: set[str] = set()

    def read(self, column: "pd.Series[str]") -> Array:
        text = column.to_numpy(object)
        joined = "".join(text)
        self._marks.update(mark for mark in ".," if mark in joined)
        if len(self._marks) > 1:
            rows = column.index[column.str.contains(",", regex=False)]
            fault = "the scores hold both points and commas, so either may separate thousands"
            self._problems.add(rows[:1] if len(rows) else column.index[:1], fault, "Save them with a point alone.")
        with suppress(ValueError):
            return text.astype(np.float64)
        return np.array([self._number(cell, row) for cell, row in zip(text, column.index, strict=True)])

    def _number(self, cell: str, row: int) -> float:
        try:
            return np.nan if cell.lower() in MISSING else float(cell.replace(",", ".").replace("\u2212", "-"))
        except ValueError:
            self._problems.add([row], "the score is not a number", "Give a number, or nan for a failure.", [cell])
            return np.nan


def _each_once(pairs: Pairs, rows: Array, problems: Problems) -> Pairs:
    """Sorted, and without the repeats of a comparison."""
    order = np.lexsort((pairs.entry, pairs.probe))
    probe, entry, distance = (column[order] for column in pairs)
    repeated = np.append(False, (probe[1:] == probe[:-1]) & (entry[1:] == entry[:-1]))
    again = np.flatnonzero(repeated)
    differs = again[~np.isclose(distance[again], distance[again - 1], rtol=0, atol=0, equal_nan=True)]
    problems.add(rows[order[differs]], "an earlier row gives this pair another score", "Keep one of them.")
    problems.refuse()
    return Pairs(probe[~repeated], entry[~repeated], distance[~repeated])
