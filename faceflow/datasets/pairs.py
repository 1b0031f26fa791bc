"""Pair lists: which comparisons a protocol makes, whether each is of one person, and its fold."""

import glob
import logging
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from faceflow.arrays import Array
from faceflow.datasets.manifest import Manifest
from faceflow.datasets.pair_files import tabular
from faceflow.datasets.pair_files.base import PairFile
from faceflow.datasets.pair_files.columns import MAX_PAIRS, SHOWN_ROWS, UnevenRowsError, read_head
from faceflow.datasets.pair_files.folds import by_subject, count_kinds, name_kinds
from faceflow.datasets.pair_files.lfw import fields_of, read_lfw
from faceflow.datasets.pair_files.tabular import IMAGE_COLUMNS as IMAGE_COLUMNS
from faceflow.datasets.pair_files.tabular import TEMPLATE_COLUMNS as TEMPLATE_COLUMNS
from faceflow.datasets.problems import Problems, name_rows, name_values
from faceflow.datasets.protocol import check_overlap
from faceflow.datasets.tables import has_column, table_blocks
from faceflow.datasets.text import as_text, read_input, readable
from faceflow.errors import InputError
from faceflow.locations import is_url, on_the_web, open_filesystem, parent, resolve

LIST_COLUMN = "pair_list"
"""The column by which a manifest names the only comparisons that its protocol allows."""
LIST_GROUP = "list"
"""The group that says which of several lists an image is in."""


@dataclass(frozen=True)
class PairList:
    url: str
    images: Array
    """(n, 2) int32 positions in the manifest's table: the image or template that is enrolled, then the probe."""
    same: Array
    fold: Array
    """Small integers, from 0."""
    row: Array
    """Each pair's number in its file. A labelled list is not questioned further, and has zeros that take no memory."""
    labelled: bool = False
    """Whether `same` is the list's own. Such a list may pair a picture with itself."""
    groups: dict[str, Array] = field(default_factory=dict)
    """What the list says of each row of the manifest."""
    notes: tuple[str, ...] = ()
    """What the user should know. They name no subject and no image."""

    def grouped(self, manifest: Manifest) -> Manifest:
        """The manifest, with those of the list's groups that it lacks."""
        new = {name: cells for name, cells in self.groups.items() if name not in manifest.groups}
        return replace(manifest, groups=manifest.groups.assign(**new).astype(str)) if new else manifest


def own_pair_list(manifest: str) -> str | None:
    """The location of the pair list that a manifest names, if it names one. Only its first rows are parsed."""
    if not has_column(head := read_head(manifest), manifest, LIST_COLUMN):
        return None
    for whole in (False, True):
        for block in table_blocks(read_input(manifest) if whole else head, Problems(manifest), [LIST_COLUMN]):
            if name := next(filter(None, block[LIST_COLUMN]), None):
                return _location(name, manifest)
    return None


def read_pairs(url: str, manifest: Manifest) -> PairList:
    """`url` is a list, a pattern with `*`, or a folder of lists with "pairs" in their names."""
    names = [*filter(None, manifest.groups[LIST_COLUMN].unique())] if LIST_COLUMN in manifest.groups else []
    if names[1:] and url == _location(names[0], manifest.url):
        fault = f"the column {LIST_COLUMN} names several lists, {name_values(names)}"
        raise InputError(f"{manifest.url}: {fault}. Keep one.")
    lists = {name: _read_one(own, manifest, name) for name, own in _files(url).items()}
    pairs = _joined(url, lists, len(manifest.table)) if len(lists) > 1 else lists.popitem()[1]
    for note in pairs.notes:
        logging.getLogger(__name__).warning(note)
    return pairs


def training_rows(manifest: Manifest, pairs: PairList, *, allow_overlap: bool = False) -> Array:
    """(n,) bool: the rows with the role train or, with no roles, all images of the subjects that are in no pair."""
    table = manifest.table
    listed = np.zeros(len(table), dtype=bool)
    listed[pairs.images.ravel()] = True
    if manifest.templates:
        listed = listed[manifest.templates.first]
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


def _location(name: str, manifest: str) -> str:
    return resolve(name.replace("\\", "/"), parent(manifest))


def _files(url: str) -> dict[str, str]:
    """By the name of the group that each stands for: African, for African_pairs.txt."""
    filesystem, path = (None, "") if on_the_web(url) else open_filesystem(url)
    with readable(url):
        if filesystem and filesystem.isdir(path):
            found = [own for own in filesystem.find(path) if re.search(r"(?i)/(?![.~])[^/]*pairs[^/]*$", own)]
        elif filesystem and "*" in path and not filesystem.exists(path):
            found = filesystem.glob("*".join(map(glob.escape, path.split("*"))))
        else:
            return {_group_name(url): url}
    if not found:
        raise InputError(f"{url} holds no pair list. Give a file, or a pattern such as txts/*/*_pairs.txt.")
    urls = sorted(f"{url.partition('://')[0]}://{own}" if is_url(url) else own for own in found)
    names = [*map(_group_name, urls)]
    if len(set(names)) < len(names):
        names = [_group_name(parent(own)) for own in urls]
    if len(set(names)) < len(names):
        raise InputError(f"{url}: the lists' names give their groups, but some are alike ({name_values(urls)}).")
    return dict(zip(names, urls, strict=True))


