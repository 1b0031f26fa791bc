"""The perturbation grid: where each eye is tried."""

from dataclasses import dataclass
from functools import cache
from math import isqrt

import numpy as np

from faceflow.arrays import Array


@dataclass(frozen=True)
class Grid:
    """`points` places for each eye, so points ** 2 pairs; pair i * points + j has eye 1 at place i and eye 2 at j."""

    points: int
    window: float  # its width in eye distances
    window_pixels: float | None = None  # where given, in the place of `window`

    @property
    def pairs(self) -> int:
        return self.points**2

    @property
    def centre(self) -> int:
        """The unperturbed pair."""
        return self.pairs // 2

    def reach(self, eye_distance: float) -> float:
        """How far an eye moves along each axis, in pixels."""
        return (self.window_pixels - 1) / 2 if self.window_pixels else self.window / 2 * eye_distance

    def offsets(self, eye_distance: float) -> Array:
        """(pairs, eye, xy) in pixels."""
        return _unit_pairs(self.points) * self.reach(eye_distance)

    def weights(self) -> Array:
        """(pairs,) a Gaussian of both offsets with an SD of half the reach, summing to 1."""
        weights = np.exp(-2 * np.square(_unit_pairs(self.points)).sum((1, 2)))
        return np.asarray(weights / weights.sum())


@cache
def lattice(points: int) -> Array:
    """(points, xy) within -1..1: a square lattice and the centres of its cells, which together make a chequerboard."""
    steps = (isqrt(2 * points - 1) - 1) // 2
    span = range(-steps, steps + 1)
    return np.array([(x, y) for y in span for x in span if (x + y) % 2 == 0]) / max(steps, 1)


@cache
def _unit_pairs(points: int) -> Array:
    places = lattice(points)
    return np.stack([np.repeat(places, points, axis=0), np.tile(places, (points, 1))], axis=1)
