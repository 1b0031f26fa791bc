"""A protocol folder of bob.bio: CSV lists for training, enrolling, probing and matching."""

import posixpath

import numpy as np
import pandas as pd

from faceflow.datasets.coordinates import check_eyes, read_coordinates
from faceflow.datasets.importers.base import Imported, ImportedImage, Options, eye_cells, metadata
from faceflow.datasets.importers.finding import ImageFolder, below, image_folder, list_files
from faceflow.datasets.pair_files.columns import note_rows, read_columns, translated, values_of
from faceflow.datasets.pairs import IMAGE_COLUMNS, TEMPLATE_COLUMNS
from faceflow.datasets.problems import Problems, name_values
from faceflow.datasets.tables import read_table
from faceflow.errors import InputError

MAX_IMAGE_PAIRS = 1_000_000
_EYES = ["reye_x", "reye_y", "leye_x", "leye_y"]  # the subject's right eye is on the image's left
_TEMPLATES = {"gallery": "enroll_template_id", "probe": "probe_template_id"}


def read(source: str, options: Options) -> Imported:
    group = options.group or "dev"
    files = list_files(source)
    lists = {
        "train": "train/for_background_model.csv",
        "gallery": f"{group}/for_enrolling.csv",
        "probe": f"{group}/for_probing.csv",
    }
    protocols = [path.removesuffix(lists["gallery"]) for path in files if f"/{path}".endswith(f"/{lists['gallery']}")]
    if "" in protocols:
        protocols = [""]
    if len(protocols) != 1:
        found = (
            f"the protocols {name_values(map(posixpath.dirname, protocols))}" if protocols else f"no {lists['gallery']}"
        )
        raise InputError(f"{source} holds {found}. Give one protocol's folder, and its group with --group.")
    images = image_folder(source, options)
    imported = Imported()
    for role, path in lists.items():
        if role != "train" or protocols[0] + path in files:
            imported.rows += _read_list(below(source, protocols[0] + path), role, images)
    rows = pd.DataFrame(imported.rows, dtype=object).reindex(columns=["image", "role", "template_id"]).fillna("")
    named = rows[rows["template_id"] != ""]
    prefixed = bool((named.groupby("template_id")["role"].nunique() > 1).any())
    if prefixed:
        imported.notes.append("The lists share template ids, so each id now starts with its role, as in probe-1.")
        for row in filter(lambda row: row.get("template_id"), imported.rows):
            row["template_id"] = f"{row['role']}-{row['template_id']}"
    if (matching := f"{protocols[0]}{group}/for_matching.csv") in files:
        imported.pairs = _read_matching(below(source, matching), named, prefixed)
    pooled = named[named["role"] != "train"].duplicated(["role", "template_id"]).any()
    if imported.pairs is not None and IMAGE_COLUMNS[0] not in imported.pairs:
        imported.notes.append(f"{matching} is too long to compare image by image, so a run must pool its templates.")
    elif imported.pairs is not None:
        imported.notes.append(f"A run will make only the {len(imported.pairs):,} comparisons of {matching}.")
    if pooled or (imported.pairs is not None and IMAGE_COLUMNS[0] not in imported.pairs):
        imported.notes.append('[templates] column = "template_id" pools the images of each template.')
        imported.settings.append("templates.column=template_id")
    return imported


def _read_matching(url: str, rows: pd.DataFrame, prefixed: bool) -> pd.DataFrame | None:
    """Each pair of templates, on a row for each pair of their images; or nothing, where that is all against all."""
    table, problems = read_columns(url, list(_TEMPLATES.values())), Problems(url)
    if table.empty:
        raise InputError(f"{url} has a header but no rows. Restore the list, or delete it to compare all with all.")
    sides = {role: rows[rows["role"] == role] for role in _TEMPLATES}
    sizes = {role: own["template_id"].value_counts() for role, own in sides.items()}
    for (role, column), name in zip(_TEMPLATES.items(), ("for_enrolling.csv", "for_probing.csv"), strict=True):
        unknown = ~table[column].isin(sizes[role].index).to_numpy()
        note_rows(problems, table[column], unknown, f"{name} has no such template_id", "Spell it as that list does.")
    problems.refuse()
    listed = table.drop_duplicates().set_axis(list(TEMPLATE_COLUMNS), axis=1)
    if len(listed) == len(sizes["gallery"]) * len(sizes["probe"]):
        return None
    columns = list(zip(_TEMPLATES, TEMPLATE_COLUMNS, IMAGE_COLUMNS, strict=True))
    counts = (translated(listed[at], sizes[role][values_of(listed[at])].to_numpy()) for role, at, _ in columns)
    if np.dot(*counts) <= MAX_IMAGE_PAIRS:
        for role, template, image in columns:
            own = sides[role][["template_id", "image"]].drop_duplicates().set_axis([template, image], axis=1)
            listed = listed.astype(object).merge(own, how="left", on=template)
        listed = listed[[*IMAGE_COLUMNS, *TEMPLATE_COLUMNS]]
    for role, template, _ in columns if prefixed else ():
        listed[template] = listed[template].map(f"{role}-{{}}".format)
    return listed


def _read_list(url: str, role: str, images: ImageFolder) -> list[ImportedImage]:
    table = read_table(url, ["path", "subject_id"], _EYES)
    if table.empty:
        raise InputError(f"{url} has a header but no rows. Restore the list.")
    problems = Problems(url)
    problems.add(table.index[table["subject_id"] == ""], "subject_id is empty", "Name the subject in every row.")
    if (missing := [name for name in _EYES if name not in table]) not in ([], _EYES):
        raise InputError(f"{url}: the header has no column {name_values(missing)}. Eyes need all four columns.")
    eyes = read_coordinates(table.reindex(columns=_EYES, fill_value=""), problems)
    check_eyes(eyes, table.index.to_numpy(), problems)
    others = [name for name in table.columns if name not in ("path", "subject_id", *_EYES)]
    rows = []
    for number, (path, subject, *cells), points in zip(
        table.index, table[["path", "subject_id", *others]].itertuples(index=False, name=None), eyes, strict=True
    ):
        row = {"image": images.find(path, number, problems), "subject": subject, "role": role, **eye_cells(points)}
        rows.append(row | metadata(dict(zip(others, cells, strict=True)), "bob"))
    problems.refuse()
    return rows
