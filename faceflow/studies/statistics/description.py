"""All the statistics of a run, and of repeated splits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from faceflow.errors import InputError, suggestion
from faceflow.experiment.statistics import Statistics
from faceflow.studies.statistics import paper
from faceflow.studies.statistics.attempts import with_counts
from faceflow.studies.statistics.breakdowns import breakdowns
from faceflow.studies.statistics.differences import Resampled, all_differences
from faceflow.studies.statistics.groupings import column_key, common_groupings, localisation_groupings
from faceflow.studies.statistics.measurement import Measurement
from faceflow.studies.statistics.rates import RATES, rates_of
from faceflow.studies.statistics.run import FACTORS, Run
from faceflow.studies.statistics.schema import Description, OverSplits, Point, SplitRow

if TYPE_CHECKING:
    import xarray as xr


def check_settings(settings: Statistics, recognizers: Iterable[str], columns: Iterable[str]) -> None:
    """Refuse, before any work, a threshold or breakdown for something that the experiment does not have."""
    recognizers, columns = list(recognizers), [column_key(column) for column in columns]
    for name in settings.threshold if isinstance(settings.threshold, dict) else ():
        if name not in recognizers:
            raise InputError(
                f"[statistics] threshold: no recognizer is named {name!r}. {suggestion(name, recognizers)}"
            )
    for name in settings.breakdowns or ():
        if column_key(name) not in columns:
            problem = f"the manifest has no group column {name!r}"
            raise InputError(f"[statistics] breakdowns: {problem}. {suggestion(name, columns)}")


def describe(dataset: xr.Dataset, settings: Statistics, seed: int = 0) -> Description:
    """The statistics of a results.zarr. Only one result row's distances are in memory at a time."""
    run = Run(with_counts(dataset), settings, seed)
    rows = run.rows()
    common = common_groupings(run)
    groupings = [common + localisation_groupings(run, eyes) for eyes in range(len(run["eyes"]))]
    singles: dict[tuple[int, int], tuple[Point, str]] = {}
    results, curves, by_group, resampled = {}, {}, {}, {}
    for row in sorted(rows, key=lambda row: row.key["committee"] != "single"):
        measurement = Measurement(row)
        results[row], curves[row] = measurement.result(), measurement.curve()
        by_group[row] = breakdowns(measurement, groupings[row.index[1]])
        resampled[row] = Resampled(row, measurement.estimates)
        if row.index[:2] in singles:
            results[row]["restored"] = measurement.restored(*singles[row.index[:2]])
        elif row.key["committee"] == "single" and (working := measurement.working_threshold()):
            singles[row.index[:2]] = measurement.point(working[0]), working[1]
    return Description(
        results=[results[row] for row in rows],
        differences=all_differences([resampled[row] for row in rows]),
        rank_changes=paper.rank_changes(rows),
        extremity=paper.extremity(run, rows),
        localisation=paper.localisation(run),
        time_lapse=paper.time_lapse(run),
        breakdowns=[breakdown for row in rows for breakdown in by_group[row]],
        curves=[curves[row] for row in rows],
        confidence=settings.confidence,
    )


def across_splits(splits: Sequence[Sequence[Mapping[str, Any]]]) -> list[SplitRow]:
    """Each rate's spread, from the "results" of each split. They share subjects: the SD gives no standard error."""
    rates: dict[tuple[str, ...], list[dict[str, float]]] = defaultdict(lambda: [{} for _ in splits])
    for place, rows in enumerate(splits):
        for row in rows:
            rates[tuple(row[factor] for factor in FACTORS)][place] = rates_of(row)
    return [
        SplitRow(
            recognizer=recognizer,
            eyes=eyes,
            committee=committee,
            splits=len(splits),
            rates={
                name: _over_splits([split.get(name) for split in measured])
                for name in RATES
                if any(name in split for split in measured)
            },
        )
        for (recognizer, eyes, committee), measured in rates.items()
    ]


def _over_splits(values: list[float | None]) -> OverSplits:
    known = [value for value in values if value is not None]
    sd = float(np.std(known, ddof=1)) if len(known) > 1 else None
    return OverSplits(mean=float(np.mean(known)), sd=sd, min=min(known), max=max(known), values=values)
