"""Manifests from the layouts of public face sets and of other tools. Each module here reads one format."""

import shlex
from dataclasses import fields
from importlib import import_module

import pandas as pd

from faceflow.datasets.importers.base import Imported, Options
from faceflow.datasets.importers.writing import write_manifest
from faceflow.datasets.tables import read_table
from faceflow.errors import InputError, suggestion
from faceflow.locations import resolve

__all__ = ["FORMATS", "Imported", "Options", "import_set"]

FORMATS = {
    "folders": (),
    "files": ("pattern", "join", "key"),
    "muct": ("split", "cameras", "probe_camera"),
    "imm": (),
    "csu": ("images", "train", "gallery", "probe", "subjects"),
    "bob": ("images", "group"),
    "bee": ("images", "train", "gallery", "probe"),
    "bin": ("channels",),
    "ijb": ("images",),
}
"""The options that each format takes."""


def import_set(
    name: str, source: str, out: str, options: Options | None = None, *, force: bool = False, accept: bool = False
) -> Imported:
    """Read `source` in the format `name`, and write its manifest to `out`.

    `force` replaces files with other content. `accept` writes a reading that is implausible.
    """
    name, options = name.lower(), options or Options()
    if name not in FORMATS:
        raise InputError(f"Unknown format {name!r}. {suggestion(name, FORMATS)}")
    for option in fields(options):
        if getattr(options, option.name) is not None and option.name not in FORMATS[name]:
            raise InputError(f"The format {name} has no option --{option.name.replace('_', '-')}. Leave it out.")
    imported: Imported = import_module(f"{__name__}.{name}").read(resolve(source).rstrip("/") or "/", options)
    if imported.rows:
        imported.table = pd.DataFrame(imported.rows, dtype=object).fillna("")
    if imported.table.empty:
        raise InputError(f"{source} holds no images in the format {name}. Check the path and the format.")
    if doubt := imported.doubt.replace(" -o OUT\n", f" -o {shlex.quote(out)}\n"):
        if not (accept or _was_accepted(imported.table["subject"], resolve(out))):
            gap = "" if doubt.endswith("\n") else " "
            raise InputError(f"{doubt}{gap}Nothing was written. If the subjects are right as they are, add --accept.")
        imported.notes.append(doubt.rstrip())
    write_manifest(imported, resolve(out), force)
    return imported


def _was_accepted(subjects: pd.Series, out: str) -> bool:
    """Whether the manifest there already has most of these subjects, as when a script lists a set every night."""
    try:
        return bool(subjects.drop_duplicates().isin(read_table(out, ["subject"])["subject"]).mean() > 0.5)
    except InputError:
        return False
