"""Gather a large test set's strips into results.zarr. `AllPairs` describes the layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from faceflow.arrays import Array, Arrays
from faceflow.engine.run import Run
from faceflow.matching.binning import Histogram
from faceflow.metrics.failures import IMPOSTOR, among_all_pairs
from faceflow.metrics.verification import Bins
from faceflow.pipeline.all_pairs import Strips
from faceflow.results.all_pairs import AllPairs

_OF_PAIRS = {"first": np.int32(-1), "second": np.int32(-1), "distance": np.float32(np.nan)}  # with their padding
_LISTS = {"near": _OF_PAIRS, "sample": _OF_PAIRS | {"weight": np.float32(0)}}
_SIDES = ("_first", "_second")
_OF_IMAGES = ("usable", "unscored_impostors", "first_impostors", "first_mean")


def threshold_tables(results: xr.Dataset) -> tuple[list[Array], Array]:
    """Each result row's thresholds (folds, folds), and each image's fold. Training gives just one."""
    if "fold" in results:
        return [table for own in results["fold_threshold"].values for table in own], results["fold"].values
    return list(results["threshold"].values.reshape(-1, 1, 1)), np.zeros(results.sizes["image"], np.int8)


def with_strips(run: Run, results: xr.Dataset, strips: Sequence[Strips]) -> xr.Dataset:
    """`strips` goes through the result rows."""
    subject = np.unique(results["subject"].values, return_inverse=True)[1]
    first, second = _genuine_pairs(subject)
    shape, thresholds = results["threshold"].shape, results["threshold"].values.ravel()
    genuine = np.full((len(strips), len(first)), np.nan, np.float32)
    codes = first.astype(np.int64) * len(subject) + second
    rows = [_row(run, *own, subject, codes) for own in zip(strips, thresholds, genuine, strict=True)]

    def stacked(name: str, padding: Any = 0) -> Array:
        own = [row.pop(name) for row in rows]
        if own[0].ndim:
            own = [np.pad(one, (0, max(map(len, own)) - len(one)), constant_values=padding) for one in own]
        return np.reshape(own, (*shape, *own[0].shape))

    of_row = AllPairs.factors
    variables = {
        "genuine": ((*of_row, "pair"), genuine.reshape(*shape, -1)),
        "genuine_first": (("pair",), first),
        "genuine_second": (("pair",), second),
        "near_limit": (of_row, stacked("near_limit")),
        **{name: ((*of_row, "image"), stacked(name)) for name in _OF_IMAGES},
    }
    for name, keys in _LISTS.items():
        variables |= {f"{name}_{key}": ((*of_row, name), stacked(f"{name}_{key}", keys[key])) for key in keys}
    for name in ("impostor", "margin") if "fold" in results else ("impostor",):
        for key in Bins._fields:
            variables[f"{name}_{key}"] = (*of_row, f"{name}_bin"), stacked(f"{name}_{key}")
    return results.assign(variables)


def _genuine_pairs(subject: Array) -> tuple[Array, Array]:
    """In the order of a matrix's upper triangle."""
    order = np.argsort(subject, kind="stable").astype(np.int32)
    place = np.argsort(order)
    later = subject[order].searchsorted(subject, "right") - place - 1
    nth = np.arange(later.sum()) - np.repeat(later.cumsum() - later, later)
    return np.repeat(np.arange(len(subject), dtype=np.int32), later), order[np.repeat(place + 1, later) + nth]


def _row(run: Run, strips: Strips, threshold: np.float32, genuine: Array, subject: Array, codes: Array) -> Arrays:
    """It writes into `genuine`, whose pairs have those sorted `codes`."""
    histograms, size = {"impostor": Histogram(), "margin": Histogram()}, len(subject)
    (scored, first), usable = np.zeros((2, size), np.int32), np.zeros(size, bool)
    mean, limit = np.full(size, np.nan, np.float32), np.float32(np.inf)
    parts = {f"{name}_{key}": [np.full(0, padding)] for name, keys in _LISTS.items() for key, padding in keys.items()}
    for places, block in zip(strips.places, run.read(strips.blocks), strict=True):
        block |= {name: places[own].astype(np.int32) for name, own in block.items() if name.endswith(_SIDES)}
        scored[places] += block["scored"]
        usable[places] |= block["usable"]
        own = places[: len(block["first_mean"])]
        first[own], mean[own], limit = (
            block["first_impostors"],
            block["first_mean"],
            min(limit, np.float32(block["near_limit"].item())),
        )
        low, high = np.sort([block["genuine_first"], block["genuine_second"]], axis=0).astype(np.int64)
        genuine[codes.searchsorted(low * size + high)] = block["genuine_distance"]
        for name, gathered in parts.items():
            gathered.append(block[name])
        for name, histogram in histograms.items():
            histogram.merge(block[f"{name}_low"], block[f"{name}_count"])
    row = {name: np.concatenate(gathered) for name, gathered in parts.items()}
    order = np.argsort(row["near_distance"], kind="stable")[: np.count_nonzero(row["near_distance"] < limit)]
    row |= {f"near_{key}": row[f"near_{key}"][order] for key in _OF_PAIRS} | {"near_limit": np.array(limit)}
    unscored = (among_all_pairs(usable, subject)[IMPOSTOR] - scored).astype(np.int32)
    row |= zip(_OF_IMAGES, (usable, unscored, first, mean), strict=True)
    impostors, margins = (Bins(*histogram.bins()) for histogram in histograms.values())
    bins = {"impostor": _split(impostors, threshold, margins.counts[margins.low < 0].sum()), "margin": margins}
    return row | {f"{name}_{key}": values for name, own in bins.items() for key, values in own._asdict().items()}


def _split(bins: Bins, threshold: np.float32, accepted: int) -> Bins:
    """With a boundary at the threshold, below which so many lie, so that its FMR is exact."""
    for at in np.flatnonzero((bins.low < threshold) & (threshold <= bins.high)).tolist():
        below, counts = accepted - bins.counts[:at].sum(), bins.counts.copy()
        counts[at] -= below
        high = np.insert(bins.high, at, np.nextafter(threshold, np.float32(-np.inf)))
        return Bins(np.insert(bins.low, at + 1, threshold), high, np.insert(counts, at, below))
    return bins
