"""Paired differences between two runs, or between two result rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from faceflow.errors import InputError, suggestion
from faceflow.experiment.statistics import Statistics
from faceflow.metrics.significance import corrected
from faceflow.studies.comparison.outcomes import NOUNS, Outcome, labels, on_common, outcomes, owed_to_failures, tested
from faceflow.studies.statistics.rates import known_rate, worsening

if TYPE_CHECKING:
    import xarray as xr

DEFAULT_RATES = ("rank1", "accuracy", "eer", "fnmr@1e-3", "failure_rate")


class RateChange(TypedDict):
    rate: str
    first: float
    second: float
    difference: float
    interval: list[float]
    p_value: float  # of this rate alone
    corrected_p_value: float  # for all rows and rates of the comparison; the verdict goes by it
    verdict: str  # "worse", "better", or "" where the change is not significant, or a gain may be owed to failures


class ProbeChange(TypedDict):
    probe: str
    first: int  # the mate's rank; 0 where the probe or its mate failed
    second: int


class RowComparison(TypedDict):
    first: str
    second: str
    rates: list[RateChange]
    lost: list[ProbeChange]  # at rank 1 in the first only
    gained: list[ProbeChange]


class Comparison(TypedDict):
    common: int
    of: str  # what `common` counts: "probes", "test images" or "pairs"
    rows: list[RowComparison]
    regression: bool
    notes: list[str]


def compare(
    first: xr.Dataset,
    second: xr.Dataset,
    settings: Statistics,
    *,
    rows: tuple[str, str] | None = None,
    rates: Sequence[str] = (),
) -> Comparison:
    """Two results.zarr: every row that both have, or the two `rows`. A regression is a rate that is significantly worse
    in the second, at the settings' confidence for all rows and rates together."""
    asked = [known_rate(rate, "--rate") for rate in rates]
    one, other = on_common(first, second)
    pairs = _row_pairs(labels(first), labels(second), rows)
    dimension = tested(other)
    if not other.sizes[dimension]:
        raise InputError(f"The runs share no {NOUNS[dimension]} with the same names and subjects: nothing to pair.")
    before = outcomes(one, settings, {pair[0] for pair in pairs})
    after = outcomes(other, settings, {pair[1] for pair in pairs})
    names = other[dimension].values.tolist()
    judged = _rate_changes([(before[a], after[b]) for a, b in pairs], asked or DEFAULT_RATES, 1 - settings.confidence)
    compared = [
        RowComparison(
            first=a,
            second=b,
            rates=of_row,
            lost=_probe_changes(before[a], after[b], names, gained=False),
            gained=_probe_changes(before[a], after[b], names, gained=True),
        )
        for (a, b), of_row in zip(pairs, judged, strict=True)
    ]
    changes = [change for row in compared for change in row["rates"]]
    if missing := [rate for rate in asked if all(change["rate"] != rate for change in changes)]:
        raise InputError(f"--rate: {missing[0]} cannot be paired here. Those that can: {_shared(before, after)}.")
    notes = _notes(first, second, len(names))
    if not rows and (alone := {*before, *after} ^ {*labels(first), *labels(second)}):
        notes.append(f"In one run only, so not compared: {', '.join(sorted(alone))}.")
    regression = any(change["verdict"] == "worse" for change in changes)
    return Comparison(common=len(names), of=NOUNS[dimension], rows=compared, regression=regression, notes=notes)


def _row_pairs(first: list[str], second: list[str], rows: tuple[str, str] | None) -> list[tuple[str, str]]:
    if rows:
        return [(_row(rows[0], first), _row(rows[1], second))]
    if common := [(name, name) for name in second if name in first]:
        return common
    if len(first) == len(second) == 1:
        return [(first[0], second[0])]
    raise InputError(f"The runs have no result row in common. Name two, as in --rows {first[0]} {second[0]}")


def _row(name: str, known: list[str]) -> str:
    """A label, or as many of its parts as single one out."""
    matches = [name] if name in known else [one for one in known if set(name.split("/")) <= set(one.split("/"))]
    if len(matches) > 1:
        raise InputError(f"--rows: {name!r} may be any of {', '.join(matches)}. Name one.")
    if not matches:
        raise InputError(f"--rows: the run has no result row {name!r}. {suggestion(name, known)}")
    return matches[0]


def _shared(before: dict[str, Outcome], after: dict[str, Outcome]) -> str:
    one, other = ({rate for outcome in run.values() for rate in outcome.estimates} for run in (before, after))
    return ", ".join(sorted(one & other))


def _rate_changes(rows: list[tuple[Outcome, Outcome]], rates: Sequence[str], level: float) -> list[list[RateChange]]:
    """For each row. All tests are corrected together, so that the chance of any false verdict is `level`."""
    tests = {
        (row, rate): first.estimates[rate].test(second.estimates[rate])
        for row, (first, second) in enumerate(rows)
        for rate in rates
        if rate in first.estimates and rate in second.estimates
    }
    changes: list[list[RateChange]] = [[] for _ in rows]
    for (row, rate), corrected_p in zip(tests, corrected(list(tests.values())), strict=True):
        first, second = rows[row]
        difference, interval, p_value = second.bootstrap.difference(first.estimates[rate], second.estimates[rate])
        verdict = "worse" if worsening(rate, difference) > 0 else "better"
        if corrected_p >= level or (verdict == "better" and owed_to_failures(first, second, rate, interval)):
            verdict = ""
        changes[row].append(
            RateChange(
                rate=rate,
                first=first.rates[rate],
                second=second.rates[rate],
                difference=difference,
                interval=interval,
                p_value=p_value,
                corrected_p_value=corrected_p,
                verdict=verdict,
            )
        )
    return changes


def _moved(hit: Outcome, missed: Outcome) -> list[int]:
    if hit.rank is None or missed.rank is None or "rank1" not in hit.rates or "rank1" not in missed.rates:
        return []
    return list(map(int, np.flatnonzero((hit.rank == 1) & (missed.rank != 1))))


def _probe_changes(first: Outcome, second: Outcome, names: list[str], *, gained: bool) -> list[ProbeChange]:
    if first.rank is None or second.rank is None:
        return []
    return [
        ProbeChange(probe=names[place], first=int(first.rank[place]), second=int(second.rank[place]))
        for place in (_moved(second, first) if gained else _moved(first, second))
    ]


def _notes(first: xr.Dataset, second: xr.Dataset, common: int) -> list[str]:
    notes = []
    alone = [run.sizes[tested(run)] - common for run in (first, second)]
    if any(alone):
        notes.append(f"Left out: {alone[0]:,} {NOUNS[tested(first)]} of the first run and {alone[1]:,} of the second.")
        if "impostor_count" in first or "impostor_count" in second:
            notes.append("A large run's impostor distances are binned, and still cover all of its probes.")
    if tested(first) == "probe" and set(first["gallery"].values.tolist()) != set(second["gallery"].values.tolist()):
        notes.append(f"The galleries differ ({first.sizes['gallery']:,} and {second.sizes['gallery']:,} entries).")
    return notes
