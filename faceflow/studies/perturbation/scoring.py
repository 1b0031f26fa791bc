"""A worker's part of the match stage: embed a block of probes once, and stream the gallery past them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.engine.store import Block
from faceflow.errors import ImageError
from faceflow.faces.alignment import Face, eye_distance
from faceflow.matching import binning
from faceflow.matching.committees import Rules, Tally, combine, decide, tally
from faceflow.matching.grid import Grid
from faceflow.matching.scanning import Scan, scan
from faceflow.recognizers.base import Recognizer
from faceflow.studies.embedding import embed_each
from faceflow.studies.enrolment import Enrolled, Pane
from faceflow.studies.models import Model
from faceflow.studies.shots import Shots, as_reasons


@dataclass(frozen=True)
class Matching:
    """All that shapes a probe's results, besides the probe."""

    model: Model
    gallery: Block
    grid: Grid
    adaptive: bool
    committees: tuple[str, ...]
    rules: Rules
    every_perturbation: bool


@dataclass
class Progress:
    """One probe, part of the way through the gallery."""

    pairs: Array  # of the grid: those that were embedded
    failure: str = ""
    mates: Tally | None = None
    impostors: Tally | None = None
    every: Array | None = None  # (pair, position), where asked for


@dataclass
class Share:
    """A block of probes against a share of the gallery."""

    probes: list[Progress]
    impostor_counts: Array | None


def match(plan: Matching, probes: Shots, mates: Array) -> Arrays:
    """`mates` (probe, 2) holds the range of gallery positions of each probe's subject."""
    return finish([match_share(plan, probes, mates, 0, 1)], plan, probes)


def match_share(plan: Matching, probes: Shots, mates: Array, share: int, shares: int) -> Share:
    recognizer, gallery = plan.model.open(), Enrolled.open(plan.gallery)
    counts = None if plan.rules.keeps_matrix else np.zeros((3, binning.BINS), np.int64)
    states, scorers = [], []
    for (pairs, templates), (start, stop) in zip(_embedded(plan, recognizer, probes), mates, strict=True):
        states.append(state := Progress(pairs))
        if isinstance(templates, ImageError):
            state.failure = str(templates)
            continue
        if plan.every_perturbation:
            state.every = np.full((plan.grid.pairs, gallery.size), np.nan, np.float32)
        scorers.append(scorer := _Scorer(plan, recognizer, templates, state, start, stop))
        scorer.add_mates(gallery.between(start, stop))
    for pane in gallery.panes(share, shares):
        for scorer in scorers:
            scorer.add_impostors(pane, counts)
    return Share(states, counts)


def _embedded(plan: Matching, recognizer: Recognizer, probes: Shots) -> Iterator[tuple[Array, Array | ImageError]]:
    """For each probe, the pairs of the grid that it is tried at, and their templates."""
    grid = plan.grid

    def faces() -> Iterator[tuple[Face, Array]]:
        for image, points in zip(probes.images(recognizer.crop.colour), probes.points, strict=True):
            between = float(eye_distance(points))
            yield Face(image, points, recognizer.crop, grid.reach(between)), grid.offsets(between)

    pairs = np.arange(grid.pairs)
    return ((pairs, templates) for templates in embed_each(recognizer, faces()))