def _group_name(url: str) -> str:
    stem = re.sub(r"\.\w+$", "", re.split(r"[/\\]", url)[-1])
    return re.sub(r"(?i)^pairs[_-]|[_-]pairs$", "", stem)


def _parse(url: str, manifest: Manifest, group: str) -> PairFile:
    if not (head := read_head(url)).strip() and manifest.templates:
        raise InputError(f"{url} is empty. Write a row for each pair.")
    of_images, of_templates, of_bfw = (
        all(has_column(head, url, name) for name in names)
        for names in (IMAGE_COLUMNS[:1], TEMPLATE_COLUMNS[:1], tabular.BFW_COLUMNS)
    )
    if of_templates if manifest.templates else of_images:
        return tabular.read_own_table(url, manifest)
    if of_templates:
        raise InputError(f"{url} pairs templates. {tabular.NEEDS_TEMPLATES}")
    if manifest.templates:
        if of_images or of_bfw or not _starts_with_triples(head, url):
            forms = f"a table with the columns {', '.join(TEMPLATE_COLUMNS)}, or rows `template template label`"
            raise InputError(f"{url} does not pair templates. Give {forms}, or remove [templates].")
        return tabular.read_triples(url, manifest)
    if of_bfw:
        return tabular.read_bfw(url, manifest)
    if _starts_with_triples(head, url):
        # LFW's `name i j` can look the same, but such a list also has rows of four fields, for two people.
        with suppress(UnevenRowsError):
            return tabular.read_triples(url, manifest)
    return read_lfw(url, manifest, group)


def _starts_with_triples(head: bytes, url: str) -> bool:
    rows = [fields for line in as_text(head, url)[: 2**16].splitlines()[:100] if (fields := fields_of(line))]
    return 2 * sum(len(fields) == 3 and fields[2].lower() in tabular.LABELS for fields in rows) > len(rows)


def _read_one(url: str, manifest: Manifest, group: str) -> PairList:
    file = _parse(url, manifest, group)
    subjects = pd.factorize(manifest.table["subject"].to_numpy(object))[0].astype(np.int32)
    named_alike = subjects[file.images[:, 0]] == subjects[file.images[:, 1]]
    if file.same is None:
        same, rows = named_alike, file.rows.to_numpy(np.int32)
    else:
        same, rows = file.same, np.broadcast_to(np.int32(0), len(file.same))
    if not all(count_kinds(same)):
        raise InputError(f"{url}: {name_kinds(same)}. Error rates need both kinds.")
    notes = () if file.same is None else _contradictions(url, file, same, named_alike)
    fold = by_subject(url, file.images, same, subjects) if file.fold is None else file.fold
    return PairList(url, file.images, same, fold, rows, file.same is not None, file.groups, notes)


def _contradictions(url: str, file: PairFile, same: Array, named_alike: Array) -> tuple[str, ...]:
    """Where the labels and the subjects disagree. Subjects that are all alike, or never, only fill their column."""
    wrong = same != named_alike
    if not wrong.any() or named_alike.all() or not (named_alike & (file.images[:, 0] != file.images[:, 1])).any():
        return ()
    if wrong[same].mean() > 0.5 and wrong[~same].mean() > 0.5:
        fault = "most labels of either kind contradict the manifest's subjects"
        raise InputError(f"{url}: {fault}. Write 1 for one person, and 0 for two.")
    count, rows = int(wrong.sum()), name_rows(file.rows[np.flatnonzero(wrong)[:SHOWN_ROWS]])
    return (
        f"In {count:,} of {len(same):,} pairs the list's label contradicts the manifest's subjects "
        f"({rows}{' and more' * (count > SHOWN_ROWS)} of the list). The labels were used.",
    )


def _joined(url: str, lists: dict[str, PairList], rows: int) -> PairList:
    """Fold k is that of every list."""
    if sum(len(own.same) for own in lists.values()) > MAX_PAIRS:
        raise InputError(f"{url} has more than {MAX_PAIRS:,} pairs, the limit. Run the lists apart.")
    groups = {LIST_GROUP: np.full(rows, "", object)}
    for name, own in lists.items():
        listed = np.zeros(rows, bool)
        listed[own.images.ravel()] = True
        groups[LIST_GROUP][listed] = np.where(groups[LIST_GROUP][listed] == "", name, "several")
        groups |= {key: np.where(listed, cells, groups.get(key, "")) for key, cells in own.groups.items()}
    images, same, fold, row = (
        np.concatenate([getattr(own, part) for own in lists.values()]) for part in ("images", "same", "fold", "row")
    )
    notes = tuple(f"{name}: {note}" for name, own in lists.items() for note in own.notes)
    return PairList(url, images, same, fold, row, any(own.labelled for own in lists.values()), groups, notes)
