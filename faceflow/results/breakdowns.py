"""A result row's rates by group of tests, at one common threshold."""

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.score_files.matrix import Pairs
from faceflow.metrics.bootstrap import Estimate
from faceflow.results.groupings import Grouping, Members
from faceflow.results.measurement import Measurement
from faceflow.results.rates import number
from faceflow.results.schema import Breakdown, Group


def breakdowns(measured: Measurement, groupings: list[Grouping]) -> list[Breakdown]:
    threshold, basis = measured.working_threshold() or (None, None)
    found = []
    for by, kind, groups in groupings:
        overall, within = (_false_matches(measured, groups, threshold, inside) for inside in (False, True))
        rates = [_group(measured, *own, threshold) for own in zip(groups, overall, within, strict=True)]
        key = measured.row.search_key  # or a region's
        found.append(Breakdown(**key, by=by, kind=kind, threshold=number(threshold), basis=basis, groups=rates))
    return found


def _false_matches(
    measured: Measurement, groups: list[Members], threshold: float | None, inside: bool
) -> list[Estimate | None]:
    """Each group's FMR: against every entry, or `inside` the group. Bins do not say whose their distances are."""
    results, pairs, bootstrap = measured.results, measured.impostors, measured.results.bootstrap
    if threshold is None or not isinstance(pairs, Pairs) or (inside and all(one.gallery is None for one in groups)):
        return [None] * len(groups)
    of_test, of_entry = np.full(len(results), -1), np.full(len(results.gallery_subject), -1)
    for place, members in enumerate(groups):
        of_test[members.probes], of_entry[[] if members.gallery is None else members.gallery] = place, place
    owners = [of_test[pairs.probe]]
    if inside:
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


def _group(
    measured: Measurement, members: Members, fmr: Estimate | None, within: Estimate | None, threshold: float | None
) -> Group:
    results, genuine, tests, mated = measured.results, measured.genuine, members.probes, members.probes & measured.mated
    rate, subject = results.bootstrap.rate, results.probe_subject
    rank1 = None if measured.rank is None else rate(measured.rank[mated] == 1, subject[mated])
    own = (tests[genuine.probe] | (results.symmetric and tests[genuine.entry])) & ~np.isnan(genuine.distance)
    fnmr = (
        None if threshold is None else rate(genuine.distance[own] > np.float64(threshold), subject[genuine.probe[own]])
    )
    return Group(
        label=members.label,
        probes=int(tests.sum()),
        mated=int(mated.sum()),
        subjects=len(np.unique(subject[tests])),
        failed=int(measured.attempts.unusable[tests].sum()),
        failed_comparisons=round(float(measured.attempts.failed[:, tests].sum())),
        rank1=rank1.value if rank1 else None,
        rank1_interval=measured.interval(rank1),
        fnmr=fnmr.value if fnmr else None,
        fnmr_interval=measured.interval(fnmr),
        fmr=fmr.value if fmr else None,
        fmr_interval=measured.interval(fmr),
        fmr_within=within.value if within else None,
        fmr_within_interval=measured.interval(within),
    )
