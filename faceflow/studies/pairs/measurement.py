"""The rates of a pair list's results.zarr."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from faceflow.arrays import Array
from faceflow.experiment.statistics import Statistics
from faceflow.metrics.bootstrap import Bootstrap, Estimate
from faceflow.metrics.comparisons import Comparisons
from faceflow.metrics.failures import Attempts
from faceflow.metrics.folds import fold_accuracy
from faceflow.studies.statistics.rates import FMR_TARGETS, rate_name
from faceflow.studies.statistics.run import FACTORS

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Measured:
    """One result row."""

    index: tuple[int, ...]
    key: dict[str, str]
    result: dict[str, Any]
    estimates: dict[str, Estimate]
    bootstrap: Bootstrap
    attempts: Attempts
    right: Array  # (pairs,) whether each was judged rightly at its fold's threshold


def measure(dataset: "xr.Dataset", settings: Statistics, seed: int = 0) -> Iterator[Measured]:
    same, fold = dataset["same"].values, np.unique(dataset["fold"].values, return_inverse=True)[1]
    names = dataset["gallery_subject"].values[dataset["pair_entry"].values]
    names = np.stack([names, dataset["probe_subject"].values[dataset["pair_probe"].values]])
    distinct, subjects = np.unique(names.astype(str).ravel(), return_inverse=True)
    enrolled, probing = subjects.reshape(2, -1)
    bootstrap = Bootstrap(len(distinct), resamples=settings.resamples, confidence=settings.confidence, seed=seed)

    for index in map(tuple, np.argwhere(dataset["ran"].values)):
        key = {factor: str(dataset[factor].values[at]) for factor, at in zip(FACTORS, index, strict=True)}
        distance = dataset["pair_distance"].values[index].astype(np.float64)
        folds = fold_accuracy(distance, same, fold)
        limits = np.array(folds.thresholds)[fold]
        right, failed = np.where(same, distance <= limits, distance > limits), np.isnan(distance)
        pairs = Comparisons(
            bootstrap, distance[same], probing[same], distance[~same], (enrolled[~same], probing[~same])
        )
        accuracy = bootstrap.rate(right, probing)
        assert accuracy is not None
        # Folds of unequal size make the mean over folds differ a little from the share of all pairs.
        shifted = np.clip(accuracy.draws + folds.mean - accuracy.value, 0, 1)
        found = {"accuracy": accuracy._replace(value=folds.mean, draws=shifted), "eer": pairs.eer()}
        if (threshold := settings.threshold_of(key["recognizer"])) is not None:
            found |= {"fmr": pairs.fmr(threshold), "fnmr": pairs.fnmr(threshold)}

        result: dict[str, Any] = {**key, "pairs": len(same), "failed": int(failed.sum())}
        result["faces"] = int(dataset["faces"].values[index[:2]])
        for name, estimate in found.items():
            result |= _rate(name, estimate, bootstrap)
        kinds, usable = np.stack([same, ~same]).astype(int), _usable(dataset, index[:2])
        attempts = Attempts(probing, ~usable, kinds, kinds * usable, kinds * ~failed)
        result |= attempts.summary(bootstrap)
        found |= attempts.estimates(bootstrap)
        result |= {"standard_error": folds.standard_error, "fold_accuracies": folds.accuracies}
        result["thresholds"] = [limit if np.isfinite(limit) else None for limit in folds.thresholds]
        result["fnmr_at_fmr"] = []
        for target in FMR_TARGETS:
            estimate = found[rate_name("fnmr", target)] = pairs.fnmr_at_fmr(target)
            result["fnmr_at_fmr"].append({"target": target, **_rate("fnmr", estimate, bootstrap)})
        _, fmr, fnmr = pairs.scores.roc()
        result["roc"] = {"fmr": fmr.tolist(), "fnmr": fnmr.tolist()}
        yield Measured(
            index, key, result, {name: one for name, one in found.items() if one}, bootstrap, attempts, right
        )


def _usable(dataset: "xr.Dataset", setup: tuple[int, ...]) -> Array:
    """(pairs,) whether neither image is recorded as failed."""
    usable = np.ones(dataset.sizes["pair"], bool)
    for failure, image in (("probe_failure", "pair_probe"), ("gallery_failure", "pair_entry")):
        if failure in dataset:
            usable &= dataset[failure].values[setup][dataset[image].values] == 0
    return usable


def _rate(name: str, estimate: Estimate | None, bootstrap: Bootstrap) -> dict[str, Any]:
    return {name: estimate.value if estimate else None, f"{name}_interval": bootstrap.interval(estimate)}


def describe(rows: list[Measured]) -> list[dict[str, Any]]:
    """The summary's result rows, each with its committee's paired gain in accuracy over the single alignment."""
    singles = {row.index[:2]: row for row in rows if row.key["committee"] == "single"}
    results = []
    for row in rows:
        single, gain = singles.get(row.index[:2], row), None
        if single is not row:
            gain = row.bootstrap.difference(single.estimates["accuracy"], row.estimates["accuracy"])._asdict()
        results.append(row.result | {"gain": gain})
    return results
