"""Writing an imported set: its manifest and, beside it, its pair list and a folder of landmark files."""

import csv
import io
import os
import posixpath
import re
from pathlib import PurePath

from faceflow.datasets.importers.base import Imported, ImportedImage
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
    files = {}
    for row in imported.rows:
        if row["image"] in imported.landmarks:
            row["landmarks"] = f"{out[:-4]}-landmarks/{PurePath(row['image']).stem}.pts"
            files[row["landmarks"]] = imported.landmarks[row["image"]]
    if imported.pairs:
        listed = f"{out[:-4]}-pairs.csv"
        files[listed] = _as_csv([dict(zip(IMAGE_COLUMNS, pair, strict=True)) for pair in imported.pairs], parent(out))
        for row in imported.rows:
            row[LIST_COLUMN] = listed
    files[out] = _as_csv(imported.rows, parent(out))  # last, so that a manifest never names a file not yet written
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


def _as_csv(rows: list[ImportedImage], folder: str) -> bytes:
    used = dict.fromkeys(name for row in rows for name, cell in row.items() if cell)
    columns = [name for name in _FIRST_COLUMNS if name in used] + [name for name in used if name not in _FIRST_COLUMNS]
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    inside, beside = _prefixes(folder)
    for row in rows:
        writer.writerow(row | {name: _as_written(row[name], inside, beside) for name in _PATH_COLUMNS if row.get(name)})
    try:
        return text.getvalue().encode()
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
