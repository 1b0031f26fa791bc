"""Scan a large gallery in int8, and score exactly only the entries that could change a committee's verdict.

For templates whose distance is minus their dot product. An entry is passed over only where its int8 distance is more
than six SDs of the rounding error away from mattering, so ranks, votes and candidate lists are those of float32.
The error of a soft minimum is a weighted mean of its distances' errors, so the same margin serves it.
Only the impostors' bins of `nearest` and `soft` keep int8 values. The reported error bounds leave that rounding out.
"""

from dataclasses import dataclass

import numpy as np

from faceflow.arrays import Array, Pixels
from faceflow.jit import fast_kernel
from faceflow.matching.committees import Rules, Tally
from faceflow.matching.integer_product import IntegerProduct, quantise
from faceflow.matching.scanning import NEAREST, SOFT, Scan, scan
from faceflow.matching.softening import decay, soft_minimum

LEAST_ENTRIES, LEAST_FACES = 4096, 100  # below either, float32 alone is as fast
_SAFETY = 6
_TILE = 256  # entries at a time: their products stay in cache


@dataclass(frozen=True)
class Rounded:
    """Gallery templates as bytes about 128."""

    values: Pixels
    steps: Array
    longest: float

    @classmethod
    def of(cls, templates: Array) -> "Rounded":
        integers, steps = quantise(templates, axis=1)
        return cls(integers.view(np.uint8) ^ np.uint8(128), steps, _longest(templates))

    def select(self, which: Array) -> "Rounded":
        return Rounded(self.values[which], self.steps[which], self.longest)


def _longest(templates: Array) -> float:
    return float(np.sqrt(np.einsum("nk,nk->n", templates, templates).max()))


class Screen:
    """One probe's perturbations, ready for any number of gallery blocks. `mean` is (1, length), for that committee."""

    def __init__(self, templates: Array, weights: Array, centre: int, rules: Rules, mean: Array | None = None) -> None:
        self._templates, self._weights, self._centre, self._rules = templates, weights, centre, rules
        integers, step = quantise(templates.reshape(1, -1), axis=1)
        integers = integers.reshape(templates.shape)
        self._step, self._longest = step[0], _longest(templates)
        self._product = IntegerProduct(np.ascontiguousarray(integers.T))
        self._offsets = 128 * integers.sum(1, np.int32)
        self._shares = (weights / weights.sum()).astype(np.float32)
        linear = [templates[centre], weights @ templates, *(() if mean is None else mean)]
        self._linear = -np.array(linear, np.float32)

    def scan(
        self, templates: Array, rounded: Rounded, subjects: Array, so_far: Tally | None, mate: Array
    ) -> tuple[Scan, Array]:
        """The scan, and its standings before any was made exact, which do not depend on the blocks' order.

        `so_far` covers the mates and the earlier blocks. `mate` is the mates' `Tally.best()`, or NO_MATE.
        """
        error = np.hypot(self._step * rounded.longest, rounded.steps.max() * self._longest) / np.sqrt(12)
        margin = np.float32(_SAFETY * error)
        limits, rules = np.full(len(self._templates), np.inf, np.float32), self._rules
        if so_far is not None:
            limits = np.maximum(so_far.votes["distance"], so_far.closest["distance"][-1]) + margin
        nearest, wanted, sums = np.empty(len(templates), np.float32), np.empty(len(templates), bool), np.zeros(3)
        scales, has_soft = -self._step * rounded.steps, "soft" in rules.scoring
        soft = np.empty_like(nearest) if has_soft and rules.temperature else nearest
        for start in range(0, len(templates), _TILE):
            tile = slice(start, start + _TILE)
            products = self._product(rounded.values[tile]), self._offsets, scales[tile]
            _sift(*products, limits, nearest[tile], wanted[tile], sums)
            if soft is not nearest:
                _soften(*products, self._shares, np.float32(rules.temperature), nearest[tile], soft[tile])
        single, weighted, *mean = (templates @ vector for vector in self._linear)
        rough = np.stack([single, nearest, weighted, *[soft] * has_soft, *mean])
        for committee in (NEAREST, SOFT) if has_soft else (NEAREST,):
            listed = so_far.candidates[committee]["distance"] if so_far else np.zeros(0)
            last = listed[-1] if len(listed) == rules.candidates else np.inf
            wanted |= rough[committee] <= last + margin
            wanted |= np.abs(rough[committee] - np.broadcast_to(mate, len(rough))[committee]) <= margin
        wanted[0] |= not wanted.any()
        columns = np.flatnonzero(np.isin(subjects, subjects[wanted]))
        distances = self._templates @ -templates[columns].T
        exact = scan(distances, self._weights, self._centre, rules.k)
        standings, variant = rough.copy(), np.zeros(len(templates), np.int32)
        standings[NEAREST, columns], variant[columns] = exact.standings[NEAREST], exact.variant
        if has_soft:
            standings[SOFT, columns] = soft_minimum(
                distances, self._weights, exact.standings[NEAREST], rules.temperature
            )
        columns = np.append(columns, -1)
        votes, closest = columns[exact.vote_column], columns[exact.close_column]
        return Scan(standings, variant, sums, votes, exact.vote_distance, closest, exact.close_distance), rough


@fast_kernel
def _sift(
    products: Array, offsets: Array, scales: Array, limits: Array, nearest: Array, wanted: Array, sums: Array
) -> None:
    """`products` is (entry, perturbation). An entry is wanted if any of its distances is within that one's limit."""
    for entry in range(len(products)):
        row, scale = products[entry], scales[entry]
        top, within = np.int32(-(2**31)), np.int32(0)
        total, squares = np.float32(0), np.float32(0)
        for variant in range(len(row)):
            product = np.int32(row[variant] - offsets[variant])
            distance = np.float32(product) * scale
            top = max(top, product)
            within = np.int32(within | np.int32(distance <= limits[variant]))
            total += distance
            squares += distance * distance
        nearest[entry], wanted[entry] = np.float32(top) * scale, within != 0
        sums[0] += len(row)
        sums[1] += total
        sums[2] += squares


@fast_kernel
def _soften(
    products: Array, offsets: Array, scales: Array, shares: Array, temperature: np.float32, nearest: Array, soft: Array
) -> None:
    for entry in range(len(products)):
        row, scale, least, total = products[entry], scales[entry], nearest[entry], np.float32(0)
        for variant in range(len(row)):
            distance = np.float32(np.int32(row[variant] - offsets[variant])) * scale
            total += shares[variant] * decay((distance - least) / temperature)
        soft[entry] = least - temperature * np.log(total)
