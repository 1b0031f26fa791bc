"""Kernels for lists of up to tens of millions of pairs."""

import numpy as np

from faceflow.arrays import Array
from faceflow.jit import fast_kernel, kernel


@kernel
def grouped(keys: Array, count: int) -> tuple[Array, Array]:
    """A stable order of `keys`, which lie below `count`, and the (count + 1,) places in it where each key starts."""
    starts = np.zeros(count + 1, np.int64)
    for key in keys:
        starts[key + 1] += 1
    for key in range(count):
        starts[key + 1] += starts[key]
    order, ends = np.empty(len(keys), np.int32), starts.copy()
    for at in range(len(keys)):
        order[ends[keys[at]]] = at
        ends[keys[at]] += 1
    return order, starts


@fast_kernel
def minus_dots(
    probes: Array, pane: Array, pairs: Array, probe: Array, position: Array, places: Array, distances: Array
) -> None:
    """Fill in `distances` for those of `pairs` whose `position` has one of the `places` in the pane."""
    for pair in pairs:
        if places[position[pair]] >= 0:
            one, other, total = probes[probe[pair]], pane[places[position[pair]]], np.float32(0)
            for at in range(len(one)):
                total += one[at] * other[at]
            distances[pair] = -total
