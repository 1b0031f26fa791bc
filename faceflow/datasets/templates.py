"""Which of a manifest's images are pooled into which template."""

from dataclasses import replace

import numpy as np
import pandas as pd

from faceflow.arrays import Array
from faceflow.datasets.coordinates import MISSING
from faceflow.datasets.manifest import Manifest, TemplateRows
from faceflow.datasets.problems import Problems
from faceflow.datasets.tables import column_name
from faceflow.errors import InputError, suggestion
from faceflow.experiment.templates import Templates


def with_templates(manifest: Manifest, settings: Templates) -> Manifest:
    """The columns that `settings` names stop being groups. An image with an empty cell stays alone."""
    if not settings.column:
        return manifest
    table, problems = manifest.table, Problems(manifest.url)
    named = {key: column_name(name) for key, name in settings if name}
    cells = {key: _column(manifest, key, name) for key, name in named.items()}
    roles, subjects, rows = (table[name].to_numpy() for name in ("role", "subject", "row"))
    alone, own = _is_missing(cells["column"], subjects), np.arange(len(rows))
    names = np.where(alone, manifest.names, cells["column"])
    by_name = _first_rows(names, np.where(alone, own, -1))  # one photograph may hold two faces
    first = _first_rows(by_name, roles)
    mixed = np.isin(first, first[subjects != subjects[first]])
    remedy = "Give each subject's templates names of their own."
    problems.add(rows[mixed], f"one {named['column']} has several subjects", remedy, names[mixed])
    twice = np.isin(by_name, by_name[by_name != first])  # such as a subject's name, on both sides
    names[twice] += " (" + roles[twice] + ")"

    media, weights = own, np.ones(len(names))
    if "media" in cells:
        media = np.where(_is_missing(cells["media"], subjects), own, _first_rows(first, cells["media"]))
    if "weight" in cells:
        codes, distinct = pd.factorize(cells["weight"])
        weights = pd.to_numeric([cell.replace(",", ".") for cell in distinct], errors="coerce").astype(float)[codes]
        wrong = ~(np.isfinite(weights) & (weights >= 0))
        fault = f"the {named['weight']} is no weight"
        problems.add(rows[wrong], fault, "Give a number, 0 or more, in every row.", cells["weight"][wrong])
    problems.refuse()
    groups = manifest.groups.drop(columns=list(named.values()), errors="ignore")
    return replace(manifest, groups=groups, templates=TemplateRows(names, first, media, weights))


def _column(manifest: Manifest, key: str, name: str) -> Array:
    if name == "date" and (dates := manifest.table[name]).notna().any():
        return np.datetime_as_string(dates.to_numpy(), "auto").astype(object)
    frame = manifest.table if name == "subject" else manifest.groups
    if name not in frame:
        raise InputError(f"[templates] {key}: {manifest.url} has no column {name!r}. {suggestion(name, frame.columns)}")
    return np.asarray(frame[name].to_numpy(object))


def _is_missing(cells: Array, subjects: Array) -> Array:
    """Empty, or NA as R writes it. Nan may also be a person's name."""
    spellings = [cell for cell in pd.unique(cells) if cell.lower() in MISSING]
    return np.isin(cells, spellings) & (cells != subjects) if spellings else np.zeros(len(cells), bool)


def _first_rows(*columns: Array) -> Array:
    """For each row, the first that has the same cells."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes = pd.factorize(codes * len(codes) + pd.factorize(column)[0])[0]
    return np.asarray(np.unique(codes, return_index=True)[1][codes])
