"""Choosing pairs so that nothing but the faces tells a same-person pair from a different-person pair.

Every pair starts as a same-person pair. A *twin* is two of them, (a1, a2) and (b1, b2), of two people and alike in
the matched columns. Crossed, it gives the different-person pairs (a1, b2) and (b1, a2), alike in those columns too.
A *unit* is two such twins, and a coin decides which one is crossed. The pictures are chosen before the coin is
thrown, so whether a picture comes up again says nothing of the truth. Where pictures run short, a unit shows one
twin both ways: its pictures then stand as often in a same-person pair as in a different-person pair.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from math import ceil

import numpy as np

from faceflow.arrays import Array

Pair = tuple[int, int]
Twin = tuple[Pair, Pair]
# A subject's pairs grow as the square of their pictures, so only so many are considered, or this multiple of the need.
PAIRS_A_SUBJECT, CHOICE = 45, 8


@dataclass(frozen=True)
class Faces:
    """One value a test image: its subject, a code for its matched columns, and whether it may be shown."""

    subject: Array
    kind: Array
    usable: Array


@dataclass(frozen=True)
class Unit:
    same: Twin
    crossed: Twin
    """Same-person pairs that are shown with their second pictures exchanged."""

    @property
    def different(self) -> Twin:
        return _cross(self.crossed)

    @property
    def pictures(self) -> list[int]:
        return [picture for pair in (*self.same, *self.crossed) for picture in pair]


class TooFewPairsError(Exception):
    def __init__(self, units: int) -> None:
        self.units = units


def draw_units(
    faces: Faces, count: int, random: np.random.Generator, kept: Sequence[Unit] = (), without: Collection[str] = ()
) -> list[Unit]:
    """`count` units that share no pair with each other or with `kept`, and show none of the subjects `without`.

    The least-shown pictures and people are taken first. Units that show a twin both ways come last.
    """
    supply = _Supply(faces, _same_person_pairs(faces, 4 * (count + len(kept)), random, without), random)
    for unit in kept:
        supply.take([unit.same, unit.crossed])
    doubles = supply.draw(count, twins=2)
    singles = [twin for (twin,) in supply.draw(count - len(doubles), twins=1)]
    while doubles and len(doubles) + len(singles) < count:
        singles.extend(doubles.pop())
    if len(doubles) + len(singles) < count:
        raise TooFewPairsError(len(singles))
    tossed = (twins[:: random.choice((1, -1))] for twins in doubles)
    return [Unit(*twins) for twins in tossed] + [Unit(twin, twin) for twin in singles]


def _same_person_pairs(faces: Faces, wanted: int, random: np.random.Generator, without: Collection[str]) -> Array:
    """(pairs, 2) image numbers, each pair in the order of its images' kinds."""
    by_subject = defaultdict(list)
    for image in random.permutation(np.flatnonzero(faces.usable)).tolist():
        if faces.subject[image] not in without:
            by_subject[faces.subject[image]].append(image)
    share = wanted / max(1, sum(len(images) > 1 for images in by_subject.values()))
    pairs: list[list[int]] = []
    for images in by_subject.values():
        # Neighbours in the shuffled order come first, so that a few pairs cover many pictures.
        neighbours = (pair for step in range(1, len(images)) for pair in zip(images, images[step:], strict=False))
        most = max(PAIRS_A_SUBJECT, ceil(CHOICE * share))
        pairs += (sorted(pair, key=faces.kind.__getitem__) for pair in islice(neighbours, most))
    return np.array(pairs, dtype=np.intp).reshape(-1, 2)


class _Supply:
    """The same-person pairs that are still free, and how often each picture and person has been taken."""

    def __init__(self, faces: Faces, pairs: Array, random: np.random.Generator) -> None:
        self._subject = np.unique(faces.subject, return_inverse=True)[1]
        self._pairs = pairs[random.permutation(len(pairs))]
        self._listed: list[Pair] = [(first, second) for first, second in self._pairs.tolist()]
        self._kinds = [tuple(kinds) for kinds in faces.kind[self._pairs].tolist()]
        self._picture_uses = np.zeros(len(self._subject), dtype=int)
        self._subject_uses = np.zeros(len(self._subject), dtype=int)
        self._taken: set[frozenset[int]] = set()

    def draw(self, count: int, twins: int) -> list[list[Twin]]:
        """Up to `count` sets of `twins` alike twins."""
        drawn: list[list[Twin]] = []
        while len(drawn) < count and (found := self._find(twins)):
            self.take(found)
            drawn.append(found)
        return drawn

    def take(self, twins: Iterable[Twin]) -> None:
        for twin in twins:
            self._taken.update(map(frozenset, (*twin, *_cross(twin))))  # both ways: the coin must not matter
            for pair in twin:
                self._picture_uses[list(pair)] += 1
                self._subject_uses[self._subject[pair[0]]] += 1

    def _find(self, count: int) -> list[Twin] | None:
        order = np.lexsort(
            (self._subject_uses[self._subject[self._pairs[:, 0]]], self._picture_uses[self._pairs].sum(axis=1))
        )
        waiting: dict[tuple[int, ...], dict[int, list[Pair]]] = defaultdict(lambda: defaultdict(list))
        found: dict[tuple[int, ...], list[Twin]] = defaultdict(list)
        for index in order.tolist():
            pair, kind = self._listed[index], self._kinds[index]
            if frozenset(pair) in self._taken or _overlaps(pair, found[kind]):
                continue
            subject = self._subject[pair[0]]
            twins = ((other, pair) for owner, pairs in waiting[kind].items() if owner != subject for other in pairs)
            twin = next((twin for twin in twins if self._is_free(twin, found[kind])), None)
            if twin is None:
                waiting[kind][subject].append(pair)
                continue
            found[kind].append(twin)
            if len(found[kind]) == count:
                return found[kind]
        return None

    def _is_free(self, twin: Twin, beside: Iterable[Twin]) -> bool:
        return not _overlaps(twin[0], beside) and self._taken.isdisjoint(map(frozenset, _cross(twin)))


def _cross(twin: Twin) -> Twin:
    (a1, a2), (b1, b2) = twin
    return (a1, b2), (b1, a2)


def _overlaps(pair: Pair, twins: Iterable[Twin]) -> bool:
    return any(picture in other for twin in twins for other in twin for picture in pair)
