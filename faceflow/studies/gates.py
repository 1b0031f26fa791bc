"""Judge a run against the experiment's `[gates]`. What cannot be measured never passes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from faceflow.engine.publishing import SUMMARY
from faceflow.errors import InputError, suggestion
from faceflow.experiment.gates import Gates, Rule
from faceflow.experiment.settings import Experiment
from faceflow.experiment.statistics import Statistics
from faceflow.locations import read_bytes
from faceflow.studies.comparison.outcomes import NOUNS, ROW_FACTORS, Outcome, label, on_common, outcomes, tested
from faceflow.studies.statistics.attempts import in_words
from faceflow.studies.statistics.rates import (
    DEPLOYED,
    FAILURES,
    RATES,
    WITHOUT_DISTANCES,
    known_rate,
    rates_of,
    worsening,
)
from faceflow.studies.statistics.run import RANKING_COMMITTEES

if TYPE_CHECKING:
    import xarray as xr

_ROUNDING = 1e-12  # 0.87 - 0.85 is a little over 0.02
_STUDY_RATES = {
    "perturbation": [rate for rate in RATES if rate != "accuracy"],
    "components": ["eer", "accuracy", *FAILURES, *DEPLOYED],
    "sensitivity": ["rank1", "failure_rate"],
    "pairs": ["eer", "accuracy", *FAILURES, "fmr", *(rate for rate in RATES if rate.startswith("fnmr"))],
}


class Verdict(TypedDict):
    passed: bool
    message: str
    row: str | None
    rate: str
    kind: str  # "at_least", "at_most" or "max_drop"
    limit: float
    value: float | None  # the rate or, for "max_drop", how much worse it has become


def check_rules(experiment: Experiment) -> None:
    """Refuse a rule that no run of this experiment could pass: one for a rate or a row that it does not have."""
    study = "pairs" if experiment.pairs else experiment.study
    rows = _row_names(experiment, study)
    for place, rule in enumerate(experiment.gates.rules, 1):
        where = f"[gates] rule {place}"
        rate, rates = known_rate(rule.rate, where), _STUDY_RATES[study]
        for factor, name in _selection(rule).items():
            if factor not in rows:
                raise InputError(f"{where}: the {study} study's results have no {factor}. Remove that key.")
            if name not in rows[factor]:
                raise InputError(f"{where}: the results have no {factor} {name!r}. {suggestion(name, rows[factor])}")
        if rate not in rates:
            raise InputError(f"{where}: the {study} study has no {rate}. It has {', '.join(rates)}.")
        if rule.committee in RANKING_COMMITTEES and rate not in WITHOUT_DISTANCES:
            raise InputError(f"{where}: {rule.committee} only ranks, so it has no {rate}. Name another committee.")
        if rule.max_drop is not None and study == "sensitivity":
            raise InputError(f"{where}: sensitivity runs cannot be paired for max_drop. Use at_least or at_most.")
        if rate in DEPLOYED and study != "components":
            for name in [rule.recognizer] if rule.recognizer else rows["recognizer"]:
                if experiment.statistics.threshold_of(name) is None:
                    raise InputError(f"{where}: {rate} needs {name}'s deployed threshold. Set [statistics] threshold.")


def _row_names(experiment: Experiment, study: str) -> dict[str, list[str]]:
    """For each factor of the study's result rows, the names that it can take."""
    names = {"recognizer": [choice.label for choice in experiment.recognizers]}
    if study == "components":
        return names | {"case": [*map(str, experiment.components.cases), *experiment.components.regions]}
    eyes, galleries = list(experiment.eyes or ("marked", "detected")), experiment.gallery_eyes or ()
    eyes += [f"{name}, gallery {name if other == 'same' else other}" for name in eyes for other in galleries[1:]]
    committees: set[str] = {name for choice in experiment.recognizers for name in experiment.committees_of(choice)}
    if study == "pairs":
        committees -= set(RANKING_COMMITTEES)
    return names | {"eyes": eyes, "committee": ["single"] if study == "sensitivity" else sorted(committees)}


def validate(gates: Gates, store_url: str) -> None:
    """Refuse, before any work, a baseline that the store does not have."""
    if gates.baseline is not None:
        try:
            read_bytes(f"{_baseline_url(gates, store_url)}/{SUMMARY}")
        except (FileNotFoundError, NotADirectoryError):
            remedy = "Give the name of a folder in its runs/, or run once without a baseline."
            raise InputError(f"[gates] baseline: {store_url} has no run {gates.baseline!r}. {remedy}") from None


