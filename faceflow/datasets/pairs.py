"""Pair lists: a table of images, or the layout of LFW's pairs.txt."""

import csv
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.manifest import Manifest
from faceflow.datasets.problems import Problems, name_values
from faceflow.datasets.protocol import check_overlap
from faceflow.datasets.tables import has_column, read_table
from faceflow.datasets.text import read_input, read_lines
from faceflow.errors import InputError
from faceflow.locations import parent, resolve
from faceflow.redaction import without_logins, without_secrets

MAX_PAIRS = 1_000_000
DEFAULT_FOLDS = 10
IMAGE_COLUMNS = ("gallery_image", "probe_image")
LIST_COLUMN = "pair_list"
"""The column by which a manifest names the only comparisons that its protocol allows."""
_NUMBER = re.compile(r"[0-9]{1,9}")
_LAST_NUMBER = re.compile(r"(?<![0-9])([0-9]{1,9})[^0-9/\\]*\.\w+$")
_FORM = "Write `name i j` for one person, or `name1 i name2 j` for two."


@dataclass(frozen=True)
class PairList:
    url: str
    images: Array
    """(n, 2) positions in the manifest's table: the image that is enrolled, then the one that probes."""
    same: Array
    fold: Array
    row: Array
    """Each pair's number in the file."""


def own_pair_list(manifest: str) -> str | None:
    """The location of the pair list that a manifest names, if it names one."""
    if not has_column(read_input(manifest), manifest, LIST_COLUMN):
        return None
    names = [name for name in read_table(manifest, [LIST_COLUMN])[LIST_COLUMN].unique() if name]
    if names[1:]:
        raise InputError(f"{manifest}: the column {LIST_COLUMN} names several lists, {name_values(names)}. Keep one.")
    return resolve(names[0].replace("\\", "/"), parent(manifest)) if names else None


def read_pairs(url: str, manifest: Manifest) -> PairList:
    is_table = has_column(read_input(url), url, IMAGE_COLUMNS[0])
    images, rows, header = _table_pairs(url, manifest) if is_table else _lfw_pairs(url, manifest)
    subjects = manifest.table["subject"].to_numpy(dtype=object)
    same = subjects[images[:, 0]] == subjects[images[:, 1]]
    folds = int(np.clip(min(same.sum(), (~same).sum()), 2, DEFAULT_FOLDS)) if is_table else DEFAULT_FOLDS
    return PairList(url, images, same, _folds(url, header, same, rows, folds), rows)


def _table_pairs(url: str, manifest: Manifest) -> tuple[Array, Array, list[int]]:
    """Each cell is an image as the manifest writes it. Of several rows with that image, the side's role decides."""
    listed, problems = read_table(url, IMAGE_COLUMNS), Problems(url)
    if len(listed) > MAX_PAIRS:
        raise InputError(f"{url} has {len(listed):,} rows, and the limit is {MAX_PAIRS:,} pairs. Split it.")
    rows, table, sides = listed.index.to_numpy(), manifest.table, []
    names, urls = table["image"].tolist(), [without_logins(image) for image in table["url"]]
    for role, column in zip(("gallery", "probe"), IMAGE_COLUMNS, strict=True):
        order = np.argsort((table["role"] == role).to_numpy(), kind="stable").tolist()
        places = {known[place]: place for known in (names, urls) for place in order}
        cells = listed[column].to_numpy(object)
        found = {cell: places.get(without_logins(cell), places.get(without_secrets(cell), -1)) for cell in set(cells)}
        sides.append(side := np.array([found[cell] for cell in cells], np.int64))
        fault = f"{manifest.url} has no such image"
        problems.add(rows[side < 0], fault, "Write it as the manifest does.", cells[side < 0])
    twice = (sides[0] == sides[1]) & (sides[0] >= 0)
    problems.add(rows[twice], "an image is paired with itself", "Name two different images.")
    problems.refuse()
    return np.stack(sides, axis=1), rows, []


