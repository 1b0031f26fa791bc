"""A robustness run's result rows: their rates, their paired changes, and the means that papers quote."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import takewhile
from threading import Event
from typing import Any, cast

import numpy as np
from threadpoolctl import threadpool_limits

from faceflow.experiment.axes import CLEAN, DEGRADED
from faceflow.metrics.bootstrap import mean_estimate
from faceflow.pipeline.bench import Bench
from faceflow.results.breakdowns import breakdowns
from faceflow.results.discard import Discard, Rated, confidences, discards, error_against_discard
from faceflow.results.groupings import common_groupings
from faceflow.results.measurement import Measurement
from faceflow.results.rates import FACTORS, number, rate_name
from faceflow.results.result_set import Outcome, ResultSet, Row
from faceflow.results.searches import SearchMeasurement
from faceflow.studies.robustness.rig import Exposed
from faceflow.studies.robustness.schema import Means, Overall
from faceflow.studies.statistics.differences import all_differences, change

_PAIRED = ("rank1", "accuracy", "eer", "fmr", "fnmr", "frr")
Described = tuple[dict[str, Any], list[Means], Overall]  # the first is a part of the summary


@contextmanager
def describing(results: ResultSet, axis_of: Mapping[str, str], rate: str) -> Iterator[Callable[[], Described]]:
    """Measure the rows on a thread, while the client waits for other work. What it gives waits for them.

    `axis_of` is by condition, for those that are an axis's level.
    """
    left = Event()
    with threadpool_limits(1), ThreadPoolExecutor(1) as thread:  # BLAS's idle threads would spin on the workers' cores
        try:
            rows = takewhile(lambda _: not left.is_set(), results.rows)
            yield thread.submit(_describe, results, rows, axis_of, rate).result
        finally:
            left.set()  # or an error, or Ctrl-C, would wait for all of them


def _describe(results: ResultSet, wanted: Iterable[Row], axis_of: Mapping[str, str], rate: str) -> Described:
    groupings, rows, by_group, curves = common_groupings(results), {}, [], []
    outcomes: dict[tuple[str, ...], Outcome] = {}
    by_condition: dict[tuple[str, ...], dict[Row, Outcome]] = defaultdict(dict)
    errors: dict[tuple[str, ...], list[tuple[str, dict[str, float | None]]]] = defaultdict(list)
    for row in wanted:  # the clean ones come first, and a condition's clean points before its others
        measured = cast("Measurement", results.measure(row))
        *setup, condition, located = key = tuple(row.key.values())
        rows[key] = summary = dict(measured.summary())
        roc = summary.pop("roc", {})
        if condition == CLEAN:
            curves.append(measured.curve() if isinstance(measured, SearchMeasurement) else {**row.key, **roc})
        outcomes[key] = by_condition[row.key["eyes"], condition, located][row] = measured.outcome(summary)
        clean, with_clean_points = (*setup, CLEAN, CLEAN), (*setup, condition, CLEAN)
        summary["change"] = _changes(outcomes[clean], outcomes[key]) if condition != CLEAN else {}
        is_split = located == DEGRADED and with_clean_points in outcomes
        summary["locator_change"] = _changes(outcomes[with_clean_points], outcomes[key]) if is_split else {}
        cosines = results["cosine"][row.index[:2]] if condition != CLEAN else np.zeros(0)
        summary["mean_cosine"] = _mean(cosines[np.isfinite(cosines)].tolist())
        by_group += breakdowns(measured, groupings)
        if condition in axis_of:
            rates = _rejections(measured, summary, rows[clean]) | {"mcei": summary["mean_cosine"]}
            errors[*setup, located].append((axis_of[condition], rates))
    differences = [one for own in by_condition.values() for one in all_differences(own)]
    part = {"results": [*rows.values()], "differences": differences, "breakdowns": by_group, "curves": curves}
    means = [_means(*own) for own in errors.items()]
    return part | {"confidence": results.settings.confidence}, means, _overall(outcomes, rate)


def _overall(outcomes: Mapping[tuple[str, ...], Outcome], rate: str) -> Overall:
    """A condition's degraded points come after its clean ones, and so replace them."""
    systems: dict[tuple[str, ...], dict[str, Outcome]] = defaultdict(dict)
    for (*setup, condition, _), outcome in outcomes.items():
        if condition != CLEAN and rate in outcome.estimates:
            systems[tuple(setup)][condition] = outcome
    rows, means = [], {}
    for at, (system, own) in enumerate(systems.items()):
        row, first = Row((at,), dict(zip(FACTORS, system, strict=True))), next(iter(own.values()))
        mean = mean_estimate([outcome.estimates[rate] for outcome in own.values()])
        means[row] = first._replace(estimates={rate: mean}, rank=None)
        rows.append({**row.key, rate: mean.value, f"{rate}_interval": first.bootstrap.interval(mean)})
    return Overall(results=rows, differences=all_differences(means))


def discard(
    bench: Bench, results: ResultSet, exposed: Sequence[Exposed], clean: ResultSet, rows: Sequence[Mapping[str, Any]]
) -> list[Discard]:
    """Error against discard of the clean rows, and by the locator's confidence over all degraded pictures."""
    lanes = {}
    for one in (one for one in exposed if one.located == DEGRADED):
        lane = bench.lanes[one.lane]._replace(probes=one.probes)
        lanes[lane.recognizer, lane.condition.label, one.condition] = lane
    pooled: dict[tuple[str, ...], list[Rated]] = defaultdict(list)
    for row in (
        row for row in results.rows if row.key["located"] == DEGRADED and results.threshold_of(row) is not None
    ):
        recognizer, eyes, committee, condition, _ = row.key.values()
        pooled[recognizer, eyes, committee].append(Rated(row, *confidences(lanes[recognizer, eyes, condition])))
    found = (error_against_discard(results, own, results.threshold_of(own[0].row) or 0) for own in pooled.values())
    return [*discards(bench, clean.dataset, rows), *filter(None, found)]


def _changes(first: Outcome, second: Outcome) -> dict[str, Any]:
    return {rate: moved for rate in _PAIRED if (moved := change(first, second, rate))}


def _rejections(measured: Measurement, row: Mapping[str, Any], clean: Mapping[str, Any]) -> dict[str, float | None]:
    """The FRR at each FMR that the clean row can measure. Where too few faces are left to, it is at that threshold."""
    return {
        rate_name("fnmr", own["target"]): measured.point(usual["threshold"])["frr"]
        if own["frr"] is None
        else own["frr"]
        for own, usual in zip(row["fnmr_at_fmr"], clean["fnmr_at_fmr"], strict=True)
        if usual["threshold"] is not None
    }


def _means(setup: tuple[str, ...], levels: Sequence[tuple[str, Mapping[str, float | None]]]) -> Means:
    axes = dict.fromkeys(axis for axis, _ in levels)
    means = {
        name: _mean([_mean([rates[name] for own, rates in levels if own == axis]) for axis in axes])
        for name in levels[0][1]
    }
    key, mcei = dict(zip((*FACTORS, "located"), setup, strict=True)), means.pop("mcei")
    return {**key, "mvce": means, "mcei": mcei}  # type: ignore[typeddict-item]


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return number(np.mean(known)) if known else None
