"""The matrices, masks and signature sets of NIST's Biometric Evaluation Environment, which OpenBR uses too."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath
from xml.sax.saxutils import quoteattr

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.importers.bee import Presentations as Presentations
from faceflow.datasets.problems import Problems
from faceflow.datasets.score_files.matrix import Pairs, ScoreFile, Side, Slab, probe_blocks, subject_numbers
from faceflow.errors import InputError
from faceflow.locations import open_filesystem, parent, resolve

MATE, NON_MATE = 0xFF, 0x7F
START = re.compile(rb"[SD]2\r?\n")
_HEADER = re.compile(
    rb"([SD])2\r?\n(.*?)\r?\n(.*?)\r?\nM([FB]) (\d{1,10}) (\d{1,10}) (\x78\x56\x34\x12|\x12\x34\x56\x78)\n"
)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write(path: str, probes: Side, gallery: Side, pairs: Pairs) -> dict[str, Iterator[bytes]]:
    """The distance matrix at `path`, and beside it its mask and two sigsets."""
    stem = _stem(path)
    target, query = f"{stem}.target.xml", f"{stem}.query.xml"
    shape = len(probes.names), len(gallery.names)
    one, other = subject_numbers(probes, gallery)

    def matrix(kind: str, cell: str) -> Iterator[bytes]:
        names = "\n".join(PureWindowsPath(sigset).name for sigset in (target, query))
        yield f"{kind}2\n{names}\nM{cell} {shape[0]} {shape[1]} \x78\x56\x34\x12\n".encode()
        for rows in probe_blocks(*shape):
            block = pairs.block(rows, shape[1])
            values = block.distance.astype("<f4") if cell == "F" else _marks(one[rows, None] == other) * block.compared
            yield values.tobytes()

    # OpenBR negates whatever is marked D, so a mask is marked S.
    return {path: matrix("D", "F"), f"{stem}.mask": matrix("S", "B"), target: _sigset(gallery), query: _sigset(probes)}


def _stem(path: str) -> str:
    return path.removesuffix(PureWindowsPath(path).suffix)


def _marks(mates: Array) -> Array:
    return np.where(mates, np.uint8(MATE), np.uint8(NON_MATE))


def _sigset(side: Side) -> Iterator[bytes]:
    yield b'<?xml version="1.0" encoding="UTF-8"?>\n<biometric-signature-set>\n'
    for name, subject in zip(*side, strict=True):
        if _NOT_XML.search(name + subject):
            raise InputError(f"XML cannot hold a character of {name!r} or {subject!r}. Export as csv or bob.")
        presentation = f"<presentation file-name={quoteattr(name)}/>"
        yield f"  <biometric-signature name={quoteattr(subject)}>{presentation}</biometric-signature>\n".encode()
    yield b"</biometric-signature-set>\n"


@dataclass(frozen=True)
class _Matrix:
    url: str
    similarity: bool
    target: str
    query: str
    shape: tuple[int, int]
    dtype: np.dtype[np.generic]
    start: int

    @classmethod
    def open(cls, url: str, cell: bytes) -> "_Matrix":
        filesystem, path = open_filesystem(url)
        if not filesystem.isfile(path):
            raise InputError(f"{url} does not exist. Check the path.")
        with filesystem.open(path, "rb") as file:
            header = _HEADER.match(file.read(1 << 14))
        if not header or header[4] != cell:
            what = "matrix of scores" if cell == b"F" else "mask"
            raise InputError(f"{url} is not a BEE {what}: its fourth line must be M{cell.decode()}, rows and columns.")
        shape = int(header[5]), int(header[6])
        dtype = np.dtype("u1" if cell == b"B" else "<f4" if header[7].startswith(b"\x78") else ">f4")
        found, needed = filesystem.size(path) - header.end(), shape[0] * shape[1] * dtype.itemsize
        if found != needed:
            problem = f"holds {found:,} bytes of values, but {shape[0]} x {shape[1]} need {needed:,}"
            raise InputError(f"{url} {problem}. Copy the whole file again, in binary mode.")
        target, query = (name.decode(errors="replace").strip() for name in header.group(2, 3))
        return cls(url, header[1] == b"S", target, query, shape, dtype, header.end())

    def rows(self, rows: range) -> Array:
        filesystem, path = open_filesystem(self.url)
        start, end = (self.start + row * self.shape[1] * self.dtype.itemsize for row in (rows.start, rows.stop))
        return np.frombuffer(filesystem.cat_file(path, start=start, end=end), self.dtype).reshape(len(rows), -1)


def read(url: str, mask: str | None, target: str | None, query: str | None) -> ScoreFile:
    """The sigsets are those that the matrix names, and the mask the one beside it, unless others are given.

    Without a mask, every pair counts but an image with itself. One column for several targets is pairwise.
    """
    scores = _Matrix.open(url, b"F")
    target = target or _find(scores.target, url, "--target")
    query = query or (target if scores.query == "." else _find(scores.query, url, "--query"))
    (height, width), probes, gallery = scores.shape, _read_sigset(query), _read_sigset(target)
    pairwise = width == 1 < len(gallery.names)
    for sigset, side, count in ((query, probes, height), (target, gallery, height if pairwise else width)):
        if len(side.names) != count or not count:
            problem = f"lists {len(side.names):,} images, and {url} has scores for {count:,}"
            raise InputError(f"{sigset} {problem}. The target sigset gives the columns, and the query sigset the rows.")
    mask = mask or next(filter(_exists, [f"{_stem(url)}.mask"]), None)
    truth = _Matrix.open(mask, b"B") if mask else None
    if truth and truth.shape != scores.shape:
        raise InputError(f"{mask} has the size {truth.shape}, and {url} {scores.shape}. Give its own mask with --mask.")
    subjects, files = subject_numbers(probes, gallery), subject_numbers(Side([], probes.names), Side([], gallery.names))

    def slab(rows: range) -> Slab:
        mates, twice = (
            one[rows, None] == (other[rows, None] if pairwise else other) for one, other in (subjects, files)
        )
        distance = scores.rows(rows).astype(np.float32) * np.float32(-1 if scores.similarity else 1)
        compared = _compared(truth, rows, mates) if truth else ~twice
        # OpenBR gives a template that failed the lowest finite similarity.
        distance[~compared | (distance == np.finfo(np.float32).max)] = np.nan
        return Slab(rows, distance, compared)

    found = ScoreFile(probes, gallery, scores.similarity, lambda: map(slab, probe_blocks(height, width)), bool(truth))
    return _spread(found, slab(range(height))) if pairwise else found


def _spread(scores: ScoreFile, column: Slab) -> ScoreFile:
    """OpenBR's -pairwiseCompare, query i against target i, as a sparse matrix of the distinct images."""
    queries, targets = ([*zip(*side, strict=True)] for side in (scores.probes, scores.gallery))
    entries: dict[tuple[str, str], int] = {}
    probes: dict[tuple[str, str, int], int] = {}
    met: Counter[tuple[tuple[str, str], ...]] = Counter()
    places = np.empty((2, len(queries)), np.int32)
    for at, (query, target) in enumerate(zip(queries, targets, strict=True)):
        met[query, target] += 1  # a pair that is listed again counts again, so its probe gets another row
        probe = probes.setdefault((*query, met[query, target]), len(probes))
        places[:, at] = probe, entries.setdefault(target, len(entries))
    kept = np.flatnonzero(column.compared)
    kept = kept[np.argsort(places[0, kept], kind="stable")]
    pairs = Pairs(places[0, kept], places[1, kept], column.distance[kept, 0])

    def blocks() -> Iterator[Slab]:
        return (pairs.block(rows, len(entries)) for rows in probe_blocks(len(probes), len(entries)))

    named = [f"{name} ({turn})" if turn > 1 else name for name, _, turn in probes]
    gallery = Side([name for name, _ in entries], [subject for _, subject in entries])
    return replace(scores, probes=Side(named, [subject for _, subject, _ in probes]), gallery=gallery, blocks=blocks)


