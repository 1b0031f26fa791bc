"""Eigenfaces, as the CSU Face Identification Evaluation System 5.0 has them."""

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.jit import fast_kernel
from faceflow.recognizers.base import ScaleName, TrainingSet
from faceflow.recognizers.distances import euclidean
from faceflow.recognizers.eigenvectors import MOST_COMPONENTS, principal_components
from faceflow.recognizers.options import one_of, whole_number
from faceflow.recognizers.subspace import Subspace, linear_model

DISTANCES = ("mahalanobis-angle", "yambor-angle", "euclidean", "cityblock", "mahalanobis-l2", "mahalanobis-l1")


class PCA(Subspace):
    """`components` keeps only the leading ones; by default all are kept.

    With u and v the projections and L the eigenvalues, the "mahalanobis" distances are the angle (-cos, CSU's
    MahCosine), L2 and L1 between u / sqrt L and v / sqrt L. "yambor-angle" is -sum(u v / sqrt L) / (|u| |v|).
    """

    def __init__(self, distance: str = "mahalanobis-angle", components: int | None = None) -> None:
        self.distance = one_of("distance", distance, DISTANCES)
        self.components = (
            components if components is None else whole_number("components", components, 1, MOST_COMPONENTS)
        )

    @property
    def score_scale(self) -> ScaleName:
        return "similarity" if self.distance == "yambor-angle" else super().score_scale

    @property
    def _by_dot(self) -> bool:
        return self.distance.endswith("angle")

    @property
    def _needs_unit_templates(self) -> bool:
        return self.distance != "yambor-angle" and super()._needs_unit_templates  # its weights come after the scaling

    def train(self, faces: TrainingSet) -> Arrays:
        mean, vectors, variances = principal_components(faces.crops, self.crop, self.components)
        if self.distance.startswith("mahalanobis"):
            vectors /= np.sqrt(variances).astype(np.float32)
        weights = variances**-0.25 if self.distance == "yambor-angle" else None
        return linear_model(mean, vectors, unit=self._by_dot, weights=weights)

    def distances(self, probes: Array, gallery: Array) -> Array:
        if self._by_dot:
            return super().distances(probes, gallery)
        if self.distance in ("cityblock", "mahalanobis-l1"):
            return _cityblock(probes, gallery)
        return euclidean(probes, gallery)


@fast_kernel
def _cityblock(probes: Array, gallery: Array) -> Array:
    distances = np.empty((len(probes), len(gallery)), np.float32)
    for first in range(0, len(gallery), 128):  # a tile of the gallery stays in cache
        for row in range(len(probes)):
            probe = probes[row]
            for column in range(first, min(first + 128, len(gallery))):
                entry, total = gallery[column], np.float32(0)
                for k in range(len(probe)):
                    total += abs(probe[k] - entry[k])
                distances[row, column] = total
    return distances