def _lfw_pairs(url: str, manifest: Manifest) -> tuple[Array, Array, list[int]]:
    """`name i` is the image of the subject `name` whose file name ends in the number i, as in name_0001.jpg.

    The header `10 300` promises 10 folds of 300 pairs of each kind. Without folds, each kind is cut into ten runs.
    """
    lines = read_lines(url, 128 * 2**20)
    if len(lines) > MAX_PAIRS + 1:
        raise InputError(f"{url} has {len(lines):,} rows, and the limit is {MAX_PAIRS:,} pairs. Split it.")
    rows = [(number, fields) for number, line in lines if (fields := _fields(line))]
    header: list[int] = []
    if rows and len(rows[0][1]) <= 2 and all(map(_NUMBER.fullmatch, rows[0][1])):
        header = [int(field) for field in rows.pop(0)[1]]
    elif rows and not any(map(_NUMBER.fullmatch, rows[0][1])):
        del rows[0]  # the names of the columns

    problems = Problems(url)
    finder = _ImageFinder(manifest, problems)
    images = np.array([finder.pair(number, fields) for number, fields in rows], dtype=np.int64).reshape(-1, 2)
    problems.refuse()
    return images, np.array([number for number, _ in rows], dtype=np.int64), header


def training_rows(manifest: Manifest, pairs: PairList, *, allow_overlap: bool = False) -> Array:
    """(n,) bool: the rows with the role train or, with no roles, all images of the subjects that are in no pair."""
    table = manifest.table
    listed = np.zeros(len(table), dtype=bool)
    listed[pairs.images.ravel()] = True
    if (table["role"] != "").any():
        trains = (table["role"] == "train").to_numpy()
        if not allow_overlap:
            problems = Problems(manifest.url)
            check_overlap(table, trains, listed, problems)
            problems.refuse()
    else:
        trains = ~table["subject"].isin(table["subject"][listed]).to_numpy()
    if not trains.any():
        raise InputError(
            f"{manifest.url} has no training images, which a recognizer that trains needs. "
            f"Add subjects that are in no pair of {pairs.url}, with the role train if there is a role column."
        )
    return trains


def _fields(line: str) -> list[str]:
    delimiter = next((mark for mark in "\t;," if mark in line), " ")
    cells = next(csv.reader([line[:4000].replace("\xa0", " ")], delimiter=delimiter, skipinitialspace=True))
    fields = [cell.strip() for cell in cells if cell.strip()]
    if delimiter == "\t" and not (len(fields) > 2 and _NUMBER.fullmatch(fields[1]) and _NUMBER.fullmatch(fields[-1])):
        return " ".join(fields).split()  # tabs and spaces mixed
    return fields


class _ImageFinder:
    def __init__(self, manifest: Manifest, problems: Problems) -> None:
        self._problems = problems
        self._manifest = manifest.url
        self._positions: dict[tuple[str, int], list[int]] = defaultdict(list)
        table = manifest.table
        for position, (subject, image) in enumerate(
            zip(table["subject"].tolist(), table["image"].tolist(), strict=True)
        ):
            if number := _LAST_NUMBER.search(image[-200:]):
                self._positions[_composed(subject), int(number[1])].append(position)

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
        found = self._positions.get((_composed(subject), int(number)), [])
        if len(found) == 1:
            return found[0]
        fault = f"{self._manifest} has {'several images' if found else 'no image'} of this subject with this number"
        remedy = "The number is the last one in the file's name, as in name_0001.jpg."
        self._problems.add([row], fault, remedy, [f"{subject} {number}"])
        return -1


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\xa0", " ")


def _folds(url: str, header: list[int], same: Array, rows: Array, cuts: int) -> Array:
    """As the header says, or else by cutting each kind of pair into so many runs."""
    counts = int(same.sum()), int((~same).sum())
    found = f"it holds {counts[0]:,} pairs of one person and {counts[1]:,} of two"
    folds, each = header if len(header) == 2 else (1, header[0] if header else None)
    if each is not None and counts != (folds * each,) * 2:
        raise InputError(f"{url}: the header promises {folds * each:,} pairs of each kind, but {found}. Mend either.")
    if folds > 1 and each:
        fold = np.arange(len(same)) // (2 * each)
        uneven = np.flatnonzero(np.bincount(fold, weights=same) != each)
        if len(uneven):
            first, last = rows[fold == uneven[0]][[0, -1]]
            raise InputError(
                f"{url}, rows {first} to {last}: fold {uneven[0] + 1} does not hold {each} pairs of each kind. "
                "Restore the order of the rows, which gives the folds."
            )
        return fold
    if min(counts) < cuts:
        raise InputError(f"{url}: {found}. {cuts} folds need at least {cuts} of each kind.")
    fold = np.empty(len(same), dtype=np.int64)
    for kind, count in zip((same, ~same), counts, strict=True):
        fold[kind] = np.arange(count) * cuts // count
    return fold
