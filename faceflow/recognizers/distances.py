"""Distances between templates that are plain vectors."""

import numpy as np

from faceflow.arrays import Array


def euclidean(probes: Array, gallery: Array) -> Array:
    """(probes, gallery) float32 from rows of equal length."""
    probes, gallery = probes.astype(np.float64), gallery.astype(np.float64)  # float32 would cancel near zero
    squares = np.square(probes).sum(1)[:, None] + np.square(gallery).sum(1) - 2 * probes @ gallery.T
    return np.asarray(np.sqrt(np.maximum(squares, 0)), np.float32)
