"""Paired differences between result rows on the same probes."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from faceflow.results.rates import FMR_TARGETS, UNDER_ERROR, rate_name
from faceflow.results.result_set import Outcome, Row
from faceflow.studies.statistics.schema import Change, FnmrChange, Rank1Change, RowDifference

_ALL_PAIRS_UP_TO = 40
"""With more result rows, only those that differ in one factor are paired."""


def all_differences(outcomes: Mapping[Row, Outcome]) -> list[RowDifference]:
    found = []
    for (one, first), (other, second) in combinations(outcomes.items(), 2):
        differs_in = [factor for factor in one.key if one.key[factor] != other.key[factor]]
        if len(outcomes) > _ALL_PAIRS_UP_TO and len(differs_in) > 1:
            continue
        rank1 = change(first, second, "rank1")
        if rank1 and first.rank is not None:
            before, after = (np.asarray(outcome.rank) == 1 for outcome in (first, second))
            rank1 = Rank1Change(**rank1, gained=int((after & ~before).sum()), lost=int((before & ~after).sum()))
        at_fmr = {target: change(first, second, rate_name("fnmr", target)) for target in FMR_TARGETS}
        fnmr = [FnmrChange(**moved, target=target) for target, moved in at_fmr.items() if moved]
        eer = change(first, second, "eer")
        own = RowDifference(
            first=one.search_key, second=other.search_key, differs_in=differs_in, rank1=rank1, eer=eer, fnmr=fnmr
        )
        for rate in ("accuracy", "frr", UNDER_ERROR):
            if moved := change(first, second, rate):
                own[rate] = moved  # type: ignore[literal-required]
        found.append(own)
    return found


def change(first: Outcome, second: Outcome, rate: str) -> Change | None:
    if rate not in first.estimates or rate not in second.estimates:
        return None
    moved = first.bootstrap.difference(first.estimates[rate], second.estimates[rate])
    return Change(difference=moved.value, interval=moved.interval, p_value=moved.p_value)
