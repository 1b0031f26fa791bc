"""The shape model: a mean and its principal modes. A shape is a complex vector of points, x + yj."""

import numpy as np

from faceflow.arrays import Array

MOST_MODES = 96
KEPT_VARIANCE = 0.995


def pose(mean: Array, shapes: Array) -> tuple[Array, Array]:
    """The similarity z -> a z + b that best carries `mean` onto each of `shapes` (n, points), as two (n, 1)."""
    centred = mean - mean.mean()
    scale = (shapes @ centred.conj())[:, None] / np.vdot(centred, centred).real
    return scale, shapes.mean(axis=1, keepdims=True) - scale * mean.mean()


def as_reals(shapes: Array) -> Array:
    """(..., points) complex as (..., 2 points) floats."""
    return np.ascontiguousarray(shapes, np.complex128).view(np.float64)


def modes(shapes: Array, mean: Array) -> Array:
    """(modes, points) complex, orthonormal as reals: four that move, turn and scale `mean`, then the principal ones."""
    scale, shift = pose(mean, shapes)
    _, spread, vectors = np.linalg.svd(as_reals((shapes - shift) / scale - mean), full_matrices=False)
    explained = np.cumsum(np.square(spread))
    count = min(int(np.searchsorted(explained, KEPT_VARIANCE * explained[-1])) + 1, MOST_MODES)
    ones, centred = np.ones_like(mean), mean - mean.mean()
    rigid = as_reals(np.stack([ones, ones * 1j, centred, centred * 1j]))
    rigid /= np.linalg.norm(rigid, axis=1, keepdims=True)
    return np.concatenate([rigid, vectors[:count][spread[:count] > 1e-6]]).view(np.complex128)


def complete(shapes: Array) -> Array:
    """`shapes` (n, points) with each NaN point at its likeliest place, given the shape's other points."""
    missing = np.isnan(shapes)
    if not missing.any():
        return shapes
    values = as_reals(np.where(missing, np.nanmean(shapes, axis=0), shapes))
    unknown = np.repeat(missing, 2, axis=1)
    for _ in range(5):
        mean, covariance = values.mean(axis=0), np.cov(values.T, bias=True)
        noise = 1e-2 * covariance.diagonal().mean() + 1e-9
        precision = np.linalg.inv(covariance + noise * np.eye(len(mean)))
        for row in np.flatnonzero(missing.any(axis=1)):
            lost = unknown[row]
            pull = precision[np.ix_(lost, ~lost)] @ (values[row] - mean)[~lost]
            values[row, lost] = mean[lost] - np.linalg.solve(precision[np.ix_(lost, lost)], pull)
    return values.view(np.complex128)


def mirror_order(mean: Array, axis: float, tolerance: float) -> Array | None:
    """The point that each becomes when a face is mirrored about x = `axis`, or None for a lopsided scheme."""
    from scipy.optimize import linear_sum_assignment

    gaps = np.abs(mean[:, None] - (2 * axis - mean.conj()))
    points, order = linear_sum_assignment(np.square(gaps))
    symmetric = (order[order] == points).all() and gaps[points, order].max() < tolerance
    return np.asarray(order) if symmetric else None
