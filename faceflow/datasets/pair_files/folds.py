"""Folds for a list that gives none."""

import numpy as np

from faceflow.arrays import Array
from faceflow.errors import InputError

DEFAULT_FOLDS = 10


def count_kinds(same: Array) -> tuple[int, int]:
    genuine = int(np.count_nonzero(same))
    return genuine, len(same) - genuine


def name_kinds(same: Array) -> str:
    return "it holds {:,} pairs of one person and {:,} of two".format(*count_kinds(same))


def runs(count: int, folds: int) -> Array:
    """The fold of each of so many items, cut in order."""
    starts = -(-np.arange(folds + 1) * count // folds)
    return np.repeat(np.arange(folds, dtype=np.min_scalar_type(-folds - 1)), np.diff(starts))


def in_order(url: str, same: Array, folds: int = DEFAULT_FOLDS) -> Array:
    """As LFW and its kin do: each fold takes the next share of either kind of pair."""
    if min(count_kinds(same)) < folds:
        raise InputError(f"{url}: {name_kinds(same)}. {folds} folds need at least {folds} of each kind.")
    fold = np.empty(len(same), np.int8)
    for kind, count in zip((same, ~same), count_kinds(same), strict=True):
        fold[kind] = runs(count, folds)
    return fold


def by_subject(url: str, images: Array, same: Array, subjects: Array) -> Array:
    """Each person is in one fold, with the pairs that they probe in. With fewer people than folds, `in_order`.

    `subjects` numbers the subject of each manifest row. Subjects that a label calls the same are one person.
    No threshold is then chosen on the genuine pairs of a person whom it judges.
    """
    folds = int(np.clip(min(count_kinds(same)), 2, DEFAULT_FOLDS))
    genuine = subjects[images[same]]
    person = linked(int(subjects.max()) + 1, genuine)
    load = np.bincount(person[genuine[:, 1]], minlength=int(person.max()) + 1)
    if np.count_nonzero(load) < folds or same.all():
        return in_order(url, same, folds)
    # Dealt forth and back, those with the most genuine pairs first, so that the folds come out even.
    deal, fold_of = np.r_[:folds, folds - 1 : -1 : -1], np.empty(len(load), np.int8)
    fold_of[np.argsort(-load, kind="stable")] = np.resize(deal, len(load))
    fold = fold_of[person[subjects]][images[:, 1]]
    if not all(((fold == own) & ~same).any() for own in range(folds)):  # few people probe as impostors
        fold[~same] = runs(count_kinds(same)[1], folds)
    return np.asarray(fold)


def linked(count: int, pairs: Array) -> Array:
    """(count,) a number from 0 for each group of items that the (n, 2) pairs join, in the order of first members."""
    if (pairs[:, 0] == pairs[:, 1]).all():
        return np.arange(count)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1])
