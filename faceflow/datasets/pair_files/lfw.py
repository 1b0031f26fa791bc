"""The texts of LFW and its kin: RFW's are like LFW's, and CALFW's and CPLFW's take two lines a pair."""

import csv
import re
from collections import defaultdict

import numpy as np
import pandas as pd

from faceflow.arrays import Array
from faceflow.datasets.manifest import Manifest
from faceflow.datasets.pair_files.base import PairFile, composed
from faceflow.datasets.pair_files.folds import count_kinds, in_order, name_kinds, runs
from faceflow.datasets.pair_files.names import rows_named
from faceflow.datasets.pair_files.tabular import MAX_FOLDS
from faceflow.datasets.problems import Problems
from faceflow.datasets.text import read_lines
from faceflow.errors import InputError

MAX_LINES = 1_000_001
_NUMBER = re.compile(r"[0-9]{1,9}")
_LAST_NUMBER = re.compile(r"(?<![0-9])([0-9]{1,9})[^0-9/\\]*\.\w+$")
_FILE_AND_NUMBER = re.compile(r'"?([^\t]*?[^\s",;]\.[A-Za-z]\w{1,3})"?[\s,;]+"?([0-9]{1,9})"?[\s,;]*')
_FORM = "Write `name i j` for one person, or `name1 i name2 j` for two."

_NumberedLines = list[tuple[int, str]]


def read_lfw(url: str, manifest: Manifest, folder: str = "") -> PairFile:
    """Where a name and number fit several images, the one under `folder` is meant."""
    lines = read_lines(url, 128 * 2**20)
    if len(lines) > MAX_LINES:
        limit = f"the limit for LFW's layout is {MAX_LINES - 1:,}"
        raise InputError(f"{url} has {len(lines):,} rows, and {limit}. Write it as a table, or split it.")
    lines = [(number, line) for number, line in lines if line.strip(',;" \t')]
    if 2 * sum(bool(_FILE_AND_NUMBER.fullmatch(line[:4000])) for _, line in lines[:20]) > len(lines[:20]):
        return _two_lines_a_pair(url, manifest, lines)
    return _one_line_a_pair(url, manifest, lines, folder)


def fields_of(line: str) -> list[str]:
    delimiter = next((mark for mark in "\t;," if mark in line), " ")
    cells = next(csv.reader([line[:4000].replace("\xa0", " ")], delimiter=delimiter, skipinitialspace=True))
    fields = [cell.strip() for cell in cells if cell.strip()]
    if delimiter == "\t" and not (len(fields) > 2 and _NUMBER.fullmatch(fields[1]) and _NUMBER.fullmatch(fields[-1])):
        return " ".join(fields).split()  # tabs and spaces mixed
    return fields


def _two_lines_a_pair(url: str, manifest: Manifest, lines: _NumberedLines) -> PairFile:
    """Each line is `file number`: 0 for two people, and for one person either 1 or the pair's fold."""
    problems, found = Problems(url), {}
    for row, line in lines:
        if match := _FILE_AND_NUMBER.fullmatch(line[:4000]):
            found[row] = match[1], int(match[2])
        elif found or any(map(str.isdigit, line)):  # or else it is the names of the columns
            problems.add([row], "not half of a pair", "Write `file number`, with 0 for two people.", [line])
    problems.refuse()
    table = pd.DataFrame.from_dict(found, "index", columns=["file", "number"]).astype({"file": "category"})
    first, second = table.iloc[:-1:2], table.iloc[1::2]
    number = first["number"].to_numpy()
    differ = second.index[number != second["number"].to_numpy()][:1]
    problems.add(differ, "the pair's two lines have different numbers", "Restore the line that is lost or changed.")
    problems.add(table.index[2 * len(first) :], "the last pair has one line", "Restore the line that is lost.")
    images = rows_named(manifest, first["file"], second["file"], problems)
    problems.refuse()
    same = number > 0
    folds, given = np.unique(number[same], return_inverse=True)
    if len(folds) < 2:
        return PairFile(images, first.index, same, in_order(url, same))
    if len(folds) > MAX_FOLDS:
        raise InputError(f"{url} has {len(folds):,} folds, and the limit is {MAX_FOLDS}. Write 1 for one person.")
    fold = in_order(url, same, len(folds))
    fold[same] = given
    return PairFile(images, first.index, same, fold)


