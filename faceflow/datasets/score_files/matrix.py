"""Scores between probes and a gallery, as they pass between faceflow and other tools' files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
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

    def block(self, probes: range, entries: int) -> "Block":
        chosen = self.of(probes)
        shape = len(probes), entries
        block = Block(probes, np.full(shape, np.nan, self.distance.dtype), np.zeros(shape, bool))
        block.distance[chosen.probe - probes.start, chosen.entry] = chosen.distance
        block.compared[chosen.probe - probes.start, chosen.entry] = True
        return block


class Block(NamedTuple):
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
    blocks: Callable[[], Iterator[Block]]
    masked: bool = False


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
