"""IJB-B and IJB-C as InsightFace lays them out: loose_crop/, and three lists without headers in meta/."""

import hashlib
import io
import posixpath

import numpy as np
import pandas as pd

from faceflow.arrays import Array
from faceflow.datasets.importers.base import AS_PUBLISHED, Imported, Options
from faceflow.datasets.importers.finding import below, is_folder, list_files
from faceflow.datasets.manifest import POINT_COLUMNS
from faceflow.datasets.pair_files.columns import SHOWN_ROWS, note_rows, read_fields, translated, values_of
from faceflow.datasets.pair_files.folds import linked
from faceflow.datasets.pair_files.tabular import read_labels
from faceflow.datasets.pairs import LIST_COLUMN
from faceflow.datasets.problems import Problems, name_values
from faceflow.datasets.tables import MAX_ROWS
from faceflow.datasets.text import read_text
from faceflow.errors import InputError
from faceflow.locations import parent, resolve

_MEMBERS, _POINTS, _PAIRS = "face_tid_mid.txt", "name_5pts_score.txt", "template_pair_label.txt"


def read(source: str, options: Options) -> Imported:
    lists = _find_lists(source)
    imported = Imported(settings=["templates.column=template_id", "templates.media=media_id"])
    table = _read_rows(lists[_MEMBERS], ["image", "template_id", "media_id"], [])
    if _POINTS in lists:
        points = _read_rows(lists[_POINTS], ["image"], [*POINT_COLUMNS, "score"])
        table = _side_by_side(table, points, lists, imported.notes)
        imported.settings.append("templates.weight=score")
    else:
        imported.notes.append(f"There is no *_{_POINTS}, so the faces have no points, and all weigh the same.")
    table["subject"] = _subjects(table["template_id"], lists)
    table[LIST_COLUMN] = lists[_PAIRS]

    meta = parent(lists[_MEMBERS])
    crops = resolve(options.images) if options.images else below(meta, "../loose_crop")
    if options.images:
        is_folder(crops)  # refuses a mistyped path
    elif not _exists(crops):
        crops = below(source, "loose_crop")
    table["image"] = f"{crops.rstrip('/')}/" + table["image"]
    if _exists(crops):
        imported.settings += ["eyes=marked"] * (_POINTS in lists) + [*AS_PUBLISHED]
    else:
        imported.notes.append(f"There is no {crops}, so a run needs embeddings: one row for each row of the manifest.")
        imported.settings.append("recognizers=[{name=embeddings,file=EMBEDDINGS.npy}]")
    weight = ', weight = "score"' * (_POINTS in lists)
    imported.notes.append(
        f"The list compares templates, of which there are {table['template_id'].nunique():,}. "
        f'Pool their images with [templates] column = "template_id", media = "media_id"{weight}.'
    )
    imported.table = table
    return imported


def _exists(folder: str) -> bool:
    try:
        return is_folder(folder)
    except InputError:
        return False


def _find_lists(source: str) -> dict[str, str]:
    """Only meta/ is listed, since loose_crop/ holds up to half a million files."""
    meta = below(source, "meta") if _exists(below(source, "meta")) else source
    names, lists = list_files(meta, deep=False), {}
    for ending in (_MEMBERS, _POINTS, _PAIRS):
        found = [name for name in names if name.lower().endswith(ending)]
        if len(found) > 1:
            raise InputError(f"{meta} holds {name_values(found)}. Keep the lists of one set there.")
        if found:
            lists[ending] = below(meta, found[0])
        elif ending != _POINTS:
            raise InputError(f"{meta} has no *_{ending}. Give the folder that holds meta/, such as ijb/IJBC.")
    return lists


def _read_rows(url: str, words: list[str], numbers: list[str]) -> pd.DataFrame:
    """Indexed by the row's number in the file."""
    text, names = read_text(url).encode(), words + numbers
    if (lines := text.count(b"\n")) > MAX_ROWS:
        raise InputError(f"{url} has {lines:,} rows, and the limit is {MAX_ROWS:,}. Split it into several runs.")
    form = f"Give each row its {len(names)} fields, set apart by blanks: {' '.join(names)}."
    try:
        table = pd.read_csv(
            io.BytesIO(text),
            sep=r"\s+",
            names=names,
            dtype=dict.fromkeys(words, object),
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            low_memory=False,
        )
        if not isinstance(table.index, pd.RangeIndex):  # what pandas makes of a first row that is too long
            raise pd.errors.ParserError("Too many fields in line 1")
    except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise InputError(f"{url}: {str(error).strip().rpartition('C error: ')[2]}. {form}") from None
    table = table.set_axis(table.index + 1).dropna(how="all")
    for name in numbers:
        table[name] = pd.to_numeric(table[name], errors="coerce").replace([np.inf, -np.inf], np.nan)
    if table.empty:
        raise InputError(f"{url} is empty. Restore the list.")
    problems, wrong = Problems(url), table.isna().any(axis=1).to_numpy()
    note_rows(problems, table["image"], wrong, "a field is missing" + ", or is no number" * bool(numbers), form)
    problems.refuse()
    return table


def _side_by_side(members: pd.DataFrame, points: pd.DataFrame, lists: dict[str, str], notes: list[str]) -> pd.DataFrame:
    """In the order of the points' list, in which InsightFace's script embeds the faces."""
    if np.array_equal(members["image"], points["image"]):
        return points.assign(**{name: members[name].to_numpy() for name in ("template_id", "media_id")})
    for own, other, url, name in ((members, points, _MEMBERS, _POINTS), (points, members, _POINTS, _MEMBERS)):
        problems, images = Problems(lists[url]), own["image"]
        alone, twice = images[~images.isin(other["image"])][:SHOWN_ROWS], images[images.duplicated()][:SHOWN_ROWS]
        problems.add(alone.index, f"{posixpath.basename(lists[name])} lacks this image", "Restore both lists.", alone)
        problems.add(twice.index, "the image is listed again, and the lists differ", "Restore both lists.", twice)
        problems.refuse()
    notes.append(f"The lists differ in their order. The manifest, and so any embeddings, follow {lists[_POINTS]}.")
    return points.merge(members, on="image", how="left")


def _subjects(templates: pd.Series, lists: dict[str, str]) -> Array:
    """The lists name nobody, so a subject is a group of templates that the pairs of one person join."""
    codes, known = pd.factorize(templates)
    pairs, problems = read_fields(lists[_PAIRS], ("first", "second", "label")), Problems(lists[_PAIRS])
    same, sides = read_labels(pairs["label"], problems), []
    for column in (pairs["first"], pairs["second"]):
        places = known.get_indexer(pd.Index(values_of(column), dtype=object))
        fault = f"{posixpath.basename(lists[_MEMBERS])} has no such template"
        note_rows(problems, column, translated(column, places < 0), fault, "Take all the lists from one set.")
        sides.append(translated(column[same], places))
    problems.refuse()
    if not same.any():
        raise InputError(f"{lists[_PAIRS]} has no pair with the label 1, so it shows no subjects. Restore the list.")
    people = 1 + linked(len(known), np.stack(sides, axis=1))
    own = hashlib.sha256(" ".join(known).encode() + people.astype("<i8").tobytes()).hexdigest()[:10]
    return np.asarray(np.array([f"{own}-{person:05}" for person in people.tolist()], dtype=object)[codes])
