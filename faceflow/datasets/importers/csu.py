"""The eye coordinates and .srt lists of the CSU Face Identification Evaluation System."""

import posixpath
import re
from collections.abc import Iterable

import pandas as pd

from faceflow.datasets.coordinates import check_eyes, read_coordinates
from faceflow.datasets.importers.base import Imported, ImportedImage, Options, eye_cells
from faceflow.datasets.importers.finding import below, image_folder, is_folder, list_files, role_lists, without_suffix
from faceflow.datasets.problems import Problems
from faceflow.datasets.text import read_lines
from faceflow.errors import InputError
from faceflow.locations import parent, resolve

_FERET = re.compile(r"(\d{5})[a-z]{2}\d{3}[a-z]*[_.](\d\d)(\d\d)(\d\d)")

CsuLines = list[tuple[int, list[str]]]


def read(source: str, options: Options) -> Imported:
    imported = Imported()
    folder = source if is_folder(source) else parent(source)
    nearby = [below(folder, path) for path in list_files(folder, deep=folder == source)]
    nearby_lists = [url for url in nearby if url.lower().endswith(".srt")]
    by_role = role_lists(options, nearby_lists, imported.notes)
    if by_role and not by_role.keys() >= {"gallery", "probe"}:
        raise InputError(f"{source}: roles need both a gallery and probes. Give --gallery and --probe their lists.")
    subject_lists = [resolve(options.subjects)] if options.subjects else nearby_lists
    lists = {url: _read_list(url) for url in (*subject_lists, *by_role.values())}
    subjects = _subjects(names for lines in lists.values() for _, names in lines)
    coordinates_url = _coordinates_file(source, nearby)
    marked, eyes = _read_eyes(coordinates_url)

    images = image_folder(source, options)
    chosen = {role: (url, lists[url]) for role, url in by_role.items()} or {"": (coordinates_url, marked)}
    for role, (url, lines) in chosen.items():
        problems = Problems(url)
        for number, name in ((number, name) for number, names in lines for name in names):
            key = _key(name)
            feret = _FERET.fullmatch(key)
            if not feret and key not in subjects:
                remedy = "Give --subjects an .srt list that has each subject's images on one line."
                problems.add([number], "no list says whose image this is", remedy, [name])
                continue
            image = images.find(name, number, problems)
            row = {"image": image, "subject": feret[1] if feret else subjects[key], "role": role, **eyes.get(key, {})}
            imported.rows.append(row | {"date": f"19{feret[2]}-{feret[3]}-{feret[4]}" if feret else ""})
        problems.refuse()
    _check_mates(imported.rows, source)
    if unmarked := sum("eye1_x" not in row for row in imported.rows):
        imported.notes.append(f"{unmarked} images have no eyes in {coordinates_url}.")
    return imported


def _key(name: str) -> str:
    return posixpath.basename(without_suffix(name)) if _FERET.search(name) else without_suffix(name)


def _coordinates_file(source: str, nearby: list[str]) -> str:
    if not is_folder(source) and not source.lower().endswith(".srt"):
        return source
    found = [
        url for url in nearby if re.search(r"(coord|eye)[^/\\.]*(\.(\d+|txt|dat|lst|coords?))?$|\.coords?$", url, re.I)
    ]
    if len(found) != 1:
        raise InputError(f"{source}: found {len(found)} files of eye coordinates. Give that file itself as the source.")
    return found[0]


def _read_list(url: str) -> CsuLines:
    return [(number, line.split()) for number, line in read_lines(url)]


def _read_eyes(url: str) -> tuple[CsuLines, dict[str, ImportedImage]]:
    """The names in a coordinates file, and each one's eyes. A line is `name x1 y1 x2 y2`, and any more is ignored."""
    lines = _read_list(url)
    problems = Problems(url)
    problems.add([number for number, fields in lines if len(fields) < 5], "too few fields", "Write name x1 y1 x2 y2.")
    lines = [(number, fields) for number, fields in lines if len(fields) >= 5]
    numbers = [number for number, _ in lines]
    table = pd.DataFrame([fields[1:5] for _, fields in lines], numbers, ["x1", "y1", "x2", "y2"], dtype=object)
    eyes: dict[str, ImportedImage] = {}
    names: CsuLines = []
    marks = read_coordinates(table, problems)
    check_eyes(marks, table.index.to_numpy(), problems)
    for (number, (name, *_)), points in zip(lines, marks, strict=True):
        if _key(name) not in eyes:
            names.append((number, [name]))
        if eyes.setdefault(_key(name), eye_cells(points)) != eye_cells(points):
            problems.add([number], "the image already has other eyes", "Keep one row for it.", [name])
    problems.refuse()
    return names, eyes


def _subjects(lines: Iterable[list[str]]) -> dict[str, str]:
    """Images that share a line in any list are one subject, which takes the first of their names."""
    leader: dict[str, str] = {}

    def find(key: str) -> str:
        while leader.setdefault(key, key) != key:
            leader[key] = leader[leader[key]]
            key = leader[key]
        return key

    for names in lines:
        roots = {find(_key(name)) for name in names}
        leader.update(dict.fromkeys(roots, min(roots)))
    return {key: find(key) for key in leader}


def _check_mates(rows: list[ImportedImage], source: str) -> None:
    enrolled, probing = ({row["subject"] for row in rows if row["role"] == role} for role in ("gallery", "probe"))
    if probing and not probing & enrolled:
        raise InputError(
            f"{source}: no list joins a probe to a gallery image. "
            "Give --subjects an .srt list that has each subject's images on one line."
        )
