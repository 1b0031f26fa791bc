"""The ways to sort a run's tests into groups. No group's label may give a person away."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array
from faceflow.errors import InputError, suggestion
from faceflow.experiment.statistics import Statistics
from faceflow.results.rates import Key
from faceflow.results.result_set import ResultSet

FEWEST_SUBJECTS = 3
MOST_GROUPS = 20
_MOST_NUMBERS = 10  # a column with more distinct numbers, such as ages, is cut into ranges
_RANGES = 4
_POOLED, _UNKNOWN = "(other)", "(unknown)"


class Members(NamedTuple):
    label: str
    probes: Array  # (probes,) bool
    gallery: Array | None = None  # (gallery,) bool


class Grouping(NamedTuple):
    by: str
    kind: str
    groups: list[Members]


def check_statistics(settings: Statistics, rows: Iterable[Key], columns: Iterable[str]) -> None:
    """Refuse, before any work, a threshold or breakdown for something that the experiment does not have."""
    recognizers, columns = {row["recognizer"] for row in rows}, [column_key(column) for column in columns]
    for name in settings.threshold if isinstance(settings.threshold, dict) else ():
        if name not in recognizers:
            problem = f"no recognizer is named {name!r}"
            raise InputError(f"[statistics] threshold: {problem}. {suggestion(name, recognizers)}")
    for name in settings.breakdowns or ():
        if column_key(name) not in columns:
            problem = f"the manifest has no group column {name!r}"
            raise InputError(f"[statistics] breakdowns: {problem}. {suggestion(name, columns)}")


def common_groupings(results: ResultSet) -> list[Grouping]:
    """By manifest column and by time lapse: the same for every result row."""
    found = []
    chosen = results.settings.breakdowns
    tests, entries = results.about("probe", "group"), results.about("gallery", "group")
    for place, (name, values) in enumerate(() if tests is None else zip(results["group"].tolist(), tests, strict=True)):
        if chosen is None or column_key(name) in map(column_key, chosen):
            gallery = None if entries is None else entries[place]
            groups = _by_value(results, values, gallery, asked_for=chosen is not None)
            found.append(Grouping(name, "column", groups))
    if "lapse_days" in results.dataset:
        found.append(Grouping("time lapse", "time_lapse", by_range(results, results["lapse_days"], " days")))
    return [grouping for grouping in found if grouping.groups]


def column_key(name: str) -> str:
    return name.strip().casefold()


def _by_value(results: ResultSet, probes: Array, gallery: Array | None, *, asked_for: bool) -> list[Members]:
    labels, value = np.unique(np.array(probes.tolist(), str), return_inverse=True)
    numbers = _numbers(labels)
    if numbers is not None and len(labels) > _MOST_NUMBERS:
        gallery_numbers = None if gallery is None else _numbers(gallery)
        return by_range(results, numbers[value], "", gallery_numbers)
    subjects = np.bincount(np.unique(np.stack([value, results.probe_subject]), axis=1)[0], minlength=len(labels))
    largest = np.argsort(-subjects, kind="stable")[:MOST_GROUPS]
    kept = np.sort(largest[subjects[largest] >= FEWEST_SUBJECTS])
    if numbers is not None:
        kept = kept[np.argsort(numbers[kept])]
    pooled = ~np.isin(value, kept)
    if not asked_for and pooled.sum() * 2 > len(pooled):
        return []
    groups = [
        Members(str(labels[place]) or _UNKNOWN, value == place, None if gallery is None else gallery == labels[place])
        for place in kept
    ]
    groups += [Members(_POOLED, pooled)] if pooled.any() else []
    return groups if len(groups) > 1 or asked_for else []


def _numbers(labels: Array) -> Array | None:
    """None unless every label is a number or empty."""
    try:
        return np.array([float(label.replace(",", ".") or "nan") for label in labels.tolist()])
    except ValueError:
        return None


def by_range(results: ResultSet, values: Array, unit: str, gallery: Array | None = None) -> list[Members]:
    """Up to four ranges with about as many probes each, or nothing if the values do not fill two."""
    known = np.isfinite(values)
    if not known.any():
        return []
    cuts: list[float] = []
    for quantile in np.quantile(values[known], np.arange(1, _RANGES) / _RANGES, method="lower"):
        cut = float(f"{quantile:.3g}")
        sides = (values > (cuts[-1] if cuts else -np.inf)) & (values <= cut), values > cut
        if all(len(np.unique(results.probe_subject[side])) >= FEWEST_SUBJECTS for side in sides):
            cuts.append(cut)
    if not cuts:
        return []
    labels = [
        f"up to {cuts[0]:g}",
        *(f"over {low:g} to {high:g}" for low, high in pairwise(cuts)),
        f"over {cuts[-1]:g}",
    ]
    groups = [
        Members(label + unit, _within(values, *ends), None if gallery is None else _within(gallery, *ends))
        for label, ends in zip(labels, pairwise([-np.inf, *cuts, np.inf]), strict=True)
    ]
    return groups + ([] if known.all() else [Members(_UNKNOWN, ~known)])


def _within(values: Array, low: float, high: float) -> Array:
    return np.asarray(np.isfinite(values) & (values > low) & (values <= high))
