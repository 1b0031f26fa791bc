"""The mate's rank for each variant of each probe."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.pipeline.embedding import compare
from faceflow.pipeline.panes import Pane
from faceflow.pipeline.streaming import Meeting, Reducer, Search


@dataclass(frozen=True)
class Ranks(Reducer[tuple[Array, Array]]):
    """`rank` and `mate_distance` as (probe, variant). Ranks are by subject, with ties against the probe; 0 is none."""

    def reduce(self, meeting: Meeting, panes: Iterator[Pane]) -> tuple[Array, Array]:
        """How many other subjects are at least as close as the mate, and the mate's distance."""
        recognizer, shape = meeting.recognizer, (len(meeting.probes), meeting.disturbance.size)
        closer, mate = np.zeros(shape, np.int32), np.full(shape, np.nan, np.float32)
        searching = []
        for at, (probe, aim) in enumerate(zip(meeting.probes, meeting.aims, strict=True)):
            if not probe.failure and (own := meeting.gallery.between(*aim)) is not None:
                mate[at, probe.variants] = np.fmin.reduce(compare(recognizer, probe.templates, own.templates), axis=1)
                searching.append((at, probe, own.subjects[0]))
        for pane in panes if searching else ():
            firsts = np.flatnonzero(np.diff(pane.subjects, prepend=-1))
            for at, probe, subject in searching:
                ahead = compare(recognizer, probe.templates, pane.templates) <= mate[at, probe.variants, None]
                ahead[:, pane.subjects == subject] = False
                if len(firsts) < len(pane.subjects):
                    ahead = np.logical_or.reduceat(ahead, firsts, axis=1)
                closer[at, probe.variants] += np.count_nonzero(ahead, axis=1)
        return closer, mate

    def finish(self, parts: list[tuple[Array, Array]], search: Search, points: Array) -> Arrays:
        closer, mate = np.sum([counts for counts, _ in parts], axis=0, dtype=np.int32), parts[0][1]
        return {"rank": np.where(np.isnan(mate), 0, 1 + closer), "mate_distance": mate}