def judge(gates: Gates, summary: Mapping[str, Any], dataset: xr.Dataset, store_url: str) -> list[Verdict]:
    """A verdict for each limit of each rule, on each result row that the rule covers."""
    rows = summary.get("results") or summary.get("components") or []
    covered = [(rule, [row for row in rows if _covers(rule, row)]) for rule in gates.rules]
    against_baseline = {label(row) for rule, chosen in covered if rule.max_drop is not None for row in chosen}
    settings = Statistics(**summary.get("settings", {}).get("statistics", {}))
    baseline = _Baseline(gates, store_url, dataset, settings, against_baseline) if against_baseline else None
    return [verdict for rule, chosen in covered for row in chosen or [None] for verdict in _judge(rule, row, baseline)]


def _baseline_url(gates: Gates, store_url: str) -> str:
    return f"{store_url.rstrip('/')}/runs/{gates.baseline}"


def _selection(rule: Rule) -> dict[str, str]:
    return {factor: str(name) for factor in ROW_FACTORS if (name := getattr(rule, factor)) is not None}


def _covers(rule: Rule, row: Mapping[str, Any]) -> bool:
    only_ranks = rule.committee is None and row.get("committee") in RANKING_COMMITTEES
    if only_ranks and known_rate(rule.rate, "[gates]") not in WITHOUT_DISTANCES:
        return False
    return all(str(row.get(factor)) == name for factor, name in _selection(rule).items())


class _Baseline:
    """The pinned run and this one, measured on their common probes."""

    def __init__(self, gates: Gates, store_url: str, dataset: xr.Dataset, settings: Statistics, rows: set[str]) -> None:
        from faceflow.studies.results import open_results

        self.run = gates.baseline
        self._before: dict[str, Outcome] = {}
        self._after: dict[str, Outcome] = {}
        self._problem = "the baseline has no such row or rate"
        try:  # whatever has happened to the baseline, this run is still published
            before, after = on_common(open_results(_baseline_url(gates, store_url)).arrays, dataset)
            count, noun = after.sizes[tested(after)], NOUNS[tested(after)]
            if not count:
                raise InputError(f"the runs have no {noun} in common")
            self._common = f"{count:,} common {noun}"
            self._before, self._after = outcomes(before, settings, rows), outcomes(after, settings, rows)
        except (InputError, OSError, ValueError) as error:
            self._problem = str(error).rstrip(".")

    def drop(self, row: str, rate: str) -> tuple[float | None, str]:
        """How much worse the rate has become, and the same in words."""
        before, after = (run[row].rates.get(rate) if row in run else None for run in (self._before, self._after))
        if before is None or after is None:
            return None, f"cannot be compared with baseline {self.run}: {self._problem}"
        change = f"went from {_percent(before)} in baseline {self.run} to {_percent(after)}"
        return worsening(rate, after - before), f"{change} on {self._common}"


def _judge(rule: Rule, row: Mapping[str, Any] | None, baseline: _Baseline | None) -> Iterator[Verdict]:
    rate = known_rate(rule.rate, "[gates]")
    limits = (
        ("at_least", rule.at_least, "it must be at least {}"),
        ("at_most", rule.at_most, "it must be at most {}"),
        ("max_drop", rule.max_drop, "it may worsen by {}"),
    )
    for kind, limit, demand in limits:
        if limit is None:
            continue
        if row is None:
            value, found = None, "has no result row that the rule covers"
        elif kind == "max_drop" and baseline:
            value, found = baseline.drop(label(row), rate)
        else:
            value = rates_of(row).get(rate)
            found = "was not measurable" if value is None else f"is {_percent(value)}"
        if row and rate in FAILURES and (lost := in_words(row)):
            found += f", as {lost}"
        excess = None if value is None else limit - value if kind == "at_least" else value - limit
        name = label(row or _selection(rule))
        allowed = f"{100 * limit:.4g} points" if kind == "max_drop" else _percent(limit)
        yield Verdict(
            passed=excess is not None and excess <= _ROUNDING,
            message=f"{name}{': ' if name else ''}{rate} {found}; {demand.format(allowed)}.",
            row=name if row else None,
            rate=rate,
            kind=kind,
            limit=limit,
            value=value,
        )


def _percent(rate: float) -> str:
    return f"{100 * rate:.4g} %"
