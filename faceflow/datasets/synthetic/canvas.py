"""A picture measured in eye distances, and the brushes that paint on it."""

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike

from faceflow.arrays import Array
from faceflow.datasets.synthetic.anatomy import Lens

LEFT, TOP, RIGHT, BOTTOM = -1.75, -2.0, 1.75, 2.5


def ramp(values: Array) -> Array:
    """Coverage from 0 to 1 across an edge that lies where `values` is 0."""
    return np.minimum(np.maximum(values + 0.5, 0), 1)


class Canvas:
    """`planes` is (3, rows, columns) float32 BGR, with `scale` pixels to an eye distance."""

    def __init__(self, scale: float, colour: Array) -> None:
        self.scale = scale
        self.x = np.arange(LEFT, RIGHT, 1 / scale).astype(np.float32)
        self.y = np.arange(TOP, BOTTOM, 1 / scale).astype(np.float32)
        self.planes = np.empty((3, len(self.y), len(self.x)), np.float32)
        self.planes[:] = colour[:, None, None]

    def blobs(self, blobs: ArrayLike) -> Array:
        """(rows, columns): the sum of Gaussians given as rows of x, y, x radius, y radius, height."""
        x, y, radius_x, radius_y, height = np.asarray(blobs, np.float32).T[:, :, None]
        # The floor keeps the product clear of subnormal numbers, which are many times slower.
        across = np.exp(np.maximum(-0.5 * ((self.x - x) / radius_x) ** 2, -20))
        down = np.exp(np.maximum(-0.5 * ((self.y - y) / radius_y) ** 2, -20))
        return np.asarray((down * height).T @ across)

    def cover(self, coverage: Array, colour: Array, shade: Array | float = 1.0) -> None:
        """Lay `colour` times `shade` over the whole picture, as thickly as `coverage` says."""
        self.planes *= 1 - coverage
        self.planes += colour.astype(np.float32)[:, None, None] * (coverage * shade)

    def paint(
        self, lens: Lens, colour: ArrayLike, opacity: float = 1.0, blur: float = 0.0, within: Lens | None = None
    ) -> None:
        """Fill a lens, or the part of it `within` another. `blur` is the width of its edge."""
        margin = abs(lens.tilt) + abs(lens.droop) + blur
        rows = self._span(lens.y - lens.above - margin - TOP, lens.y + lens.below + margin - TOP)
        columns = self._span(lens.x - lens.half_width - LEFT, lens.x + lens.half_width - LEFT)
        sharpness = 1 / math.hypot(1 / self.scale, blur)
        coverage = opacity * self._coverage(lens, rows, columns, sharpness)
        if within is not None:
            coverage *= self._coverage(within, rows, columns, sharpness)
        window = self.planes[:, rows, columns]
        window += coverage * (np.asarray(colour, np.float32).reshape(-1, 1, 1) - window)

    def pixels(self, gain: Array) -> Array:
        """(rows, columns, 3) uint8, with each channel multiplied by its gain."""
        return cv2.merge([cv2.convertScaleAbs(p, alpha=255 * g) for p, g in zip(self.planes, gain, strict=True)])

    def _span(self, start: float, stop: float) -> slice:
        return slice(max(int(start * self.scale) - 1, 0), int(stop * self.scale) + 3)

    def _coverage(self, lens: Lens, rows: slice, columns: slice, sharpness: float) -> Array:
        upper, lower = lens.edges((self.x[columns] - lens.x) / lens.half_width)
        y = self.y[rows, None]
        return np.asarray(ramp((y - upper) * sharpness) - ramp((y - lower) * sharpness))
