"""Score every pair of a set of faces: templates in blocks, then one task for each pair of blocks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.engine.blocks import partition
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job, Run
from faceflow.engine.store import Block
from faceflow.studies.components.faces import Faces
from faceflow.studies.images import Images


class Scorer(ABC):
    """One recognizer, ready for every case. It is small, and travels to the workers."""

    block_size: int  # of faces

    @property
    @abstractmethod
    def fingerprint(self) -> str: ...

    @property
    @abstractmethod
    def parents(self) -> Sequence[Block]:
        """The stored models that it uses."""

    @abstractmethod
    def embedding(self, images: Images, faces: Faces, cuts: Sequence[Array]) -> Call:
        """A call that gives, for each case i, `templates_i` of the faces that `embedded_i` (faces,) bool marks."""

    @abstractmethod
    def distances(self, case: int, probes: Array, gallery: Array) -> Array: ...


@dataclass(frozen=True)
class Templates:
    """Of one set of faces, by one scorer."""

    scorer: Scorer
    size: int  # of the set, failed faces included
    parts: list[Array]  # the places in the set that each block holds
    blocks: list[Block]


@dataclass(frozen=True)
class Tiles:
    """Each holds `distance` (cases, rows, columns) for a pair of `parts`."""

    size: int
    parts: list[Array]
    blocks: list[Block]

    def fill(self, matrices: Array, tiles: Iterable[Arrays], cases: slice = slice(None)) -> None:
        """Write the `tiles`' content into `matrices` (cases, size, size), both ways round. The rest becomes NaN."""
        matrices[...] = np.nan
        for (rows, columns), tile in zip(combinations_with_replacement(self.parts, 2), tiles, strict=True):
            distances = tile["distance"][cases]
            matrices[:, rows[:, None], columns] = distances
            matrices[:, columns[:, None], rows] = distances.transpose(0, 2, 1)


def block_size(scorer_size: int, faces: int) -> int:
    """Larger for large sets, in steps of 4, so that there are never more than a few thousand tiles."""
    return scorer_size if faces <= 32 * scorer_size else block_size(4 * scorer_size, faces)


def enrol(
    run: Run, images: Images, scorers: Sequence[Scorer], faces: Faces, cuts: Sequence[Array], most: int | None
) -> list[Templates]:
    """`most` overrides the size of a block."""
    usable, keys = faces.usable, faces.keys(images)
    divisions, jobs = [], []
    for scorer in scorers:
        size = most or block_size(scorer.block_size, len(usable))
        divisions.append([usable[part] for part in partition(keys[usable], size, size)])
        for part in divisions[-1]:
            call = scorer.embedding(images, faces.take(part), [cut[part] for cut in cuts])
            subjects = images.subjects[faces.rows[part]].tolist()
            jobs.append(Job(fingerprint(scorer, keys[part]), call, subjects, scorer.parents))
    blocks = iter(run.compute("region-templates", jobs))
    return [
        Templates(scorer, len(keys), parts, [next(blocks) for _ in parts])
        for scorer, parts in zip(scorers, divisions, strict=True)
    ]


def match(run: Run, enrolled: Sequence[Templates], cases: int) -> list[Tiles]:
    jobs = [
        [
            Job(fingerprint(pair), Call(_tile, (templates.scorer, cases, *pair)), parents=pair)
            for pair in combinations_with_replacement(templates.blocks, 2)
        ]
        for templates in enrolled
    ]
    blocks = iter(run.compute("region-pairs", [job for own in jobs for job in own]))
    return [Tiles(one.size, one.parts, [next(blocks) for _ in own]) for one, own in zip(enrolled, jobs, strict=True)]


def _tile(scorer: Scorer, cases: int, first: Block, second: Block) -> Arrays:
    """Faces stand in order of content, and the earlier is always the probe, so no block size changes a distance."""
    rows = first.read()
    columns = rows if first == second else second.read()
    tile = np.full((cases, len(rows["embedded_0"]), len(columns["embedded_0"])), np.nan, np.float32)
    for case, distances in enumerate(tile):
        embedded = rows[f"embedded_{case}"], columns[f"embedded_{case}"]
        if embedded[0].any() and embedded[1].any():
            templates = rows[f"templates_{case}"], columns[f"templates_{case}"]
            distances[np.ix_(*embedded)] = scorer.distances(case, *templates)
        if first == second:
            distances[...] = np.where(np.tri(len(distances), dtype=bool), distances.T, distances)
    return {"distance": tile}
