"""A protocol folder of bob.bio: CSV lists for training, enrolling, probing and matching."""

import posixpath
from collections import defaultdict
from itertools import product

import pandas as pd

from faceflow.datasets.coordinates import check_eyes, read_coordinates
from faceflow.datasets.importers.base import Imported, ImportedImage, Options, eye_cells, metadata
from faceflow.datasets.importers.files import ImageFolder, below, image_folder, list_files
from faceflow.datasets.pairs import IMAGE_COLUMNS, MAX_PAIRS
from faceflow.datasets.problems import Problems, name_values
from faceflow.datasets.tables import read_table
from faceflow.errors import InputError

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
    if (matching := f"{protocols[0]}{group}/for_matching.csv") in files:
        pairs = _read_matching(below(source, matching), imported.rows)
        imported.pairs = pd.DataFrame(pairs, columns=list(IMAGE_COLUMNS)) if pairs else None
    if imported.pairs is not None:
        imported.notes.append(f"A run will make only the {len(imported.pairs):,} comparisons of {matching}.")
    return imported


def _read_matching(url: str, rows: list[ImportedImage]) -> list[tuple[str, str]]:
    """Each image of an enrolled template with each of the probe's; or nothing, where that is all against all."""
    table, problems = read_table(url, list(_TEMPLATES.values())), Problems(url)
    if table.empty:
        raise InputError(f"{url} has a header but no rows. Restore the list, or delete it to compare all with all.")
    images: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        images[row["role"]][row.get("template_id", "")].append(row["image"])
    for (role, column), name in zip(_TEMPLATES.items(), ("for_enrolling.csv", "for_probing.csv"), strict=True):
        unknown = table[column][~table[column].isin(images[role].keys() - {""})]
        problems.add(unknown.index, f"{name} has no such template_id", "Spell it as that list does.", unknown)
    problems.refuse()
    listed = table[list(_TEMPLATES.values())].drop_duplicates().to_numpy(object)
    if len(listed) == len(images["gallery"]) * len(images["probe"]):
        return []
    sides = [(images["gallery"][enrolled], images["probe"][probing]) for enrolled, probing in listed]
    if (count := sum(len(gallery) * len(probes) for gallery, probes in sides)) > MAX_PAIRS:
        raise InputError(f"{url} asks for {count:,} pairs of images, and the limit is {MAX_PAIRS:,}. Split it.")
    return list(dict.fromkeys(pair for side in sides for pair in product(*side)))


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
