"""Stream a gallery past a block of embedded probes, tallying each probe's committees on the way."""

from dataclasses import dataclass, field

import numpy as np

from faceflow.arrays import Array
from faceflow.matching.binning import Histogram
from faceflow.matching.committees import NO_MATE, Rules, Tally, combine, tally
from faceflow.matching.grid import Grid
from faceflow.matching.scanning import DISTANCE_COMMITTEES, NEAREST, Scan, scan
from faceflow.matching.screening import LEAST_ENTRIES, LEAST_FACES, Rounded, Screen
from faceflow.recognizers.base import Recognizer
from faceflow.studies.embedding import compare
from faceflow.studies.enrolment import Enrolled, Pane


@dataclass
class Standing:
    """One probe, part of the way through the gallery."""

    pairs: Array  # of the grid: those that were embedded
    centre: int = 0  # the unperturbed one's place among them
    failure: str = ""
    mates: Tally | None = None
    impostors: Tally | None = None
    every: Array | None = None  # (pair, position) distances, where they are kept
    scored_impostors: Array = field(default_factory=lambda: np.zeros(3, int))  # by distance committee


@dataclass
class Share:
    """A block of probes against a share of the gallery."""

    probes: list[Standing]
    bins: dict[str, tuple[Array, Array, Array]]  # of each committee's impostors, where no matrix is kept


@dataclass
class _Probe:
    standing: Standing
    templates: Array
    weights: Array
    mates: tuple[int, int]  # their range of positions
    screen: Screen | None = None


class Tallying:
    def __init__(
        self,
        recognizer: Recognizer,
        gallery: Enrolled,
        grid: Grid,
        rules: Rules,
        every_perturbation: bool,
        committees: tuple[str, ...] = DISTANCE_COMMITTEES,
    ) -> None:
        self._recognizer, self._gallery, self._grid, self._rules = recognizer, gallery, grid, rules
        self._keeps_every = every_perturbation
        keeps_all = rules.keeps_matrix or every_perturbation
        self._may_screen = recognizer.scores_by_dot and not keeps_all and gallery.size > LEAST_ENTRIES
        binned = [] if rules.keeps_matrix else [name for name in DISTANCE_COMMITTEES if name in committees]
        self._histograms = {name: Histogram() for name in binned}
        self._standings: list[Standing] = []
        self._probes: list[_Probe] = []

    def add_failure(self, reason: str) -> None:
        self._standings.append(Standing(np.zeros(0, int), failure=reason))

    def add_probe(self, pairs: Array, templates: Array, start: int, stop: int) -> None:
        """Score its mates, which have the positions from `start` up to `stop`."""
        standing = Standing(pairs, centre=int(np.argmax(pairs == self._grid.centre)))
        probe = _Probe(standing, templates, self._grid.weights()[pairs], (start, stop))
        self._standings.append(standing)
        self._probes.append(probe)
        if self._keeps_every:
            standing.every = np.full((self._grid.pairs, self._gallery.size), np.nan, np.float32)
        if self._may_screen and len(templates) > LEAST_FACES:
            probe.screen = Screen(templates, probe.weights, standing.centre, self._rules)
        if (pane := self._gallery.between(start, stop)) is not None:
            standing.mates = tally(
                self._scan(probe, pane), pane.entries, pane.subjects, self._rules, NO_MATE, keep=True
            )

    def stream(self, share: int, shares: int) -> Share:
        screens = any(probe.screen for probe in self._probes)
        for pane in self._gallery.panes(share, shares):
            rounded = Rounded.of(pane.templates) if screens else None
            for probe in self._probes:
                self._add_impostors(probe, pane, rounded)
        return Share(self._standings, {name: histogram.bins() for name, histogram in self._histograms.items()})

    def _add_impostors(self, probe: _Probe, pane: Pane, rounded: Rounded | None) -> None:
        standing, others = probe.standing, (pane.entries < probe.mates[0]) | (pane.entries >= probe.mates[1])
        if not others.any():
            return
        if not others.all():
            pane, rounded = pane.select(others), rounded and rounded.select(others)
        mate = standing.mates.best() if standing.mates else NO_MATE
        if probe.screen and rounded:
            so_far = combine(standing.impostors, standing.mates, self._rules)
            scanned, counted = probe.screen.scan(pane.templates, rounded, pane.subjects, so_far, mate[NEAREST])
        else:
            scanned = self._scan(probe, pane)
            counted = scanned.standings
        standing.scored_impostors += [len(row) - np.count_nonzero(np.isnan(row)) for row in counted]
        for name, histogram in self._histograms.items():
            histogram.add(counted[DISTANCE_COMMITTEES.index(name)])
        part = tally(scanned, pane.entries, pane.subjects, self._rules, mate)
        standing.impostors = combine(standing.impostors, part, self._rules)

    def _scan(self, probe: _Probe, pane: Pane) -> Scan:
        distances = compare(self._recognizer, probe.templates, pane.templates)
        if probe.standing.every is not None:
            probe.standing.every[np.ix_(probe.standing.pairs, pane.entries)] = distances
        return scan(distances, probe.weights, probe.standing.centre, self._rules.k)
