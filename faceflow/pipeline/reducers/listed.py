"""The distances of listed pairs alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.matching.scanning import DISTANCE_COMMITTEES, scan
from faceflow.pipeline.embedding import compare
from faceflow.pipeline.panes import Pane
from faceflow.pipeline.streaming import Meeting, Reducer, Search


@dataclass(frozen=True)
class Listed(Reducer[Array]):
    """`distance` as (pair, distance committee). Its aims are (pair, 2): a place among the probes, and a position."""

    def panes(self, meeting: Meeting, share: int, shares: int) -> Iterator[Pane]:
        return meeting.gallery.holding(meeting.aims[:, 1])

    def reduce(self, meeting: Meeting, panes: Iterator[Pane]) -> Array:
        (owners, positions), weights, centre = meeting.aims.T, meeting.disturbance.weights(), meeting.disturbance.centre
        distance = np.full((len(owners), len(DISTANCE_COMMITTEES)), np.nan, np.float32)
        for pane in panes:
            here = np.flatnonzero(np.isin(positions, pane.entries))
            for owner in np.unique(owners[here]).tolist():
                if not (probe := meeting.probes[owner]).failure:
                    own = here[owners[here] == owner]
                    partners = pane.templates[np.searchsorted(pane.entries, positions[own])]
                    distances = compare(meeting.recognizer, probe.templates, partners)
                    distance[own] = scan(distances, weights, centre, 1).standings.T
        return distance

    def finish(self, parts: list[Array], search: Search, points: Array) -> Arrays:
        return {"distance": parts[0]}


@dataclass(frozen=True)
class Tile(Listed):
    """`distance` as (probe, entry), for the enrolled entries of the one block that has the position it aims at."""

    def reduce(self, meeting: Meeting, panes: Iterator[Pane]) -> Array:
        (pane,) = panes
        return compare(meeting.recognizer, np.concatenate([one.templates for one in meeting.probes]), pane.templates)
