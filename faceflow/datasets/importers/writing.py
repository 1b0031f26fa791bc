"""Writing an imported set: its manifest and, beside it, its pair list and folders of images or landmark files."""

import os
import posixpath
import re
from pathlib import PurePath

import numpy as np
import pandas as pd

from faceflow.datasets.importers.base import WRITTEN_MARK, Imported
from faceflow.datasets.manifest import EYE_COLUMNS
from faceflow.datasets.pairs import IMAGE_COLUMNS, LIST_COLUMN
from faceflow.errors import InputError
from faceflow.locations import is_url, parent, read_bytes, write_bytes

_FIRST_COLUMNS = ("image", "subject", "role", *EYE_COLUMNS)
_PATH_COLUMNS = ("image", "landmarks", LIST_COLUMN, *IMAGE_COLUMNS)


def write_manifest(imported: Imported, out: str, force: bool) -> None:
    """Nothing is written unless all can be. Without `force`, a file that exists with other content stays."""
    if not out.lower().endswith(".csv"):
        raise InputError(f"{out} is not the name of a CSV file. Give -o a name that ends in .csv.")
    stem, table, pairs = out[:-4], imported.table, imported.pairs
    files = {}
    if imported.images:
        files[f"{stem}-images/{WRITTEN_MARK}"] = b"faceflow import wrote this folder, and other imports skip it.\n"
        files |= {f"{stem}-images/{name}": content for name, content in imported.images.items()}
        table["image"] = f"{stem}-images/" + table["image"]
        if pairs is not None:
            pairs = pairs.assign(**{column: f"{stem}-images/" + pairs[column] for column in IMAGE_COLUMNS})
    if imported.landmarks:
        marks = {image: f"{stem}-landmarks/{PurePath(image).stem}.pts" for image in imported.landmarks}
        table["landmarks"] = [marks.get(image, "") for image in table["image"]]
        files |= {marks[image]: imported.landmarks[image] for image in table["image"] if image in marks}
    if pairs is not None:
        table[LIST_COLUMN] = listed = f"{stem}-pairs{imported.pair_suffix}"
        files[listed] = _as_csv(pairs, parent(out))
    files[out] = _as_csv(table, parent(out))  # last, so that a manifest never names a file not yet written
    try:
        changed = [url for url in files if _differs(url, files[url])]
        if changed and not force:
            raise InputError(f"{changed[-1]} exists, with other content. Choose another name, or add --force.")
        for url, content in files.items():
            write_bytes(url, content)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error}. Choose another place with -o.") from None


def _differs(url: str, content: bytes) -> bool:
    try:
        return read_bytes(url) != content
    except FileNotFoundError:
        return False


def _as_csv(table: pd.DataFrame, folder: str) -> bytes:
    used = [name for name in table.columns if (table[name] != "").any()]
    columns = [name for name in _FIRST_COLUMNS if name in used] + [name for name in used if name not in _FIRST_COLUMNS]
    inside, beside = _prefixes(folder)
    table = table[columns].copy(deep=False)
    for name in set(_PATH_COLUMNS).intersection(columns):
        codes, urls = pd.factorize(table[name].to_numpy(object))
        written = np.array([url and _as_written(url, inside, beside) for url in urls], dtype=object)
        table[name] = pd.Series(written[codes], table.index, dtype=object)
    try:
        return table.to_csv(index=False, lineterminator="\n").encode()
    except UnicodeEncodeError as error:
        name = error.object[: error.start].rpartition("\n")[2][-80:]
        raise InputError(f"The file name that starts {name!r} is not UTF-8. Rename the file.") from None


def _prefixes(folder: str) -> tuple[str, str]:
    inside = folder.replace(os.sep, "/").rstrip("/")
    above = posixpath.dirname(inside)
    return f"{inside}/", f"{above}/" if "/" in above.strip("/") and not is_url(folder) else f"{inside}/"


def _as_written(url: str, inside: str, beside: str) -> str:
    """Relative where the file is near the manifest, so that the two can move together; else absolute."""
    url = url.replace(os.sep, "/")
    if url.startswith(inside):
        path = url.removeprefix(inside)
        return f"./{path}" if re.match(r"[\s~=+@-]", path) else path  # not a home folder, nor a formula
    return f"../{url.removeprefix(beside)}" if url.startswith(beside) else url
