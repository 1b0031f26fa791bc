"""Which tests two runs share, found without an object for each test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from faceflow.arrays import Array
from faceflow.metrics.counting import parts


class Coded(NamedTuple):
    """The column `values[places]`, which is too long to spell out."""

    values: Array
    places: Array


def common_places(first: Sequence[Array | Coded], second: Sequence[Array | Coded]) -> tuple[Array, Array] | None:
    """The places in each of the tests that agree in every column, in the second's order; None if all do, in order.

    Of tests that are alike, the first goes with the first, the second with the second, and so on.
    """
    mine, theirs = _keys(first, second)
    if np.array_equal(mine, theirs):
        return None
    my_order, their_order = _sort(mine), _sort(theirs)
    partner = np.full(len(theirs), -1, np.int32)
    for part in parts(len(theirs)):
        own = theirs[part]
        at = _firsts(mine, own) + part.start + np.arange(len(own)) - _firsts(theirs, own)
        found = at < len(mine)
        found[found] = mine[at[found]] == own[found]
        partner[their_order[part][found]] = my_order[at[found]]
    return partner[partner >= 0], np.flatnonzero(partner >= 0)


def _sort(keys: Array) -> Array:
    """Sort in place, and give the stable order. Where a key has room for its place, that is several times as fast."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        order = np.argsort(keys, kind="stable")
        keys.sort()
        return order
    keys <<= bits
    keys |= np.arange(len(keys), dtype=np.int32)
    keys.sort()
    order = keys.astype(np.int32) & (2**bits - 1)
    keys >>= bits
    return np.asarray(order)


def _firsts(keys: Array, wanted: Array) -> Array:
    """As `searchsorted` for sorted `wanted`, among the few keys that they span."""
    start, stop = keys.searchsorted(wanted[[0, -1]])
    return np.asarray(start + keys[start:stop].searchsorted(wanted))


def _keys(first: Sequence[Array | Coded], second: Sequence[Array | Coded]) -> list[Array]:
    """For each run (tests,): a number whose digits are the columns."""
    runs = [
        [one if isinstance(one, Coded) else Coded(one, np.arange(len(one))) for one in run] for run in (first, second)
    ]
    keys = [np.zeros(len(run[0].places), np.int64) for run in runs]
    for columns in zip(*runs, strict=True):
        codes, distinct = pd.factorize(np.concatenate([one.values.astype(object) for one in columns]))
        for key, digits, column in zip(keys, np.split(codes, [len(columns[0].values)]), columns, strict=True):
            for part in parts(len(key)):
                key[part] = key[part] * len(distinct) + digits.take(column.places[part])
    return keys
