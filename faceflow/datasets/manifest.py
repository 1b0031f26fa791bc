"""The manifest: a table with one image a row."""

import hashlib
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from faceflow.arrays import Array
from faceflow.datasets.coordinates import CoordinateReader, check_eyes
from faceflow.datasets.dates import parse_dates
from faceflow.datasets.landmarks import eye_direction, in_order
from faceflow.datasets.problems import Problems, name_values
from faceflow.datasets.tables import column_name, table_blocks
from faceflow.datasets.text import read_input
from faceflow.errors import InputError
from faceflow.locations import is_url, on_the_web, parent, resolve
from faceflow.redaction import public_names

ROLES = ("train", "gallery", "probe")
ROLE_SPELLINGS = {**{role: role for role in ROLES}, "training": "train", "probes": "probe"}
EYE_COLUMNS = ("eye1_x", "eye1_y", "eye2_x", "eye2_y")
POINT_COLUMNS = (*EYE_COLUMNS, "nose_x", "nose_y", "mouth1_x", "mouth1_y", "mouth2_x", "mouth2_y")
MARKED = "marked"
REQUIRED = ("image", "subject")
_TEXT_COLUMNS = (*REQUIRED, "role", "date", "landmarks")
_RESERVED_SOURCES = (MARKED, "detected", "same")
_POINT_COLUMN = re.compile(r"(?:(.+?)_?\._?)?(eye_?[12]|nose|mouth_?[12])[_-]?([xy])")
_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_LOOKALIKES = str.maketrans("\xa0\u202f\u2018\u2019\u2010\u2011\u2013", "  ''---", "\u200b\u200e\u200f\ufeff")


@dataclass(frozen=True)
class TemplateRows:
    """Each is (n,), by the manifest's rows."""

    names: Array
    first: Array  # the first row of its template
    media: Array  # the first row of its template that has the same medium
    weights: Array

    def select(self, kept: Array) -> "TemplateRows":
        """`kept` takes or leaves each template whole."""
        renumbered = np.cumsum(kept) - 1
        first, media = renumbered[self.first[kept]], renumbered[self.media[kept]]
        return TemplateRows(self.names[kept], first, media, self.weights[kept])


@dataclass(frozen=True)
class Manifest:
    url: str
    digest: str
    """The SHA-256 of the file."""
    table: pd.DataFrame
    """image (as written, less secrets), url, subject, role ("" if none), date, landmarks (url), row (its number in the
    file) and place (among the file's rows, from 0)."""
    groups: pd.DataFrame
    """Every other column, as text."""
    sources: dict[str, Array]
    """(n, 2 or 5, 2) points by eye source, in lower case; NaN where there are none. Ordered by `in_order`."""
    templates: TemplateRows | None = None
    """Where images are pooled. A template's first row then stands for it, in roles and in pair lists."""

    @cached_property
    def names(self) -> Array:
        """(n,) what results call each row: its image, or its template."""
        return self.templates.names if self.templates else np.asarray(self.table["image"].to_numpy(object))

    def source(self, name: str) -> Array | None:
        return self.sources.get(column_name(name))

    @property
    def marked(self) -> Array:
        """(n,) whether each row has marked eyes or a landmark file."""
        eyes = ~np.isnan(self.sources[MARKED][:, :2]).any((1, 2)) if MARKED in self.sources else False
        return np.asarray((self.table["landmarks"] != "").to_numpy() | eyes)

    def select(self, kept: Array) -> "Manifest":
        """The rows where `kept` is true."""
        table, groups = (frame[kept].reset_index(drop=True) for frame in (self.table, self.groups))
        sources, templates = {name: at[kept] for name, at in self.sources.items()}, self.templates
        return replace(
            self, table=table, groups=groups, sources=sources, templates=templates and templates.select(kept)
        )


@dataclass(frozen=True)
class ManifestCells:
    """Some of a manifest's rows as they were read."""

    rows: Array
    places: Array
    text: dict[str, Array]
    numbers: dict[str, dict[str, Array]]  # by eye source and coordinate


