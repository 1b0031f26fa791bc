"""A result row's rates by group of probes, at one common threshold."""

import numpy as np

from faceflow.arrays import Array
from faceflow.metrics.bootstrap import Estimate
from faceflow.studies.statistics.groupings import Grouping, Members
from faceflow.studies.statistics.measurement import Measurement
from faceflow.studies.statistics.run import Run, number
from faceflow.studies.statistics.schema import Breakdown, Group


def breakdowns(measurement: Measurement, groupings: list[Grouping]) -> list[Breakdown]:
    threshold, basis = measurement.working_threshold() or (None, None)
    impostors = None
    if groupings and threshold is not None and measurement.distance is not None:
        impostors = _Impostors(measurement.run, measurement.distance, threshold)
    return [
        Breakdown(
            **measurement.row.key,
            by=grouping.by,
            kind=grouping.kind,
            threshold=number(threshold),
            basis=basis,
            groups=[_group(measurement, members, threshold, impostors) for members in grouping.groups],
        )
        for grouping in groupings
    ]


class _Impostors:
    def __init__(self, run: Run, distance: Array, threshold: float) -> None:
        self._run = run
        self._compared = run.is_impostor & ~np.isnan(distance)
        self._accepted = run.is_impostor & (distance <= np.float64(threshold))

    def fmr(self, probes: Array, gallery: Array | slice) -> Estimate | None:
        """Among the chosen probes and gallery entries."""
        bootstrap = self._run.bootstrap
        one, other = self._run.probe_subject[probes], self._run.gallery_subject[gallery]
        events, pairs = (
            bootstrap.tally(one, chosen.sum(axis=1)) + bootstrap.tally(other, chosen.sum(axis=0))
            for chosen in (self._accepted[probes][:, gallery], self._compared[probes][:, gallery])
        )
        total = int(pairs.sum()) // 2
        return bootstrap.pair_rate(float(events.sum() / pairs.sum()), events, pairs, total) if total else None


def _group(measurement: Measurement, members: Members, threshold: float | None, impostors: _Impostors | None) -> Group:
    row, run, probes = measurement.row, measurement.run, members.probes
    rate, interval, subject = run.bootstrap.rate, run.bootstrap.interval, run.probe_subject
    rank1 = rate(row.rank[probes & run.mated] == 1, subject[probes & run.mated])
    fnmr = fmr = within = None
    if threshold is not None:
        genuine, probe = run["genuine"][row.index], run["genuine_probe"]
        done = probes[probe] & ~np.isnan(genuine)
        fnmr = rate(genuine[done] > np.float64(threshold), subject[probe[done]])
    if impostors:
        fmr = impostors.fmr(probes, slice(None))
        within = None if members.gallery is None else impostors.fmr(probes, members.gallery)
    return Group(
        label=members.label,
        probes=int(probes.sum()),
        mated=int((probes & run.mated).sum()),
        subjects=len(np.unique(subject[probes])),
        failed=int((row.failure[probes] > 0).sum()),
        failed_comparisons=round(float(measurement.attempts.failed[:, probes].sum())),
        rank1=rank1.value if rank1 else None,
        rank1_interval=interval(rank1),
        fnmr=fnmr.value if fnmr else None,
        fnmr_interval=interval(fnmr),
        fmr=fmr.value if fmr else None,
        fmr_interval=interval(fmr),
        fmr_within=within.value if within else None,
        fmr_within_interval=interval(within),
    )
