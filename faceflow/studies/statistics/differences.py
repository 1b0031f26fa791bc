"""Paired differences between result rows on the same probes."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from faceflow.metrics.bootstrap import Estimate
from faceflow.studies.statistics.rates import FMR_TARGETS, rate_name
from faceflow.studies.statistics.run import FACTORS, Row
from faceflow.studies.statistics.schema import Change, Difference, FnmrChange, Rank1Change

_ALL_PAIRS_UP_TO = 40
"""With more result rows, only those that differ in one factor are paired."""


class Resampled(NamedTuple):
    row: Row
    estimates: dict[str, Estimate]


def all_differences(rows: list[Resampled]) -> list[Difference]:
    return [
        difference(first, second)
        for first, second in combinations(rows, 2)
        if len(rows) <= _ALL_PAIRS_UP_TO or len(_differs_in(first.row, second.row)) == 1
    ]


def difference(first: Resampled, second: Resampled) -> Difference:
    """The rows may be of two runs, if those have the same probes in the same order, and the same seed."""
    rank1 = None
    if moved := change(first, second, "rank1"):
        before, after = first.row.rank == 1, second.row.rank == 1
        gained, lost = int(np.count_nonzero(after & ~before)), int(np.count_nonzero(before & ~after))
        rank1 = Rank1Change(**moved, gained=gained, lost=lost)
    at_fmr = {target: change(first, second, rate_name("fnmr", target)) for target in FMR_TARGETS}
    return Difference(
        first=first.row.key,
        second=second.row.key,
        differs_in=_differs_in(first.row, second.row),
        rank1=rank1,
        eer=change(first, second, "eer"),
        fnmr=[FnmrChange(**moved, target=target) for target, moved in at_fmr.items() if moved],
    )


def change(first: Resampled, second: Resampled, rate: str) -> Change | None:
    if rate not in first.estimates or rate not in second.estimates:
        return None
    moved = first.row.run.bootstrap.difference(first.estimates[rate], second.estimates[rate])
    return Change(difference=moved.value, interval=moved.interval, p_value=moved.p_value)


def _differs_in(first: Row, second: Row) -> list[str]:
    return [factor for factor in FACTORS if first.key.get(factor) != second.key.get(factor)]