def read_manifest(url: str | os.PathLike[str], *, date_order: str | None = None, points: bool = True) -> Manifest:
    """Read and check a manifest, without opening the files that it names.

    The source "marked" exists if any row has eyes or a landmark file; it is NaN where only that file has the eyes.
    A run that reads no image needs no `points`.
    """
    problems = Problems(url := resolve(url))
    content = read_input(url)
    digest, columns = hashlib.sha256(content).hexdigest(), read_cells(content, problems)
    del content
    if not len(columns.rows):
        problems.refuse()
        raise InputError(f"{url} has a header but no rows. Add one row for each image.")
    return manifest_of(columns, problems, digest, date_order, points)


def manifest_of(
    columns: ManifestCells, problems: Problems, digest: str, date_order: str | None, points: bool
) -> Manifest:
    url, rows, text = problems.url, columns.rows, dict(columns.text)
    images, subjects, roles, dates, landmarks = (
        text.pop(name) if name in text else np.full(len(rows), "", dtype=object) for name in _TEXT_COLUMNS
    )
    problems.add(rows[images == ""], "the image is empty", "Give the image's path, or delete the row.")
    problems.add(rows[subjects == ""], "the subject is empty", "Name the subject in every row.")
    table = {
        "image": public_names(images, on_the_web=on_the_web(url)),
        "url": _locations(images, rows, problems),
        "subject": _one_spelling(subjects),
        "role": _roles(roles, rows, problems),
        "row": rows,
        "place": columns.places,
        "date": parse_dates(dates, rows, date_order, problems),
        "landmarks": _locations(landmarks, rows, problems),
    }
    sources = {name: _points(name, own, rows, problems) for name, own in columns.numbers.items() if points}
    marks = sources.pop(MARKED, np.full((len(rows), 2, 2), np.nan))
    if landmarks.any() or not np.isnan(marks).all():
        sources = {MARKED: marks, **sources}
    problems.refuse()
    text = {name: public_names(cells) for name, cells in text.items()}
    groups = pd.DataFrame(text, index=pd.RangeIndex(len(rows)), dtype=str, copy=False)
    # As objects: pandas would copy text into Arrow, and make new strings at each use.
    kept = {name: pd.Series(cells, dtype=cells.dtype, copy=False) for name, cells in table.items()}
    return Manifest(url, digest, pd.DataFrame(kept, copy=False), groups, sources)


def is_reserved(column: str) -> bool:
    """Whether a column of that name has a meaning of its own in a manifest."""
    return column.removesuffix("s") in (*_TEXT_COLUMNS, "landmark") or bool(_POINT_COLUMN.fullmatch(column))


def read_cells(content: bytes, problems: Problems, skipped: int = 0) -> ManifestCells:
    """Of a file, or of a part that has `skipped` some rows."""
    blocks = table_blocks(content, problems, REQUIRED, _TEXT_COLUMNS[2:] + EYE_COLUMNS, _POINT_COLUMN, skipped)
    coordinates = CoordinateReader(problems)
    rows, parts = [], defaultdict(list)
    for block in blocks:
        layout = _source_columns(block.columns, problems.url)
        rows.append(block.index.to_numpy())
        for name in block.columns:
            if name in layout:
                parts[name].append(
                    block[name].to_numpy() if block[name].dtype == float else coordinates.read(block[name])
                )
            else:
                codes, distinct = pd.factorize(block[name].to_numpy())
                parts[name].append(distinct[codes])  # equal cells share one string
    coordinates.settle()
    columns = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    numbers: dict[str, dict[str, Array]] = defaultdict(dict)
    for name, (source, point) in layout.items():
        numbers[source][point] = columns.pop(name)
    return ManifestCells(whole := np.concatenate(rows), np.arange(len(whole)), columns, numbers)


