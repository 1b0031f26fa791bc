"""Fisherfaces (Belhumeur, Hespanha and Kriegman, 1997), trained on perturbed copies if asked (Shan et al., 2004)."""

from itertools import product

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.errors import InputError
from faceflow.recognizers.base import TrainingSet
from faceflow.recognizers.eigenvectors import MOST_COMPONENTS, normalise, principal_components
from faceflow.recognizers.options import number, whole_number
from faceflow.recognizers.subspace import Subspace, linear_model

_STEPS = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1))
_STEPS_AN_EYE = {1: 1, 25: 5, 81: 9}
_PCA_FACES = 2000  # a larger training set gives its principal components from a sample
_SLAB = 512


class LDA(Subspace):
    """PCA to `components`, then Fisher's discriminants. The distance is minus the cosine.

    `shrinkage` is the share of the within-subject scatter that is replaced by a sphere. `copies` of each training
    image are cut with each eye moved by `step` eye distances to its 4 neighbours (25) or its 8 (81).
    """

    def __init__(self, components: int = 500, shrinkage: float = 0.1, copies: int = 1, step: float = 0.04) -> None:
        self.components = whole_number("components", components, 2, MOST_COMPONENTS)
        self.shrinkage = number("shrinkage", shrinkage, 0, 1)
        if type(copies) is not int or copies not in _STEPS_AN_EYE:
            raise ValueError(f"copies must be 1, 25 or 81, not {copies!r}.")
        steps = _STEPS[: _STEPS_AN_EYE[copies]]
        self.training_offsets = number("step", step, 0.001, 0.25) * np.array(list(product(steps, steps)), float)

    def train(self, faces: TrainingSet) -> Arrays:
        subjects = np.unique(faces.subjects, return_inverse=True)[1]
        count, classes = len(subjects), int(subjects.max(initial=0)) + 1
        if classes < 3:
            raise InputError("LDA needs at least three training subjects. Add rows with the role 'train'.")
        sample = np.sort(np.random.default_rng(0).permutation(count)[:_PCA_FACES])
        mean, vectors, _ = principal_components(faces.crops[sample], self.crop, self.components)
        if not self.shrinkage:  # the within-subject scatter has no more dimensions than this
            vectors = vectors[:, : max(count - classes, 1)]
        size = vectors.shape[1]
        sums, scatter = np.zeros((classes, size)), np.zeros((size, size))
        for start in range(0, count, _SLAB):
            rows = (normalise(faces.crops[start : start + _SLAB], self.crop) - mean.astype(np.float32)) @ vectors
            np.add.at(sums, subjects[start : start + _SLAB], rows)
            scatter += rows.T.astype(np.float64) @ rows
        centre, sizes = sums.sum(0) / count, np.bincount(subjects)[:, None]
        within = scatter - sums.T @ (sums / sizes)
        if np.trace(within) <= 1e-9 * np.trace(scatter):
            raise InputError(
                "LDA needs training subjects with two or more different images. "
                'Add some, or train on perturbed copies: {name = "lda", copies = 25}.'
            )
        axes = _discriminants(within, (sums / sizes - centre) * np.sqrt(sizes), self.shrinkage)
        return linear_model(mean + vectors @ centre.astype(np.float32), vectors @ axes.astype(np.float32))

    def training_bytes(self, training_images: int) -> int:
        sampled = min(training_images * len(self.training_offsets), _PCA_FACES)
        return super().training_bytes(sampled) + (2 * sampled + 10 * _SLAB) * self.crop.width * self.crop.height


def _discriminants(within: Array, means: Array, shrinkage: float) -> Array:
    """(size, at most classes - 1) axes, best first, along which the shrunk scatter `within` is white.

    `means` (classes, size) are centred and weighted so that their scatter is that between subjects.
    """
    spreads, turn = np.linalg.eigh(within)
    spreads = np.maximum((1 - shrinkage) * spreads + shrinkage * spreads.mean(), spreads[-1] * 1e-8)
    whitening = turn / np.sqrt(spreads)
    directions = np.linalg.svd(means @ whitening, full_matrices=False)[2][: len(means) - 1]
    return np.asarray(whitening @ directions.T)
