"""The IMM Face Database (Nordstrom, Larsen, Sierakowski and Stegmann, 2004)."""

import posixpath
import re

from faceflow.datasets.importers.base import Imported, Options
from faceflow.datasets.importers.finding import below, is_image, list_files
from faceflow.errors import InputError

_NAME = re.compile(r"(\d+)-([1-6])([mf])", re.IGNORECASE)
# The neutral shot sorts first, so a run enrols it.
_SHOTS = {"1": "neutral", "2": "happy", "3": "turned right", "4": "turned left", "5": "side light", "6": "free"}


def read(source: str, _options: Options) -> Imported:
    files = list_files(source)
    shapes = {_stem(path): path for path in files if path.lower().endswith(".asf")}
    images: dict[str, str] = {}
    for path in filter(is_image, files):
        if _NAME.fullmatch(_stem(path)) and images.setdefault(_stem(path), path) != path:
            raise InputError(f"{source} holds both {images[_stem(path)]} and {path}. Give a folder with one copy.")
    if unmarked := [path for stem, path in images.items() if stem not in shapes]:
        raise InputError(f"{source} has no .asf file for {', '.join(unmarked)}. Unpack the whole set there.")
    imported = Imported()
    for stem, path in images.items():
        subject, shot, sex = stem[:-3], stem[-2], stem[-1]
        row = {"image": below(source, path), "subject": subject, "landmarks": below(source, shapes[stem])}
        imported.rows.append(row | {"sex": sex, "shot": _SHOTS[shot]})
    return imported


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0].lower()
