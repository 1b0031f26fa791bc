"""Plan the match stage: a job for each block of probes, recognizer and source of eyes."""

from dataclasses import asdict, dataclass

import numpy as np

from faceflow.arrays import Array
from faceflow.engine.blocks import partition
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job
from faceflow.engine.store import Block
from faceflow.errors import InputError
from faceflow.experiment.perturbation import DENSITIES, Perturbation
from faceflow.experiment.settings import Choice, Experiment
from faceflow.matching import adaptive
from faceflow.matching.committees import Rules
from faceflow.matching.grid import PAPER_POINTS, PAPER_WINDOW, Grid, steps
from faceflow.recognizers.base import Recognizer
from faceflow.studies.enrolment import PANE, Gallery
from faceflow.studies.perturbation.scoring import Matching, finish, match, match_share
from faceflow.studies.split import Condition, Split

TEMPLATE_BYTES = 2**27  # of a block's probes, which a task holds while the gallery streams past
_LEAST_SHARE = 8 * PANE


@dataclass(frozen=True)
class Search:
    """How one recognizer's probes are perturbed."""

    grid: Grid
    adaptive: bool
    committees: tuple[str, ...]
    k: int

    @classmethod
    def of(cls, settings: Perturbation, committees: tuple[str, ...], recognizer: Recognizer) -> "Search":
        if recognizer.points not in DENSITIES:
            raise InputError(f"{type(recognizer).__name__}.points must be one of {DENSITIES}, not {recognizer.points}.")
        searches = settings.search == "adaptive"
        points = settings.points or (PAPER_POINTS if searches else recognizer.points)
        # A recognizer's own sparse grid keeps the paper's spacing: far corners alone do more harm than good.
        share = 1 if settings.points or searches else min(max(steps(points), 1) / steps(PAPER_POINTS), 1)
        points = 1 if committees == ("single",) else points
        grid = Grid(points, settings.window or share * PAPER_WINDOW, settings.window_pixels)
        return cls(grid, searches and points > 1, committees, settings.k)

    @classmethod
    def chosen(cls, experiment: Experiment, choice: Choice, recognizer: Recognizer) -> "Search":
        return cls.of(experiment.perturbation_of(choice), experiment.committees_of(choice), recognizer)

    @property
    def faces(self) -> int:
        return min(self.grid.pairs, adaptive.MOST_FACES) if self.adaptive else self.grid.pairs

    def block_sizes(self, template_bytes: int, asked: int | None) -> tuple[int, int]:
        """The least and the most probes that a block may hold before it is split."""
        most = int(np.clip(TEMPLATE_BYTES // (self.faces * max(template_bytes, 1)), 1, 32 if self.adaptive else 128))
        return (asked, asked) if asked else (min(16 if self.adaptive else 8, most), most)


@dataclass(frozen=True)
class Matched:
    """One recognizer with one source of eyes."""

    recognizer: str
    condition: Condition
    gallery: Gallery
    plan: Matching
    probes: list[Array]  # each block's places among the probes
    blocks: list[Block]


def match_all(split: Split, searches: dict[str, Search]) -> list[Matched]:
    """All jobs go to the pool together, so that no worker waits at the end of a row."""
    storage, images = split.experiment.storage, split.images
    keeps_matrix = storage.keeps_matrix(len(split.probes), len(split.gallery))
    rows, jobs = [], []
    for label, search in searches.items():
        for condition in split.conditions:
            gallery, usable = split.galleries[label, condition.label], condition.probes.usable
            rules = Rules(search.k, storage.candidates, keeps_matrix)
            details = (search.grid, search.adaptive, search.committees, rules, storage.every_perturbation)
            plan = Matching(split.models[label], gallery.index, *details)
            method = fingerprint(plan.model, gallery.index, asdict(search), asdict(rules), plan.every_perturbation)
            keys = images.keys(split.probes[usable], condition.probes.points[usable])
            parts = partition(keys, *search.block_sizes(gallery.template_bytes, storage.probe_block))
            rows.append((label, condition, gallery, plan, [usable[part] for part in parts]))
            jobs += [(fingerprint(method, keys[part]), plan, condition, gallery, usable[part]) for part in parts]

    def job(key: str, plan: Matching, condition: Condition, gallery: Gallery, places: Array) -> Job:
        own = split.probes[places]
        shots, mates = images.shots(own, condition.probes.points[places]), gallery.mates(images.subjects[own])
        call = Call(match, (plan, shots, mates))
        if not plan.adaptive and (shares := _shares(split, len(jobs), len(gallery.order))) > 1:
            call = Call(
                finish, (plan, shots), [Call(match_share, (plan, shots, mates, n, shares)) for n in range(shares)]
            )
        return Job(key, call, images.subjects[own].tolist(), [gallery.index, *plan.model.blocks])

    blocks = iter(split.run.compute("match", [job(*planned) for planned in jobs]))
    return [Matched(*row, [next(blocks) for _ in row[-1]]) for row in rows]


def _shares(split: Split, blocks: int, entries: int) -> int:
    """Where the probes are too few to fill the pool, a large gallery is split across tasks too."""
    if entries < 2 * _LEAST_SHARE:
        return 1
    return min(entries // _LEAST_SHARE, -(-2 * split.run.pool.threads() // blocks))
