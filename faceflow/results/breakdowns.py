"""A result row's rates by group of tests, at one common threshold."""

from typing import Any

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.score_files.matrix import Pairs
from faceflow.metrics.bootstrap import Estimate
from faceflow.results.group_schema import Breakdown
from faceflow.results.groupings import Grouping
from faceflow.results.measurement import Measurement
from faceflow.results.rates import number


def breakdowns(measured: Measurement, groupings: list[Grouping]) -> list[Breakdown]:
    threshold, basis = measured.working_threshold() or (None, None)
    found = []
    for grouping in groupings:
        overall, within = (_false_matches(measured, grouping, threshold, inside) for inside in (False, True))
        groups = [
            _group(measured, label, grouping.tests == at, threshold, fmr=overall[at], fmr_within=within[at])
            for at, label in enumerate(grouping.labels)
        ]
        by, kind, key = grouping.by, grouping.kind, measured.row.search_key  # or a region's
        found.append(Breakdown(**key, by=by, kind=kind, threshold=number(threshold), basis=basis, groups=groups))
    return found


def _false_matches(
    measured: Measurement, grouping: Grouping, threshold: float | None, inside: bool
) -> list[Estimate | None]:
    """Each group's FMR: against every entry, or `inside` the group. Bins do not say whose their distances are."""
    results, pairs, bootstrap = measured.results, measured.impostors, measured.results.bootstrap
    groups, of_test, of_entry = grouping[2:]
    if threshold is None or not isinstance(pairs, Pairs) or (inside and of_entry is None):
        return [None] * len(groups)
    owners = [of_test[pairs.probe]]
    if inside and of_entry is not None:
        owners[0][owners[0] != of_entry[pairs.entry]] = -1
    elif results.symmetric:
        owners.append(np.where(owners[0] == of_test[pairs.entry], -1, of_test[pairs.entry]))

    def tally(chosen: Array) -> Array:
        """(group, unit) the chosen pairs, under each of their two subjects."""
        counts = np.zeros(len(groups) * bootstrap.units)
        for owner in owners:
            own = np.flatnonzero(chosen & (owner >= 0))
            for subject in (results.probe_subject[pairs.probe[own]], results.gallery_subject[pairs.entry[own]]):
                counts += np.bincount(owner[own] * bootstrap.units + subject % bootstrap.units, minlength=len(counts))
        return counts.reshape(len(groups), -1)

    accepted, compared = tally(pairs.distance <= np.float64(threshold)), tally(~np.isnan(pairs.distance))
    return [
        bootstrap.pair_rate(float(events.sum() / total.sum()), events, total, int(total.sum()) // 2)
        if total.any()
        else None
        for events, total in zip(accepted, compared, strict=True)
    ]


def _group(measured: Measurement, label: str, tests: Array, threshold: float | None, **rates: Estimate | None) -> Any:
    """A `Group`, with these rates too."""
    results, genuine, mated = measured.results, measured.genuine, tests & measured.mated
    rate, subject = results.bootstrap.rate, results.probe_subject
    own = (tests[genuine.probe] | (results.symmetric and tests[genuine.entry])) & ~np.isnan(genuine.distance)
    rates["rank1"] = None if measured.rank is None else rate(measured.rank[mated] == 1, subject[mated])
    rejected = genuine.distance[own] > np.float64(np.nan if threshold is None else threshold)
    rates["fnmr"] = None if threshold is None else rate(rejected, subject[genuine.probe[own]])
    return {
        "label": label,
        "probes": int(tests.sum()),
        "mated": int(mated.sum()),
        "subjects": len(np.unique(subject[tests])),
        "failed": int(measured.attempts.unusable[tests].sum()),
        "failed_comparisons": round(float(measured.attempts.failed[:, tests].sum())),
        **measured.with_intervals(*rates, among=rates),
    }
