"""The study again, on other subjects or with other grids: repeated splits, and accuracy against cost."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from faceflow.datasets.manifest import Manifest
from faceflow.datasets.roles import Roles
from faceflow.engine.run import Run
from faceflow.errors import InputError
from faceflow.experiment.settings import ADAPTIVE_COMMITTEES, Experiment
from faceflow.matching.adaptive import AdaptiveGrid
from faceflow.matching.grid import PAPER_POINTS, PAPER_WINDOW, Grid
from faceflow.pipeline.bench import Bench, check_leaks, prepare
from faceflow.pipeline.cost import Cost
from faceflow.pipeline.eyes import MARKED, EyeSources
from faceflow.pipeline.images import Images
from faceflow.pipeline.inputs import Inputs, usual_roles
from faceflow.results.gathering import gather
from faceflow.results.searches import Searches
from faceflow.studies.held_out import recast, untested
from faceflow.studies.searches import Grids, Perturbing, identification_cost, identify
from faceflow.studies.statistics import across_splits

# Points an eye, and the window as a share of the paper's.
_CANDIDATES = ((1, 1), (5, 0.25), (5, 0.5), (13, 0.5), (13, 1), (25, 0.75), (25, 1), (41, 0.5), (41, 1), (41, 1.5))
_TOLERANCE = 0.01  # of rank 1: the cheapest setting within this of the best is recommended


@dataclass(frozen=True)
class Variations:
    inputs: Inputs
    grids: Grids
    splits: list[Inputs]
    held_out: Inputs | None  # the untested subjects, split again, so that no test subject has a say in a trade-off

    @staticmethod
    def cast(experiment: Experiment, manifest: Manifest, trains: bool) -> Roles:
        """A trade-off needs subjects that are not tested, also where nothing trains."""
        unassigned = not manifest.table["role"].astype(bool).any()
        return usual_roles(experiment, manifest, trains or (experiment.perturbation.tradeoff and unassigned))

    @classmethod
    def of(cls, inputs: Inputs, grids: Grids) -> "Variations":
        """About half of the subjects are tested in each split, also where nothing trains: else all would be alike."""
        experiment, subjects = inputs.experiment, inputs.manifest.table["subject"]
        seeds = range(1, experiment.statistics.splits + 1)
        splits = [recast(inputs, np.ones(len(subjects), bool), seed, trains=True) for seed in seeds]
        if not experiment.perturbation.tradeoff:
            return cls(inputs, grids, splits, None)
        try:
            return cls(inputs, grids, splits, _with_one_source(recast(inputs, untested(inputs), 1, inputs.trains)))
        except InputError as error:
            raise InputError(
                "[perturbation] tradeoff chooses a setting on subjects that are not tested, and there are too few. "
                "Give the role train to some more subjects with two or more images each."
            ) from error

    def costs(self) -> Iterator[Cost]:
        """The client keeps only their rates."""
        runs = [(split, self.grids) for split in self.splits]
        for inputs in (self.held_out, _with_one_source(self.inputs)) if self.held_out else ():
            runs += [(inputs, {label: other}) for label, own in self.grids.items() for other in _candidates(own)]
        return (replace(identification_cost(*run), client_bytes=0) for run in runs)

    def check_leaks(self, images: Images) -> None:
        for other in filter(None, [*self.splits, self.held_out]):
            try:
                check_leaks(other, images)
            except InputError as error:
                setting = "[perturbation] tradeoff" if other is self.held_out else "[statistics] splits"
                raise InputError(f"{setting} gives the images new roles, and then: {error}") from error

    def repeat_splits(self, run: Run, sources: EyeSources) -> Any:
        return across_splits([_measure(run, prepare(run, split, sources), self.grids) for split in self.splits])

    def trade_off(self, run: Run, sources: EyeSources) -> dict[str, Any]:
        """For each recognizer, `nearest` over several grids.

        Each of its `settings` has its cost and rates on the test, and with `held_out_` on the untested subjects.
        `recommended` is the place of the one that those subjects choose.
        """
        assert self.held_out
        benches = [prepare(run, inputs, sources) for inputs in (self.held_out, _with_one_source(self.inputs))]
        found = []
        for label, own in self.grids.items():
            lanes = [replace(one, lanes=[lane for lane in one.lanes if lane.recognizer == label]) for one in benches]
            settings = [
                _setting(other, *(_measure(run, bench, {label: other})[-1] for bench in lanes))
                for other in _candidates(own)
            ]
            best = max(setting["held_out_rank1"] for setting in settings)
            good = [index for index, setting in enumerate(settings) if setting["held_out_rank1"] >= best - _TOLERANCE]
            costs = [(setting["held_out_faces_per_probe"], -setting["held_out_rank1"]) for setting in settings]
            about: dict[str, Any] = {"recognizer": label, "eyes": self.held_out.conditions[0].label}
            about |= {"held_out_probes": len(self.held_out.roles.probes)}
            found.append(about | {"recommended": min(good, key=costs.__getitem__), "settings": settings})
        return {"recognizers": found}


def _with_one_source(inputs: Inputs) -> Inputs:
    """The first eyes that are not marks."""
    return replace(inputs, conditions=(min(inputs.conditions, key=lambda one: one.probe_source == MARKED),))


def _candidates(own: Perturbing[Grid]) -> list[Perturbing[Grid]]:
    """The settings that a trade-off compares: none denser than the recognizer's own, and adaptive search."""
    grids = [Grid(points, share * PAPER_WINDOW) for points, share in _CANDIDATES if points <= own.disturbance.points]
    return [Perturbing(grid, ADAPTIVE_COMMITTEES, own.k) for grid in (*grids, AdaptiveGrid(PAPER_POINTS))]


def _setting(candidate: Perturbing[Grid], trial: dict[str, Any], test: dict[str, Any]) -> dict[str, Any]:
    grid = candidate.disturbance
    name = "adaptive" if candidate.adaptive else f"{grid.points} points, window {grid.window:.3f}"
    return {
        "label": "single" if grid.points == 1 else name,
        "points": grid.points,
        "window": grid.window,
        "search": "adaptive" if candidate.adaptive else "exhaustive",
        "faces_per_probe": test["faces"] / max(test["probes"] - test["failed"], 1),
        "held_out_faces_per_probe": trial["faces"] / max(trial["probes"] - trial["failed"], 1),
        "held_out_rank1": trial["rank1"] or 0.0,
        "rank1": test["rank1"],
        "eer": test["eer"],
    }


def _measure(run: Run, bench: Bench, grids: Grids) -> list[dict[str, Any]]:
    """The result rows. Their intervals are not used."""
    quick = bench.inputs.experiment.statistics.model_copy(update={"resamples": 100})
    results = Searches(gather(bench, identify(run, bench, grids)), quick)
    return [dict(results.measure(row).summary()) for row in results.rows]
