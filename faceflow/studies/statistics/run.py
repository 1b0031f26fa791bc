"""A run's results.zarr as the statistics read it: numbered subjects, and one result row at a time."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from faceflow.arrays import Array
from faceflow.experiment.statistics import Statistics
from faceflow.metrics.bootstrap import Bootstrap
from faceflow.metrics.comparisons import Comparisons
from faceflow.metrics.verification import Bins
from faceflow.studies.statistics.schema import RowKey

if TYPE_CHECKING:
    import xarray as xr

FACTORS = ("recognizer", "eyes", "committee")
RANKING_COMMITTEES = ("vote", "knn")
"""These give ranks and no distances."""


def number(value: float | Array | None) -> float | None:
    """For JSON, which has neither NaN nor infinity."""
    return float(value) if value is not None and math.isfinite(value) else None


class Run:
    def __init__(self, dataset: xr.Dataset, settings: Statistics, seed: int = 0) -> None:
        self.dataset, self.settings = dataset, settings
        self._loaded: dict[str, Array] = {}
        # Probe subjects come first, so that two runs on the same probes resample them alike.
        names = self["probe_subject"].tolist()
        numbers = {name: place for place, name in enumerate(sorted(set(names)))}
        self.probe_subject = np.array([numbers[name] for name in names], np.intp)
        self.has_matrix = "distance" in dataset
        others = self["gallery_subject"].tolist() if self.has_matrix else []
        for name in sorted(set(others) - numbers.keys()):
            numbers[name] = len(numbers)
        self.gallery_subject = np.array([numbers[name] for name in others], np.intp)
        self.bootstrap = Bootstrap(
            len(numbers), resamples=settings.resamples, confidence=settings.confidence, seed=seed
        )
        # A score file may be a list of pairs to verify, in which no probe was searched for.
        self.has_searches = bool(dataset.attrs.get("searches", True))
        self.mated = self["mated"].astype(bool) & self.has_searches

    def __getitem__(self, name: str) -> Array:
        """A whole variable, read once."""
        if name not in self._loaded:
            self._loaded[name] = self.dataset.variables[name].values
        return self._loaded[name]

    def rows(self) -> list[Row]:
        return [Row(self, (int(r), int(e), int(c))) for r, e, c in np.argwhere(self["ran"])]

    @cached_property
    def is_impostor(self) -> Array:
        """(probes, gallery) bool; only where the matrix is stored."""
        return np.asarray(self.probe_subject[:, None] != self.gallery_subject)


class Row:
    """One recognizer, eye source and committee. It keeps no matrix: callers hold one only while they need it."""

    def __init__(self, run: Run, index: tuple[int, int, int]) -> None:
        self.run, self.index = run, index
        recognizer, eyes, committee = (str(run[factor][place]) for factor, place in zip(FACTORS, index, strict=True))
        self.key = RowKey(recognizer=recognizer, eyes=eyes, committee=committee)
        self.has_distances = committee not in RANKING_COMMITTEES
        self.rank: Array = run["rank"][index]
        self.failure: Array = run["probe_failure"][index[:2]]

    def read(self, name: str) -> Array:
        """This row's part of a large variable."""
        return self.run.dataset.variables[name][self.index].values

    def comparisons(self, distance: Array | None) -> Comparisons:
        """Every genuine and impostor comparison, from this row's `distance` (probes, gallery) or else its bins."""
        run = self.run
        genuine = self.run["genuine"][self.index], run.probe_subject[run["genuine_probe"]]
        if distance is None:
            bins = Bins(run["bin_low"], run["bin_high"], self.read("impostor_count"))
            return Comparisons(run.bootstrap, *genuine, bins)
        sides = np.broadcast_arrays(run.probe_subject[:, None], run.gallery_subject)
        impostor = run.is_impostor
        return Comparisons(run.bootstrap, *genuine, distance[impostor], tuple(side[impostor] for side in sides))

    def searches(self) -> Comparisons:
        """Open set: each mated search's distance to its mate, and each other search's least distance.

        A search that failed is infinitely far from everything: it misses its mate and raises no alarm.
        """
        run = self.run
        mate = np.full(len(run.mated), np.inf)
        np.fmin.at(mate, run["genuine_probe"], run["genuine"][self.index])
        least = np.fmin.reduce(self.read("candidate_distance")[~run.mated], axis=1, initial=np.inf)
        subject = run.probe_subject
        return Comparisons(run.bootstrap, mate[run.mated], subject[run.mated], least, (subject[~run.mated],))


def single_of(row: Row, rows: list[Row]) -> Row | None:
    """The single alignment that a committee is judged against."""
    wanted = {**row.key, "committee": "single"}
    return next((other for other in rows if other.key == wanted and other is not row), None)
