"""Judge a run against the experiment's `[gates]`. What cannot be measured never passes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

from faceflow.engine.publishing import SUMMARY
from faceflow.errors import InputError, suggestion
from faceflow.experiment.gates import Gates, Rule
from faceflow.experiment.settings import Experiment
from faceflow.locations import read_bytes
from faceflow.results.comparison import outcomes
from faceflow.results.kinds import layout_of
from faceflow.results.rates import (
    DEPLOYED,
    FAILURES,
    RANKING_COMMITTEES,
    ROW_FACTORS,
    WITHOUT_DISTANCES,
    Key,
    known_rate,
    label,
    lost_comparisons,
    rates_of,
    rows_of,
    worsening,
)
from faceflow.results.result_set import Outcome, ResultSet

_ROUNDING = 1e-12  # 0.87 - 0.85 is a little over 0.02


class GateVerdict(TypedDict):
    passed: bool
    message: str
    row: str | None
    rate: str
    kind: str  # "at_least", "at_most" or "max_drop"
    limit: float
    value: float | None  # the rate or, for "max_drop", how much worse it has become


def check_rules(experiment: Experiment, rows: Sequence[Key]) -> None:
    """Refuse a rule that no run with these result rows could pass."""
    study, layout = experiment.kind, layout_of(experiment.kind)
    for place, rule in enumerate(experiment.gates.rules, 1):
        where = f"[gates] rule {place}"
        rate, covered = known_rate(rule.rate, where), rows
        for factor, name in _selection(rule).items():
            if factor not in layout.factors:
                raise InputError(f"{where}: the {study} study's results have no {factor}. Remove that key.")
            known = {row[factor] for row in covered}
            if not (covered := [row for row in covered if row[factor] == name]):
                raise InputError(f"{where}: the results have no {factor} {name!r}. {suggestion(name, known)}")
        if rate not in layout.rates:
            raise InputError(f"{where}: the {study} study has no {rate}. It has {', '.join(layout.rates)}.")
        if rate not in WITHOUT_DISTANCES and all(row.get("committee") in RANKING_COMMITTEES for row in covered):
            raise InputError(
                f"{where}: {covered[0]['committee']} only ranks, so it has no {rate}. Name another committee."
            )
        for name in (row["recognizer"] for row in covered if rate in DEPLOYED and not layout.chooses_threshold):
            if experiment.statistics.threshold_of(name) is None:
                key = "[score_file]" if study == "scores" else "[statistics]"
                raise InputError(f"{where}: {rate} needs {name}'s deployed threshold. Set {key} threshold.")


def check_baseline(gates: Gates, store_url: str) -> None:
    """Refuse, before any work, a baseline that the store does not have."""
    if gates.baseline is not None:
        try:
            read_bytes(f"{store_url}/runs/{gates.baseline}/{SUMMARY}")
        except (FileNotFoundError, NotADirectoryError):
            remedy = "Give the name of a folder in its runs/, or run once without a baseline."
            raise InputError(f"[gates] baseline: {store_url} has no run {gates.baseline!r}. {remedy}") from None


def judge(
    gates: Gates, summary: Mapping[str, Any], results: ResultSet, open_baseline: Callable[[], ResultSet]
) -> list[GateVerdict]:
    """A verdict for each limit of each rule, on each of the summary's result rows that the rule covers."""
    covered = [(rule, [row for row in rows_of(summary) if _covers(rule, row)]) for rule in gates.rules]
    paired = {label(row) for rule, chosen in covered if rule.max_drop is not None for row in chosen}
    baseline = _Baseline(gates.baseline, open_baseline, results, paired) if paired else None
    return [verdict for rule, chosen in covered for row in chosen or [{}] for verdict in _judge(rule, row, baseline)]


def _selection(rule: Rule) -> dict[str, str]:
    return {factor: str(name) for factor in ROW_FACTORS if (name := getattr(rule, factor)) is not None}


def _covers(rule: Rule, row: Mapping[str, Any]) -> bool:
    only_ranks = rule.committee is None and row.get("committee") in RANKING_COMMITTEES
    if only_ranks and known_rate(rule.rate, "[gates]") not in WITHOUT_DISTANCES:
        return False
    return all(str(row.get(factor)) == name for factor, name in _selection(rule).items())


class _Baseline:
    """The pinned run and this one, measured on their common tests."""

    def __init__(self, run: str | None, opening: Callable[[], ResultSet], results: ResultSet, rows: set[str]) -> None:
        self.run = run
        self._before: dict[str, Outcome] = {}
        self._after: dict[str, Outcome] = {}
        self._problem = "the baseline has no such row or rate"
        try:  # whatever has happened to the baseline, this run is still published
            before, after = opening().common(results)
            self._common = f"{len(after):,} common {after.noun}"
            self._before, self._after = outcomes(before, rows), outcomes(after, rows)
        except (InputError, OSError, ValueError) as error:
            self._problem = str(error).rstrip(".")

    def drop(self, row: str, rate: str) -> tuple[float | None, str]:
        """How much worse the rate has become, and the same in words."""
        before, after = (run[row].rates.get(rate) if row in run else None for run in (self._before, self._after))
        if before is None or after is None:
            return None, f"cannot be compared with baseline {self.run}: {self._problem}"
        change = f"went from {_percent(before)} in baseline {self.run} to {_percent(after)}"
        return worsening(rate, after - before), f"{change} on {self._common}"


def _judge(rule: Rule, row: Mapping[str, Any], baseline: _Baseline | None) -> Iterator[GateVerdict]:
    rate = known_rate(rule.rate, "[gates]")
    limits = (
        ("at_least", rule.at_least, "it must be at least {}"),
        ("at_most", rule.at_most, "it must be at most {}"),
        ("max_drop", rule.max_drop, "it may worsen by {}"),
    )
    for kind, limit, demand in limits:
        if limit is None:
            continue
        if not row:
            value, found = None, "has no result row that the rule covers"
        elif kind == "max_drop" and baseline:
            value, found = baseline.drop(label(row), rate)
        else:
            value = rates_of(row).get(rate)
            found = "was not measurable" if value is None else f"is {_percent(value)}"
        if row and rate in FAILURES and (lost := lost_comparisons(row)):
            found += f", as {lost}"
        excess = None if value is None else limit - value if kind == "at_least" else value - limit
        name = label(row or _selection(rule))
        allowed = f"{100 * limit:.4g} points" if kind == "max_drop" else _percent(limit)
        yield GateVerdict(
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
