"""Repeat a bench's clean searches under any captures, and gather them as result rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array
from faceflow.engine.run import Run
from faceflow.experiment.axes import CLEAN, DEGRADED
from faceflow.faces.captures import Capture
from faceflow.pipeline.bench import Bench
from faceflow.pipeline.degrading import CleanSearch, FoundInMemory, search_degraded
from faceflow.pipeline.located import Located
from faceflow.pipeline.reducers.committees import Verdicts
from faceflow.pipeline.relocating import Degraded, relocate
from faceflow.pipeline.searching import Found
from faceflow.results.cutting import Shooting
from faceflow.results.gathering import gather, gather_listed
from faceflow.results.kinds import layout_of
from faceflow.results.result_set import ResultSet
from faceflow.studies.searches import Grids

_OF_CLEAN_PICTURES = ("winning_points", "extremity", "probe_points", "gallery_points", "marked_points")


class Exposure(NamedTuple):
    """One lane's probes under one capture."""

    lane: int
    condition: str
    located: str
    capture: Capture
    scored: Array | None = None  # (probes,) bool, where not all are


class Exposed(NamedTuple):
    lane: int
    condition: str
    located: str
    probes: Located
    found: Found
    capture: Capture | None = None


@dataclass
class Rig:
    run: Run
    bench: Bench
    grids: Grids
    found: list[Found]  # for each lane, of its clean probes
    faces: int = 0  # embedded under captures so far

    @property
    def clean(self) -> list[Exposed]:
        lanes = enumerate(zip(self.bench.lanes, self.found, strict=True))
        return [Exposed(at, CLEAN, CLEAN, lane.probes, found) for at, (lane, found) in lanes]

    @cached_property
    def _searches(self) -> list[CleanSearch]:
        return [CleanSearch(found, self.bench.inputs.experiment.storage.probe_block) for found in self.found]

    def expose(self, wanted: Sequence[Exposure]) -> list[Exposed]:
        run, lanes = self.run, self.bench.lanes
        degraded = [Degraded(one.capture, _only(lanes[one.lane].probes, one.scored)) for one in wanted]
        for source, probes in {lane.condition.probe_source: lane.probes for lane in lanes}.items():
            own = (at for at, one in enumerate(wanted) if lanes[one.lane].condition.probe_source == source)
            if again := [at for at in own if wanted[at].located == DEGRADED]:
                locator = self.bench.sources.locator(source)
                assert locator
                located = run.stage("relocate", relocate, run, locator, probes, [degraded[at] for at in again])
                for at, one in zip(again, located, strict=True):
                    degraded[at] = one
        searches = [
            (clean, [own for own, one in zip(degraded, wanted, strict=True) if one.lane == lane])
            for lane, clean in enumerate(self._searches)
        ]
        found = run.stage("degrade", search_degraded, run, searches)
        self.faces += sum(int(block["faces"].sum()) for own in found for one in own for block in one.arrays)
        by_lane = [*map(iter, found)]
        return [
            Exposed(*one[:3], own.probes, next(by_lane[one.lane]), one.capture)
            for one, own in zip(wanted, degraded, strict=True)
        ]

    def _by_recognizer(self, exposed: Sequence[Exposed]) -> list[Exposed]:
        return sorted(exposed, key=lambda one: one.lane // len(self.bench.inputs.conditions))

    def shootings(self, exposed: Sequence[Exposed]) -> list[Shooting]:
        """In the order of their `results`."""
        return [
            Shooting(one.lane, one.capture, one.probes.points if one.located == DEGRADED else None, _winning(one.found))
            for one in self._by_recognizer(exposed)
        ]

    def results(self, exposed: Sequence[Exposed], by_condition: bool = True) -> ResultSet:
        """Each recognizer among them must have the same eyes, conditions and located pictures, in the same order."""
        bench, experiment = self.bench, self.bench.inputs.experiment
        exposed = self._by_recognizer(exposed)
        lanes = [bench.lanes[one.lane]._replace(probes=one.probes) for one in exposed]
        committees = {lane.recognizer: self.grids[lane.recognizer].committees for lane in lanes}
        places = exposed[: len(exposed) // len(committees)]
        sources = [lane.condition.label for lane in lanes[: len(places)]]
        conditions = tuple(
            replace(
                lane.condition, label=source if one.condition == CLEAN else f"{source}/{one.condition}/{one.located}"
            )
            for lane, source, one in zip(lanes, sources, places, strict=False)
        )
        wide = replace(bench, inputs=replace(bench.inputs, conditions=conditions), lanes=lanes)
        found = [one.found for one in exposed]
        dataset = gather_listed(wide, found, committees) if experiment.pairs else gather(wide, found)
        if by_condition:
            names = {"eye_source": sources, "condition": [one.condition for one in places]}
            names["located"] = [one.located for one in places]
            dataset = dataset.assign_coords({name: ("eyes", np.array(own, object)) for name, own in names.items()})
            cosines = np.array([*map(_cosines, found)]).reshape(len(committees), len(places), -1)
            dataset = dataset.assign(cosine=(("recognizer", "eyes", "probe"), cosines))
            dataset = dataset.drop_vars(_OF_CLEAN_PICTURES, errors="ignore")
        return layout_of(experiment.kind, bool(experiment.pairs))(dataset, experiment.statistics, experiment.seed)


def _only(probes: Located, scored: Array | None) -> Located:
    return probes if scored is None else probes.failing(~scored, b"not scored")


def _winning(found: Found) -> dict[str, Array]:
    """The eye pair behind each probe's best match, for the committees that choose one."""
    reducer = found.request.reducer
    if not isinstance(reducer, Verdicts) or found.request.disturbance.size == 1:
        return {}
    points = np.full((len(found.request.probes), len(reducer.names), 2, 2), np.nan)
    for places, block in found.read(skip=["grid", "templates", "distance"]):
        points[places] = block["winning_points"]
    return {name: points[:, at] for at, name in enumerate(reducer.names) if name != "single"}


def _cosines(found: Found) -> Array:
    cosines = np.full(len(found.request.probes), np.nan, np.float32)
    for places, block in found.read() if isinstance(found, FoundInMemory) else ():
        cosines[places] = block["cosine"]
    return cosines
