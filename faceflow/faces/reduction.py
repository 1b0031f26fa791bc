"""The reduced copies of an image that face detectors search."""

import cv2
import numpy as np

from faceflow.arrays import Array, Pixels


class Reduced:
    """`image` is the original, area-reduced by `factor` but never enlarged."""

    def __init__(self, original: Pixels, factor: float) -> None:
        image: Array = original
        halvings = 1
        while factor * halvings <= 0.5 and min(image.shape[:2]) >= 2:  # OpenCV halves far faster than it resizes
            height, width = image.shape[0] // 2, image.shape[1] // 2
            image = cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
            halvings *= 2
        before = np.array(image.shape[1::-1])
        after = np.maximum(np.rint(before * min(factor * halvings, 1)), 1).astype(int)
        self.image = np.asarray(cv2.resize(image, after.tolist(), interpolation=cv2.INTER_AREA), np.uint8)
        self.step = halvings * before / after  # a pixel's width and height, in the original

    def to_original(self, points: Array) -> Array:
        """Points (..., 2) of the reduced copy, in the original."""
        return np.asarray((points + 0.5) * self.step - 0.5)