class _Scorer:
    def __init__(
        self, plan: Matching, recognizer: Recognizer, templates: Array, state: Progress, start: int, stop: int
    ) -> None:
        self._rules, self._recognizer, self._templates, self._state = plan.rules, recognizer, templates, state
        self._start, self._stop = start, stop
        self._weights = plan.grid.weights()[state.pairs]
        self._centre = int(np.flatnonzero(state.pairs == plan.grid.centre)[0])
        self._mate: Array | None = None

    def add_mates(self, pane: Pane | None) -> None:
        if pane is not None:
            self._state.mates = tally(self._scan(pane), pane.entries, pane.subjects, self._rules, None, keep=True)
            self._mate = self._state.mates.best()

    def add_impostors(self, pane: Pane, counts: Array | None) -> None:
        others = (pane.entries < self._start) | (pane.entries >= self._stop)
        if not others.any():
            return
        pane = pane if others.all() else pane.select(others)
        scanned = self._scan(pane)
        if counts is not None:
            binning.count_into(counts, scanned.standings)
        part = tally(scanned, pane.entries, pane.subjects, self._rules, self._mate)
        self._state.impostors = combine(self._state.impostors, part, self._rules)

    def _scan(self, pane: Pane) -> Scan:
        distances = self._recognizer.distances(self._templates, pane.templates)
        if self._state.every is not None:
            self._state.every[np.ix_(self._state.pairs, pane.entries)] = distances
        return scan(distances, self._weights, self._centre, self._rules.k)


def finish(shares: list[Share], plan: Matching, probes: Shots) -> Arrays:
    """Combine the shares and let each committee decide. Entries are given by their position."""
    size, rules = Enrolled.open(plan.gallery).size, plan.rules
    shape = (len(probes), len(plan.committees))
    grid = np.array([points[:2] + plan.grid.offsets(float(eye_distance(points))) for points in probes.points])
    out: Arrays = {
        "grid": grid.astype(np.float32),
        "faces": np.zeros(len(probes), np.int32),
        "rank": np.zeros(shape, np.int32),
        "mate_entry": np.full(shape, -1, np.int32),
        "extremity": np.full(shape, np.nan, np.float32),
        "winning_points": np.full((*shape, 2, 2), np.nan),
        "candidate_entry": np.full((*shape, min(rules.candidates, size)), -1, np.int32),
        "candidate_distance": np.full((*shape, min(rules.candidates, size)), np.nan, np.float32),
    }
    if rules.keeps_matrix:
        out["distance"] = np.full((*shape, size), np.nan, np.float32)
    if plan.every_perturbation:
        out["every"] = np.full((len(probes), plan.grid.pairs, size), np.nan, np.float32)
    failures, genuine_pairs, genuine = [], [np.zeros((0, 2), int)], [np.zeros((3, 0), np.float32)]
    for probe, parts in enumerate(zip(*(share.probes for share in shares), strict=True)):
        state, impostors = parts[0], None
        for part in parts:
            impostors = combine(impostors, part.impostors, rules)
            if part.every is not None:
                out["every"][probe] = np.fmin(out["every"][probe], part.every)
        centre = int(np.argmax(state.pairs == plan.grid.centre))
        verdicts = decide(impostors, state.mates, rules, centre, size)
        failures.append(state.failure or ("the recognizer gave no score" if not verdicts and state.mates else ""))
        out["faces"][probe] = 0 if state.failure else len(state.pairs)
        for committee, name in enumerate(plan.committees if verdicts else ()):
            verdict, at = verdicts[name], (probe, committee)
            out["rank"][at], out["mate_entry"][at] = verdict.rank, verdict.mate_entry
            out["extremity"][at], out["winning_points"][at] = verdict.extremity, grid[probe, state.pairs[verdict.pair]]
            out["candidate_entry"][at][: len(verdict.entries)] = verdict.entries
            out["candidate_distance"][at][: len(verdict.entries)] = verdict.distances
            if verdict.row is not None:
                out["distance"][at] = verdict.row
        for hits, standings in state.mates.kept if state.mates else ():
            genuine_pairs.append(np.stack([np.full(len(hits), probe), hits["entry"]], 1))
            genuine.append(standings)
    out["failures"] = as_reasons(failures)
    out["genuine_pairs"], out["genuine"] = np.concatenate(genuine_pairs), np.concatenate(genuine, axis=1)
    if not rules.keeps_matrix:
        counts = np.sum([share.impostor_counts for share in shares], axis=0)  # type: ignore[arg-type]
        out["bins"] = np.flatnonzero(counts.any(0)).astype(np.int32)
        out["impostor_counts"] = counts[:, out["bins"]]
    return out
