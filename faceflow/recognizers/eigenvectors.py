"""The principal components of normalised faces, in bounded memory."""

import numpy as np

from faceflow.arrays import Array, Pixels
from faceflow.errors import InputError
from faceflow.faces.alignment import Crop
from faceflow.faces.normalisation import equalise_crops, standardise

MOST_COMPONENTS = 2000
MOST_EXACT_FACES = 4000  # beyond this the Gram matrix costs too much, and the leading components are iterated
MOST_ITERATED_COMPONENTS = 1000
_SLAB = 1024


def normalise(crops: Pixels, crop: Crop) -> Array:
    """(n, pixels) float32: masked, equalised and standardised."""
    return standardise(*equalise_crops(crops, crop))


def component_count(faces: int, most: int | None) -> int:
    """How many components so many faces give at most."""
    cap = MOST_COMPONENTS if faces <= MOST_EXACT_FACES else MOST_ITERATED_COMPONENTS
    return max(min(faces - 1, most or cap, cap), 1)


def principal_components(crops: Pixels, crop: Crop, most: int | None = None) -> tuple[Array, Array, Array]:
    """The mean face (pixels,), unit eigenvectors (pixels, k) and their variances (k,), largest first."""
    pixels, moments = equalise_crops(crops, crop)
    slabs = [slice(start, start + _SLAB) for start in range(0, len(pixels), _SLAB)]
    mean = sum(standardise(pixels[rows], moments[rows]).sum(0, np.float64) for rows in slabs) / len(pixels)
    solve = _exact if len(pixels) <= MOST_EXACT_FACES else _iterated
    vectors, squares = solve(pixels, moments, np.asarray(mean), component_count(len(pixels), most))
    if not len(squares):
        raise InputError("Training needs at least two different faces. Add rows with the role 'train'.")
    return np.asarray(mean), vectors, squares / (len(pixels) - 1)


def leading(symmetric: Array, most: int) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(symmetric)
    kept = np.flatnonzero(values > max(values[-1] * 1e-9, 1e-6))[::-1][:most]
    return values[kept], vectors[:, kept]


def _exact(pixels: Pixels, moments: Array, mean: Array, most: int) -> tuple[Array, Array]:
    slabs = [slice(start, start + _SLAB) for start in range(0, pixels.shape[1], _SLAB)]
    gram = np.zeros((len(pixels), len(pixels)))
    for columns in slabs:
        centred = standardise(pixels[:, columns], moments) - mean[columns]
        gram += centred @ centred.T
    squares, mixtures = leading(gram, most)
    mixtures = (mixtures / np.sqrt(squares)).astype(np.float32)
    vectors = np.empty((pixels.shape[1], len(squares)), np.float32)
    for columns in slabs:
        vectors[columns] = (standardise(pixels[:, columns], moments) - mean[columns].astype(np.float32)).T @ mixtures
    return vectors, squares


def _iterated(pixels: Pixels, moments: Array, mean: Array, most: int) -> tuple[Array, Array]:
    """Randomised subspace iteration (Halko, Martinsson and Tropp, 2011), one slab of faces at a time."""
    from scipy.linalg import qr  # numpy's works in float64, and makes several copies

    centre = mean.astype(np.float32)

    def scatter_times(basis: Array) -> Array:
        product = np.zeros_like(basis, order="F")
        for start in range(0, len(pixels), _SLAB):
            centred = standardise(pixels[start : start + _SLAB], moments[start : start + _SLAB])
            centred -= centre
            product += ((centred @ basis).T @ centred).T
        return product

    basis = np.random.default_rng(0).standard_normal((len(mean), most + 100), np.float32)
    for _ in range(2):
        basis = qr(scatter_times(basis), overwrite_a=True, mode="economic", check_finite=False)[0]
    squares, turn = leading((basis.T @ scatter_times(basis)).astype(np.float64), most)
    return basis @ turn.astype(np.float32), squares