def _one_line_a_pair(url: str, manifest: Manifest, lines: _NumberedLines, folder: str) -> PairFile:
    """`name i` is the image of the subject `name` whose file name ends in the number i, as in name_0001.jpg.

    The header `10 300` promises 10 folds of 300 pairs of each kind. Without folds, each kind is cut into ten runs.
    """
    rows = [(number, fields) for number, line in lines if (fields := fields_of(line))]
    header: list[int] = []
    if rows and len(rows[0][1]) <= 2 and all(map(_NUMBER.fullmatch, rows[0][1])):
        header = [int(field) for field in rows.pop(0)[1]]
    elif rows and not any(map(_NUMBER.fullmatch, rows[0][1])):
        del rows[0]  # the names of the columns

    problems = Problems(url)
    finder = _ImageFinder(manifest, problems, folder)
    images = np.array([finder.pair(number, fields) for number, fields in rows], dtype=np.int32).reshape(-1, 2)
    problems.refuse()
    subjects, numbers = manifest.table["subject"].to_numpy(object), pd.Index([number for number, _ in rows], int)
    same = subjects[images[:, 0]] == subjects[images[:, 1]]
    return PairFile(images, numbers, fold=_folds(url, header, same, numbers))


class _ImageFinder:
    def __init__(self, manifest: Manifest, problems: Problems, folder: str) -> None:
        self._problems, self._folder = problems, f"/{folder}/"
        self._manifest, self._urls = manifest.url, manifest.table["url"]
        self._positions: dict[tuple[str, int], list[int]] = defaultdict(list)
        table = manifest.table
        for position, (subject, image) in enumerate(
            zip(table["subject"].tolist(), table["image"].tolist(), strict=True)
        ):
            if number := _LAST_NUMBER.search(image[-200:]):
                self._positions[composed(subject), int(number[1])].append(position)

    def pair(self, row: int, fields: list[str]) -> tuple[int, int]:
        named = [fields[0], fields[1], fields[0], fields[2]] if len(fields) == 3 else fields
        if len(named) != 4 or not (_NUMBER.fullmatch(named[1]) and _NUMBER.fullmatch(named[3])):
            self._problems.add([row], "not a pair", _FORM, [" ".join(fields)])
            return -1, -1
        first, second = self._find(row, *named[:2]), self._find(row, *named[2:])
        if first == second != -1:
            self._problems.add([row], "an image is paired with itself", "Name two different images.")
        return first, second

    def _find(self, row: int, subject: str, number: str) -> int:
        found = self._positions.get((composed(subject), int(number)), [])
        if len(found) > 1:
            found = [at for at in found if self._folder in self._urls[at].replace("\\", "/")] or found
        if len(found) == 1:
            return found[0]
        fault = f"{self._manifest} has {'several images' if found else 'no image'} of this subject with this number"
        remedy = "The number is the last one in the file's name, as in name_0001.jpg."
        self._problems.add([row], fault, remedy, [f"{subject} {number}"])
        return -1


def _folds(url: str, header: list[int], same: Array, rows: pd.Index) -> Array:
    """As the header says, or else by cutting each kind of pair into ten runs."""
    folds, each = header if len(header) == 2 else (1, header[0] if header else None)
    if each is not None and count_kinds(same) != (folds * each,) * 2:
        promise = f"the header promises {folds * each:,} pairs of each kind"
        raise InputError(f"{url}: {promise}, but {name_kinds(same)}. Mend either.")
    if folds < 2 or not each:
        return in_order(url, same)
    fold = runs(len(same), folds)
    uneven = np.flatnonzero(np.bincount(fold, weights=same) != each)
    if len(uneven):
        first, last = rows[fold == uneven[0]][[0, -1]]
        raise InputError(
            f"{url}, rows {first} to {last}: fold {uneven[0] + 1} does not hold {each} pairs of each kind. "
            "Restore the order of the rows, which gives the folds."
        )
    return fold
