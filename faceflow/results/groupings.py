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


class Grouping(NamedTuple):
    by: str
    kind: str
    labels: list[str]
    tests: Array  # each test's place among the labels
    entries: Array | None = None  # each entry's, or -1, where it is known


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
    found, chosen = [], results.settings.breakdowns
    tests, entries = results.about("probe", "group"), results.about("gallery", "group")
    for place, (name, values) in enumerate(() if tests is None else zip(results["group"].tolist(), tests, strict=True)):
        if chosen is None or column_key(name) in map(column_key, chosen):
            found += _by_value(results, name, values, None if entries is None else entries[place])
    if "lapse_days" in results.dataset:
        found += by_range(results, "time lapse", "time_lapse", results["lapse_days"], " days")
    return found


def column_key(name: str) -> str:
    return name.strip().casefold()


def _by_value(results: ResultSet, by: str, tests: Array, entries: Array | None) -> list[Grouping]:
    """Nothing where that would tell little, unless the column was asked for."""
    labels, value = np.unique(np.array(tests.tolist(), str), return_inverse=True)
    numbers = _numbers(labels)
    if numbers is not None and len(labels) > _MOST_NUMBERS:
        return by_range(results, by, "column", numbers[value], "", None if entries is None else _numbers(entries))
    subjects = np.bincount(np.unique(np.stack([value, results.probe_subject]), axis=1)[0], minlength=len(labels))
    largest = np.argsort(-subjects, kind="stable")[:MOST_GROUPS]
    kept = np.sort(largest[subjects[largest] >= FEWEST_SUBJECTS])
    if numbers is not None:
        kept = kept[np.argsort(numbers[kept])]
    place_of = {label: place for place, label in enumerate(labels[kept].tolist())}

    def places(values: Array) -> Array:
        return np.array([place_of.get(label, -1) for label in values.tolist()], np.intp)

    pooled = (own := places(tests)) < 0
    names = [str(label) or _UNKNOWN for label in labels[kept]] + [_POOLED] * bool(pooled.any())
    if results.settings.breakdowns is None and (pooled.mean() > 0.5 or len(names) < 2):
        return []
    return [
        Grouping(by, "column", names, np.where(pooled, len(kept), own), None if entries is None else places(entries))
    ]


def _numbers(labels: Array) -> Array | None:
    """None unless every label is a number or empty."""
    try:
        return np.array([float(label.replace(",", ".") or "nan") for label in labels.tolist()])
    except ValueError:
        return None


def by_range(
    results: ResultSet, by: str, kind: str, values: Array, unit: str, entries: Array | None = None
) -> list[Grouping]:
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
    between = (f"over {low:g} to {high:g}" for low, high in pairwise(cuts))
    labels = [f"up to {cuts[0]:g}", *between, f"over {cuts[-1]:g}"]
    names = [label + unit for label in labels] + [_UNKNOWN] * (not known.all())
    others = None if entries is None else np.where(np.isfinite(entries), np.searchsorted(cuts, entries), -1)
    return [Grouping(by, kind, names, np.where(known, np.searchsorted(cuts, values), len(labels)), others)]