def _compared(mask: _Matrix, rows: range, mates: Array) -> Array:
    marks = mask.rows(rows)
    compared = marks != 0
    if (wrong := compared & (marks != _marks(mates))).any():
        row, column = np.argwhere(wrong)[0] + (rows.start + 1, 1)
        problem = "the mask and the sigsets disagree on whether this pair is one subject"
        raise InputError(f"{mask.url}, row {row}, column {column}: {problem}. Give the ones made for this matrix.")
    return np.asarray(compared)


def _exists(url: str) -> bool:
    filesystem, path = open_filesystem(url)
    return bool(filesystem.isfile(path))


def _find(sigset: str, matrix: str, option: str) -> str:
    """Beside the matrix, or at the path that it gives. A URL in the file is never followed."""
    places = [PureWindowsPath(sigset).name, *([] if "://" in sigset else [sigset])]
    if found := next(filter(_exists, (resolve(place, parent(matrix)) for place in places)), None):
        return found
    raise InputError(f"{matrix} names the sigset {sigset!r}, which is not beside it. Give its path with {option}.")


def _read_sigset(url: str) -> Side:
    found = Presentations().read(url)
    problems = Problems(url)
    nameless = (line for line, subject, attributes in found if not subject or not attributes.get("file-name"))
    problems.add(nameless, "a subject's name or a file-name is missing", "Add it.")
    problems.refuse()
    return Side([attributes["file-name"] for _, _, attributes in found], [subject for _, subject, _ in found])
