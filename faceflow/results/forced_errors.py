"""The results of the sensitivity study: those of a plain search, and each probe's ranks at the forced errors."""

import numpy as np
import xarray as xr

from faceflow.datasets.score_files.matrix import Pairs
from faceflow.errors import InputError
from faceflow.experiment.statistics import Statistics
from faceflow.metrics.bootstrap import Estimate
from faceflow.results.rates import FACTORS, UNDER_ERROR
from faceflow.results.result_set import ResultSet, Row
from faceflow.results.searches import Searches, SearchMeasurement

_RANKS = ["curve_rank", "failed", "mated"]


class ForcedSearches(Searches):
    """Beside a search's variables, by recognizer and eyes. Errors are in eye distances.

    `map_rank1` (map, y, x), `curve_rank1` (curve, error) and `points_rank1` (deviation) are rank 1 at each error, and
    `tolerated` (kind) the tolerated errors. Each probe has its `map_rank`, its `curve_rank`, and whether it `failed`.
    An unmeasured cell is NaN, or rank -1. Rank 0 is a miss: at every error for a probe that failed, and at one alone
    where the recognizer refused that crop.
    """

    rates = (*Searches.rates, UNDER_ERROR)

    def __init__(self, dataset: xr.Dataset, settings: Statistics, seed: int = 0) -> None:
        super().__init__(dataset if "rank" in dataset else _with_plain_search(dataset), settings, seed)

    def measure(self, row: Row) -> SearchMeasurement:
        return _ForcedMeasurement(self, row)

    def distances(self, row: Row) -> Pairs:
        if not self.dataset.sizes["gallery"]:
            raise InputError("This sensitivity run is of a release that kept no distances. Run it again to export it.")
        return super().distances(row)

    def common(self, other: ResultSet) -> tuple[ResultSet, ResultSet]:
        """Each gives up what the other lacks: ranks at the same errors, or its comparisons."""
        if not ("error" in other.dataset and np.array_equal(self["error"], other["error"])):
            return Searches(self.dataset, self.settings, self.seed).common(other)
        if self.dataset.sizes["gallery"] and other.dataset.sizes["gallery"]:
            return super().common(other)
        first, second = (ForcedSearches(one.dataset[_RANKS], one.settings, one.seed) for one in (self, other))
        return Searches.common(first, second)


class _ForcedMeasurement(SearchMeasurement):
    def _own_estimates(self, shared: dict[str, Estimate | None]) -> dict[str, Estimate | None]:
        results = self.results
        hits = results["curve_rank"][self.row.index[:2]][self.mated][..., results["error"] != 0] == 1
        under_error = results.bootstrap.rate(hits.mean((1, 2)), results.probe_subject[self.mated])
        return super()._own_estimates(shared) | {UNDER_ERROR: under_error}


def _with_plain_search(stored: xr.Dataset) -> xr.Dataset:
    """The first release kept ranks alone, so its runs read as searches that compared nothing."""
    stored = stored.assign(curve_rank=stored["curve_rank"] * ~stored["failed"])
    rank = stored["curve_rank"].isel(curve=0, drop=True).sel(error=0, drop=True).expand_dims("committee", 2)
    rows, probes, no_pairs = rank.shape[:3], rank.shape[3], np.zeros(0, np.int32)
    variables = {
        "ran": (FACTORS, np.ones(rows, bool)),
        "rank": rank,
        "probe_failure": stored["failed"].astype(np.int16),
        "gallery_failure": ((*FACTORS[:2], "gallery"), np.zeros((*rows[:2], 0), np.int16)),
        "distance": ((*FACTORS, "probe", "gallery"), np.zeros((*rows, probes, 0))),
        "candidate_distance": ((*FACTORS, "probe", "candidate"), np.zeros((*rows, probes, 0))),
        "candidate_entry": ((*FACTORS, "probe", "candidate"), np.zeros((*rows, probes, 0), np.int32)),
        "genuine": ((*FACTORS, "pair"), np.zeros((*rows, 0))),
        **dict.fromkeys(("genuine_probe", "genuine_entry"), ("pair", no_pairs)),
    }
    coords = {
        "committee": ["single"],
        "gallery": np.zeros(0, object),
        "gallery_subject": ("gallery", np.zeros(0, object)),
    }
    return stored.assign(variables).assign_coords(coords).assign_attrs(failures=["", "failed"])
