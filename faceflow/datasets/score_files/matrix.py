"""Scores between probes and a gallery, as they pass between faceflow and other tools' files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array

BLOCK_CELLS = 1 << 21


class Side(NamedTuple):
    """The probes, or the gallery."""

    names: list[str]
    subjects: list[str]


class Pairs(NamedTuple):
    """Comparisons, sorted by probe; all (n,). A NaN distance is one that failed."""

    probe: Array
    entry: Array
    distance: Array

    def of(self, probes: range) -> "Pairs":
        chosen = slice(*np.searchsorted(self.probe, [probes.start, probes.stop]))
        return Pairs(self.probe[chosen], self.entry[chosen], self.distance[chosen])

    def block(self, probes: range, entries: int) -> "Slab":
        chosen = self.of(probes)
        shape = len(probes), entries
        block = Slab(probes, np.full(shape, np.nan, self.distance.dtype), np.zeros(shape, bool))
        block.distance[chosen.probe - probes.start, chosen.entry] = chosen.distance
        block.compared[chosen.probe - probes.start, chosen.entry] = True
        return block


class Slab(NamedTuple):
    """Some probes against the whole gallery. The distance is NaN where the pair failed or was not compared."""

    probes: range
    distance: Array
    compared: Array


@dataclass(frozen=True)
class ScoreFile:
    """Another system's scores. Similarities are negated, so that smaller is closer."""

    probes: Side
    gallery: Side
    similarity: bool
    blocks: Callable[[], Iterator[Slab]]
    masked: bool = False

    def of_subjects(self, chosen: set[str]) -> "ScoreFile":
        kept = [np.array([subject in chosen for subject in side.subjects]) for side in (self.probes, self.gallery)]
        before = np.cumsum([0, *kept[0]])

        def blocks() -> Iterator[Slab]:
            for probes, distance, compared in self.blocks():
                if own := range(before[probes.start], before[probes.stop]):
                    at = np.ix_(kept[0][probes], kept[1])
                    yield Slab(own, distance[at], compared[at])

        probes, gallery = (
            Side(*([*compress(column, own)] for column in side))
            for side, own in zip((self.probes, self.gallery), kept, strict=True)
        )
        return replace(self, probes=probes, gallery=gallery, blocks=blocks)


def probe_blocks(probes: int, entries: int) -> Iterator[range]:
    size = max(1, BLOCK_CELLS // max(entries, 1))
    return (range(start, min(start + size, probes)) for start in range(0, probes, size))


def subject_numbers(probes: Side, gallery: Side) -> tuple[Array, Array]:
    numbers: dict[str, int] = {}
    one, other = (
        np.array([numbers.setdefault(name, len(numbers)) for name in side.subjects], np.int32)
        for side in (probes, gallery)
    )
    return one, other