def _source_columns(names: Iterable[str], url: str) -> dict[str, tuple[str, str]]:
    """The eye source and the coordinate (one of POINT_COLUMNS) of each column that holds points."""
    layout = {}
    for name in names:
        if match := _POINT_COLUMN.fullmatch(name):
            if match[1] in _RESERVED_SOURCES:
                raise InputError(f"{url}: the column {name!r} uses the reserved name {match[1]!r}. Choose another.")
            layout[name] = (match[1] or MARKED, f"{match[2].replace('_', '')}_{match[3]}")
    for source in dict.fromkeys(source for source, _ in layout.values()):
        prefix = "" if source == MARKED else f"{source}."
        if missing := [prefix + point for point in EYE_COLUMNS if (source, point) not in layout.values()]:
            raise InputError(f"{url}: the header has no column {name_values(missing)}. Eyes need all four columns.")
    return layout


def _points(source: str, columns: dict[str, Array], rows: Array, problems: Problems) -> Array:
    names = POINT_COLUMNS if len(columns) == len(POINT_COLUMNS) else EYE_COLUMNS
    points = np.stack([columns[name] for name in names], axis=1).reshape(len(rows), -1, 2)
    if source == MARKED:
        check_eyes(points[:, :2].reshape(-1, 4), rows, problems)
    points[np.isnan(points[:, :2]).any(axis=(1, 2))] = np.nan
    points[np.isnan(points).any(axis=2)] = np.nan
    if eye_direction(points).sum() < 0:  # the file names the subject's sides, and so it does on a sideways face
        points = points[:, [1, 0, 2, 4, 3][: points.shape[1]]]
    return in_order(points)


def _roles(cells: Array, rows: Array, problems: Problems) -> Array:
    codes, distinct = pd.factorize(cells)
    roles = np.array([ROLE_SPELLINGS.get(cell.lower(), "") for cell in distinct], dtype=object)[codes]
    unknown = (roles == "") & (cells != "")
    problems.add(rows[unknown], "unknown role", "Use train, gallery or probe.", cells[unknown])
    if cells.any():
        remedy = "Give every row a role, or none to have the subjects split for you."
        problems.add(rows[cells == ""], "the role is empty", remedy)
    return np.asarray(roles)


def as_they_look(subjects: Array) -> Array:
    """Names that look the same (an accent apart from its letter, a no-break space) become the same."""
    if "".join(subjects).isascii():
        return subjects
    return np.array([unicodedata.normalize("NFC", name).translate(_LOOKALIKES) for name in subjects], dtype=object)


def _one_spelling(subjects: Array) -> Array:
    """Of the names that look the same, the first seen."""
    first, looks = dict[str, str](), as_they_look(subjects)
    return subjects if looks is subjects else np.array(list(map(first.setdefault, looks, subjects)), dtype=object)


def _locations(paths: Array, rows: Array, problems: Problems) -> Array:
    folder = parent(problems.url)
    prefix = folder.rstrip("/") + "/"
    if _is_plain("/".join(paths)):  # so none is empty
        return np.asarray(prefix + paths)
    urls = paths.copy()
    for index in np.flatnonzero(paths != "").tolist():
        path = paths[index]
        if _is_plain(path):
            urls[index] = prefix + path
        elif os.sep == "/" and _WINDOWS_ROOT.match(path):
            fault = "the path starts at a Windows drive or share, which this computer does not have"
            problems.add([rows[index]], fault, "Write it relative to the manifest's folder.", [path])
        elif re.search(r"[\0-\x1f]", path):
            problems.add([rows[index]], "the path holds a line break or control character", "Remove it.", [path])
        else:
            urls[index] = image_location(path, folder)
    return urls


def image_location(path: str, folder: str) -> str:
    """Where a path leads that a manifest in `folder` gives."""
    return _as_stored(resolve(path.replace("\\", "/"), folder))


def _is_plain(path: str) -> bool:
    """Whether it only needs its folder in front, which is many times as fast as `resolve`."""
    has_marks = any(map(f"/{path}/".__contains__, ("//", "/.", "/~", "\\", ":")))
    return os.sep == "/" and path.isascii() and path.isprintable() and not has_marks


def _as_stored(url: str) -> str:
    """The spelling of a local path's accents under which the file exists."""
    if url.isascii() or is_url(url):
        return url
    spellings = dict.fromkeys([url, unicodedata.normalize("NFC", url), unicodedata.normalize("NFD", url)])
    return next((path for path in spellings if len(spellings) == 1 or os.path.exists(path)), url)  # noqa: PTH110
