"""Lists with a pair in each row: faceflow's own table, BFW's, and IJB's `first second label`."""

import numpy as np
import pandas as pd

from faceflow.arrays import Array
from faceflow.datasets.manifest import Manifest
from faceflow.datasets.pair_files.base import PairFile
from faceflow.datasets.pair_files.columns import note_rows, read_columns, read_fields, translated, values_of
from faceflow.datasets.pair_files.names import rows_named
from faceflow.datasets.problems import Problems
from faceflow.errors import InputError

IMAGE_COLUMNS = ("gallery_image", "probe_image")
TEMPLATE_COLUMNS = ("gallery_template", "probe_template")
BFW_COLUMNS = ("p1", "p2")
MAX_FOLDS = 100
LABELS = {"1": 1, "1.0": 1, "true": 1, "yes": 1, "0": 0, "0.0": 0, "false": 0, "no": 0}
NEEDS_TEMPLATES = 'Name the manifest\'s column of templates in the experiment file: [templates] column = "template_id".'
_BFW_GROUPS = {"subgroup": ("att1", "att2"), "gender": ("g1", "g2"), "ethnicity": ("e1", "e2")}


def read_own_table(url: str, manifest: Manifest) -> PairFile:
    sides = TEMPLATE_COLUMNS if manifest.templates else IMAGE_COLUMNS
    table = read_columns(url, sides, ("same", "fold", IMAGE_COLUMNS[0]) if manifest.templates else ("same", "fold"))
    if manifest.templates and IMAGE_COLUMNS[0] in table:  # two templates have a row for each pair of their images
        table = table.drop_duplicates(list(sides))
    return _pairs_of(url, manifest, table, sides)


def read_bfw(url: str, manifest: Manifest) -> PairFile:
    """The attributes of each pair's images become groups."""
    table = read_columns(url, (*BFW_COLUMNS, "label"), ("fold", *(at for own in _BFW_GROUPS.values() for at in own)))
    pairs = _pairs_of(url, manifest, table.rename(columns={"label": "same"}), BFW_COLUMNS)
    for group, columns in _BFW_GROUPS.items():
        if set(columns) <= set(table):
            pairs.groups[group] = cells = np.full(len(manifest.table), "", object)
            for rows, name in zip(pairs.images.T, columns, strict=True):
                codes = np.full(len(cells), -1)
                codes[rows] = table[name].array.codes
                cells[codes >= 0] = np.array(values_of(table[name]), object)[codes[codes >= 0]]
    return pairs


def read_triples(url: str, manifest: Manifest) -> PairFile:
    table = read_fields(url, (*TEMPLATE_COLUMNS, "same"))
    if not manifest.templates and not any("." in name for name in values_of(table[TEMPLATE_COLUMNS[0]])):
        raise InputError(f"{url} pairs templates, as IJB's `template template label` does. {NEEDS_TEMPLATES}")
    return _pairs_of(url, manifest, table, TEMPLATE_COLUMNS)


def _pairs_of(url: str, manifest: Manifest, table: pd.DataFrame, sides: tuple[str, str]) -> PairFile:
    problems = Problems(url)
    gallery, probe = (table[name] for name in sides)
    images = rows_named(manifest, gallery, probe, problems)
    given = {name: table[name] for name in ("same", "fold") if name in table and any(values_of(table[name]))}
    same = read_labels(given["same"], problems) if "same" in given else None
    fold = _folds(given["fold"], problems) if "fold" in given else None
    if same is None:
        twice = (images[:, 0] == images[:, 1]) & (images[:, 0] >= 0)
        one, noun = ("a", "template") if manifest.templates else ("an", "image")
        note_rows(problems, probe, twice, f"{one} {noun} is paired with itself", f"Name two different {noun}s.")
    problems.refuse()
    return PairFile(images, table.index, same, fold)


def read_labels(column: pd.Series, problems: Problems) -> Array:
    labels = translated(column, np.array([LABELS.get(value.lower(), -1) for value in values_of(column)], np.int8))
    note_rows(problems, column, labels < 0, "not a label", "Write 1 for one person, and 0 for two.")
    return np.asarray(labels == 1)


def _folds(column: pd.Series, problems: Problems) -> Array | None:
    """In the order of their numbers. One fold is as good as none."""
    numbers = pd.to_numeric(np.array(values_of(column), object), errors="coerce")
    remedy = "Give every pair the number of its fold."
    note_rows(problems, column, translated(column, ~np.isfinite(numbers)), "not a fold", remedy)
    folds, places = np.unique(numbers, return_inverse=True)
    if len(folds) > MAX_FOLDS:
        raise InputError(f"{problems.url} has {len(folds):,} folds, and the limit is {MAX_FOLDS}. Join some.")
    return translated(column, places.astype(np.int8)) if len(folds) > 1 else None
