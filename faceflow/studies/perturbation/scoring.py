"""A worker's part of the match stage: embed a block of probes once, and stream the gallery past them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.engine.store import Block
from faceflow.errors import ImageError
from faceflow.faces.alignment import Face, eye_distance
from faceflow.matching import adaptive, binning
from faceflow.matching.committees import NO_MATE, Rules, Tally, combine, decide, tally
from faceflow.matching.grid import Grid
from faceflow.matching.scanning import NEAREST, Scan, scan
from faceflow.matching.screening import LEAST_ENTRIES, LEAST_FACES, Rounded, Screen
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
    embedded = (_searched if plan.adaptive else _whole_grid)(plan, recognizer, probes)
    states, scorers = [], []
    for (pairs, templates), (start, stop) in zip(embedded, mates, strict=True):
        states.append(state := Progress(pairs))
        if isinstance(templates, ImageError):
            state.failure = str(templates)
            continue
        if plan.every_perturbation:
            state.every = np.full((plan.grid.pairs, gallery.size), np.nan, np.float32)
        scorers.append(scorer := _Scorer(plan, recognizer, templates, state, start, stop, gallery.size))
        scorer.add_mates(gallery.between(start, stop))
    screens = any(scorer.screen for scorer in scorers)
    for pane in gallery.panes(share, shares):
        rounded = Rounded.of(pane.templates) if screens else None
        for scorer in scorers:
            scorer.add_impostors(pane, rounded, counts)
    return Share(states, counts)


def _faces(grid: Grid, recognizer: Recognizer, probes: Shots) -> Iterator[tuple[Face, Array]]:
    for image, points in zip(probes.images(recognizer.crop.colour), probes.points, strict=True):
        between = float(eye_distance(points))
        yield Face(image, points, recognizer.crop, grid.reach(between)), grid.offsets(between)


def _whole_grid(plan: Matching, recognizer: Recognizer, probes: Shots) -> Iterator[tuple[Array, Array | ImageError]]:
    """For each probe, the pairs of the grid that it is tried at, and their templates."""
    pairs = np.arange(plan.grid.pairs)
    return ((pairs, templates) for templates in embed_each(recognizer, _faces(plan.grid, recognizer, probes)))


def _searched(plan: Matching, recognizer: Recognizer, probes: Shots) -> Iterator[tuple[Array, Array | ImageError]]:
    faces, gallery = list(_faces(plan.grid, recognizer, probes)), Enrolled.open(plan.gallery)
    errors: dict[int, ImageError] = {}

    def embed(wanted: dict[int, Array]) -> dict[int, Array]:
        asked = ((faces[probe][0], faces[probe][1][pairs]) for probe, pairs in wanted.items())
        made = dict(zip(wanted, embed_each(recognizer, asked), strict=True))
        errors.update({probe: error for probe, error in made.items() if isinstance(error, ImageError)})
        return {probe: templates for probe, templates in made.items() if not isinstance(templates, ImageError)}

    def templates() -> Iterator[Array]:
        return (pane.templates for pane in gallery.panes())

    tried = adaptive.search(plan.grid, eye_distance(probes.points).tolist(), embed, recognizer.distances, templates)
    return ((np.zeros(0, int), errors[probe]) if probe in errors else tried[probe] for probe in range(len(probes)))


class _Scorer:
    """Tallies one probe against pane after pane."""

    def __init__(
        self,
        plan: Matching,
        recognizer: Recognizer,
        templates: Array,
        state: Progress,
        start: int,
        stop: int,
        size: int,
    ) -> None:
        self._rules, self._recognizer, self._templates, self._state = plan.rules, recognizer, templates, state
        self._start, self._stop = start, stop
        self._weights = plan.grid.weights()[state.pairs]
        self._centre = int(np.flatnonzero(state.pairs == plan.grid.centre)[0])
        self._mate = NO_MATE
        self.screen = None
        keeps_all = plan.rules.keeps_matrix or plan.every_perturbation
        if recognizer.scores_by_dot and not keeps_all and size > LEAST_ENTRIES and len(templates) > LEAST_FACES:
            self.screen = Screen(templates, self._weights, self._centre, self._rules)

    def add_mates(self, pane: Pane | None) -> None:
        if pane is not None:
            self._state.mates = tally(self._scan(pane), pane.entries, pane.subjects, self._rules, NO_MATE, keep=True)
            self._mate = self._state.mates.best()

    def add_impostors(self, pane: Pane, rounded: Rounded | None, counts: Array | None) -> None:
        state, others = self._state, (pane.entries < self._start) | (pane.entries >= self._stop)
        if not others.any():
            return
        if not others.all():
            pane, rounded = pane.select(others), rounded and rounded.select(others)
        if self.screen and rounded:
            so_far = combine(state.impostors, state.mates, self._rules)
            scanned, counted = self.screen.scan(pane.templates, rounded, pane.subjects, so_far, self._mate[NEAREST])
        else:
            scanned = self._scan(pane)
            counted = scanned.standings
        if counts is not None:
            binning.count_into(counts, counted)
        part = tally(scanned, pane.entries, pane.subjects, self._rules, self._mate)
        state.impostors = combine(state.impostors, part, self._rules)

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
        centre = int(np.argmax(state.pairs == plan.grid.centre)) if len(state.pairs) else 0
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
