"""The rates of two runs' result rows, measured again on what both runs tested."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from faceflow.arrays import Array
from faceflow.errors import InputError
from faceflow.experiment.statistics import Statistics
from faceflow.metrics.bootstrap import Bootstrap, Estimate
from faceflow.metrics.failures import Attempts
from faceflow.redaction import public_names
from faceflow.studies.pairs.measurement import measure as measure_pairs
from faceflow.studies.statistics.attempts import with_counts
from faceflow.studies.statistics.measurement import Measurement
from faceflow.studies.statistics.rates import WITHOUT_DISTANCES, rates_of, worsening
from faceflow.studies.statistics.run import FACTORS, Run

if TYPE_CHECKING:
    import xarray as xr

ROW_FACTORS = (*FACTORS, "case")

_ROUNDING = 1e-12
NOUNS = {"probe": "probes", "image": "test images", "pair": "pairs"}


@dataclass(frozen=True)
class Outcome:
    rates: dict[str, float]
    estimates: dict[str, Estimate]
    bootstrap: Bootstrap
    attempts: Attempts
    rank: Array | None = None  # (probes,), where the study ranks


def owed_to_failures(first: Outcome, second: Outcome, rate: str, interval: Sequence[float]) -> bool:
    """Whether a gain in `rate`, with this interval, may come from comparisons that only the second lost.

    Had those all been errors, a rate would be worse by up to their share. At a fixed FMR a few impostors set the
    threshold, so losing a tenth as many as may be accepted can explain any gain.
    """
    if rate in (*WITHOUT_DISTANCES, "frr"):
        return False
    genuine, impostor = np.maximum(second.attempts.lost_by_subject() - first.attempts.lost_by_subject(), 0).sum(1)
    if "@" in rate and impostor >= float(rate.partition("@")[2]) / 10:
        return True
    least_gain = min(-worsening(rate, end) for end in interval)
    return bool(max(genuine, impostor) > max(least_gain, _ROUNDING))


def label(row: Mapping[str, Any]) -> str:
    """A result row's name, such as "pca/marked/nearest" or, for a facial region, "pca/2"."""
    return "/".join(str(row[factor]) for factor in ROW_FACTORS if factor in row)


def tested(dataset: xr.Dataset) -> str:
    """The dimension of what was tested."""
    if "pair_distance" in dataset:
        return "pair"
    if "ran" in dataset and "genuine" in dataset:
        return "probe"
    if "case" in dataset.dims and "distance" in dataset:
        return "image"
    raise InputError("A run of this study has no rates to pair. Compare the two reports instead.")


def labels(dataset: xr.Dataset) -> list[str]:
    if "ran" in dataset:
        factors, ran = FACTORS, dataset["ran"].values
        names = [dataset[factor].values for factor in factors]
    else:
        names, ran = [dataset["recognizer"].values, dataset["case"].values], np.ones(dataset["threshold"].shape)
    return ["/".join(str(name[place]) for name, place in zip(names, index, strict=True)) for index in np.argwhere(ran)]


def on_common(first: xr.Dataset, second: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset]:
    """Both cut to the probes, images or listed pairs that they share. A probe must have a mate in both or neither."""
    if tested(first) != tested(second):
        raise InputError("The two runs are of different studies, so they have no result row in common.")
    one, other = (_places(run) for run in (first, second))
    places = np.array([(one[key], place) for key, place in other.items() if key in one], np.intp).reshape(-1, 2)
    return _cut(with_counts(first), places[:, 0]), _cut(with_counts(second), places[:, 1])


def _places(dataset: xr.Dataset) -> dict[object, int]:
    """Where each test stands, by what makes it the same test in another run."""
    named = [name for name in ("probe", "gallery", "image") if name in dataset.coords]  # early stores kept secrets
    dataset = dataset.assign_coords({name: public_names(dataset[name].values) for name in named})
    if tested(dataset) == "pair":
        images = [dataset["probe"][dataset["pair_probe"]], dataset["gallery"][dataset["pair_entry"]]]
        fields = [*images, dataset["same"], dataset["fold"]]
    else:
        names = ("probe", "probe_subject", "mated") if tested(dataset) == "probe" else ("image", "subject")
        fields = [dataset[name] for name in names]
    return {key: place for place, key in enumerate(zip(*(field.values.tolist() for field in fields), strict=True))}


def _cut(dataset: xr.Dataset, places: Array) -> xr.Dataset:
    if np.array_equal(places, np.arange(dataset.sizes[tested(dataset)])):
        return dataset
    if tested(dataset) == "image":
        return dataset.isel(image=places, other=places)
    if tested(dataset) == "pair":
        return dataset.isel(pair=places)
    renumbered = np.full(dataset.sizes["probe"], -1)
    renumbered[places] = np.arange(len(places))
    probe = renumbered[dataset["genuine_probe"].values]
    return dataset.isel(probe=places, pair=probe >= 0).assign(genuine_probe=("pair", probe[probe >= 0]))


def outcomes(dataset: xr.Dataset, settings: Statistics, wanted: Collection[str]) -> dict[str, Outcome]:
    """Of the rows whose labels are `wanted`. Those of two runs from `on_common` are paired."""
    if tested(dataset) == "image":
        return _of_regions(dataset, settings, wanted)
    if tested(dataset) == "pair":
        if len(np.unique(dataset["fold"].values)) < 2:
            raise InputError("The pairs that the runs share lie in one fold, and accuracy needs two.")
        rows = measure_pairs(dataset, settings)
        return {
            label(row.key): Outcome(rates_of(row.result), row.estimates, row.bootstrap, row.attempts) for row in rows
        }
    run = Run(with_counts(dataset), settings)
    measurements = (Measurement(row) for row in run.rows() if label(row.key) in wanted)
    return {
        label(one.row.key): Outcome(rates_of(one.result()), one.estimates, run.bootstrap, one.attempts, one.row.rank)
        for one in measurements
    }


def _of_regions(dataset: xr.Dataset, settings: Statistics, wanted: Collection[str]) -> dict[str, Outcome]:
    from faceflow.studies.components.rates import resampled  # brings the image libraries with it

    names, subject = np.unique(dataset["subject"].values.tolist(), return_inverse=True)
    bootstrap = Bootstrap(len(names), resamples=settings.resamples, confidence=settings.confidence)
    found = {}
    for name, index in zip(labels(dataset), np.ndindex(dataset["threshold"].shape), strict=True):
        if name in wanted:
            last_accepted = float(np.nextafter(dataset["threshold"].values[index], -np.inf))  # it accepts below
            distance = dataset["distance"].values[index]
            attempts = Attempts.of_all_pairs(distance, subject)
            estimates = resampled(distance, subject, bootstrap, last_accepted)[1] | attempts.estimates(bootstrap)
            rates = {rate: estimate.value for rate, estimate in estimates.items()}
            found[name] = Outcome(rates | rates_of(attempts.summary(bootstrap)), estimates, bootstrap, attempts)
    return found
