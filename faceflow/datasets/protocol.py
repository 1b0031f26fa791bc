"""Which images train, which are enrolled and which probe."""

import hashlib
from dataclasses import replace

import numpy as np
import pandas as pd

from faceflow.arrays import Array
from faceflow.datasets.manifest import MARKED, Manifest
from faceflow.datasets.problems import Problems
from faceflow.errors import InputError


def assign_roles(
    manifest: Manifest,
    *,
    trains: bool,
    probes: str = "all",
    seed: int = 0,
    allow_overlap: bool = False,
    allow_duplicates: bool = False,
) -> Array:
    """(n,) "train", "gallery", "probe", or "" for a row that is not used. `trains`: whether anything learns.

    `probes` keeps "all" of a subject's probes, the "latest", or "none" for a study that probes with the gallery.
    """
    if pooling := manifest.templates:  # templates get the roles, and two of them may share an image
        is_first = pooling.first == np.arange(len(pooling.first))
        firsts = replace(manifest, templates=None).select(is_first)
        allowed = {"allow_overlap": allow_overlap, "allow_duplicates": True}
        own = assign_roles(firsts, trains=trains, probes=probes, seed=seed, **allowed)
        return np.asarray(own[np.cumsum(is_first)[pooling.first] - 1])
    table = manifest.table
    subjects, names = pd.factorize(table["subject"].to_numpy(dtype=object))
    roles = table["role"].to_numpy(dtype=object).astype("U7")
    given = bool((roles != "").any())
    if not given:
        roles[:] = "probe"
        if trains:
            roles[np.array([goes_to_training(name, seed) for name in names])[subjects]] = "train"
        roles[_first_of_each(table, subjects, roles == "probe")] = "gallery"
    elif not trains:
        roles[roles == "train"] = ""

    if probes == "none":
        roles[roles == "probe"] = ""

    problems = Problems(manifest.url)
    if not allow_overlap:
        check_overlap(table, roles == "train", (roles == "gallery") | (roles == "probe"), problems)
    if not allow_duplicates:
        _check_repeats(manifest, subjects, roles if given else np.ones(len(roles), "U1"), problems)
    problems.refuse()
    _check_enough(manifest.url, roles, trains, probes != "none", given)

    if probes == "latest":
        latest = _first_of_each(table, subjects, roles == "probe", backwards=True)
        roles[roles == "probe"] = ""
        roles[latest] = "probe"
    return roles


def goes_to_training(subject: str, seed: int) -> bool:
    """True for about half of all names, whatever other subjects there are."""
    return hashlib.sha256(f"{seed}:{subject}".encode()).digest()[0] < 128


def _first_of_each(table: pd.DataFrame, subjects: Array, among: Array, backwards: bool = False) -> Array:
    """The position of each subject's first (or last) row, by date and then name. Undated rows come last."""
    positions = np.flatnonzero(among)
    alone = np.bincount(subjects[positions], minlength=len(subjects))[subjects[positions]] == 1
    ordered = table.iloc[positions[~alone]].sort_values(["date", "url"]).index.to_numpy()
    repeated = pd.Series(subjects[ordered]).duplicated(keep="last" if backwards else "first").to_numpy()
    return np.concatenate([positions[alone], ordered[~repeated]])


def check_overlap(table: pd.DataFrame, training: Array, testing: Array, problems: Problems) -> None:
    """Note the rows of every subject that has some in each of the two (n,) masks."""
    subjects = table["subject"]
    shared = subjects[testing & subjects.isin(subjects[training]).to_numpy()]
    both = table[subjects.isin(shared).to_numpy() & (training | testing)]
    fault = "the same subject is in training and in the test, which flatters the recognizer"
    remedy = "Keep each subject on one side, or set allow_overlap = true in the experiment file."
    problems.add(both["row"], fault, remedy, both["subject"])


def _check_repeats(manifest: Manifest, subjects: Array, roles: Array, problems: Problems) -> None:
    """A repeated row would count twice. One photograph may show several subjects, or be marked in several ways."""
    table = manifest.table
    shared = np.flatnonzero(table["url"].duplicated(keep=False).to_numpy() & (roles != ""))
    keys = pd.DataFrame({"url": table["url"].to_numpy()[shared], "subject": subjects[shared], "role": roles[shared]})
    if MARKED in manifest.sources:
        keys[["x1", "y1", "x2", "y2"]] = manifest.sources[MARKED][shared, :2].reshape(-1, 4)
    repeated = table.iloc[shared[keys.duplicated(keep=False).to_numpy()]]
    remedy = "Delete the repeats, or set allow_duplicates = true in the experiment file."
    problems.add(repeated["row"], "the same image of the same subject is listed again", remedy, repeated["image"])


def _check_enough(url: str, roles: Array, trains: bool, probes: bool, given: bool) -> None:
    needs = {"train": "training images, which a recognizer that trains needs"} if trains else {}
    needs |= {"gallery": "gallery images"} | ({"probe": "probes"} if probes else {})
    missing = [role for role in needs if not (roles == role).any()]
    if not missing:
        return
    if given:
        remedy = f"Give some rows the role {' and some '.join(missing)}, or remove the role column."
    else:
        split = "about half of the subjects train, and " if trains else ""
        remedy = (
            f"With no role column, {split}a test subject's first image is enrolled and the others probe. "
            f"Add subjects with two or more images{', change the seed,' if trains else ''} or add a role column."
        )
    raise InputError(f"{url} has no {' and no '.join(needs[role] for role in missing)}. {remedy}")
