"""PCA on a facial region's own pixels, with as many eigenvectors as suit held-out subjects best (Nam, Kang, Park)."""

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.errors import InputError
from faceflow.metrics.verification import Scores
from faceflow.recognizers.base import Recognizer, ScaleName
from faceflow.recognizers.eigenvectors import MOST_COMPONENTS, leading
from faceflow.recognizers.pca import PCA

COUNTS_TRIED = 32


class Eigenregions(Recognizer):
    """Its crops are regions (faces, pixels), NaN outside their hulls. Given their width, it applies `flip`."""

    def __init__(self, distance: str = "euclidean", components: int | None = None, mirror_width: int = 0) -> None:
        self._pca, self._mirror_width = PCA(distance, components), mirror_width

    @property
    def score_scale(self) -> ScaleName:
        return self._pca.score_scale

    @staticmethod
    def stands_in_for(recognizer: type[Recognizer]) -> bool:
        """Only for PCA itself: a subclass may need the crop that it asks for."""
        return recognizer is PCA

    def learn(self, cuts: Array, held_out: Array, subjects: Array) -> Arrays:
        """The PCA of `cuts`, and the count with the least EER among `held_out` (if tied, the most)."""
        inside = ~np.isnan(cuts)
        mean = np.nansum(cuts, axis=0, dtype=np.float64) / np.where(inside.any(axis=0), inside.sum(axis=0), np.nan)
        centred = np.nan_to_num(cuts - mean, copy=False)
        wide = centred.shape[1] > len(centred)
        most = min(len(cuts) - 1, MOST_COMPONENTS)
        squares, vectors = leading(centred @ centred.T if wide else centred.T @ centred, most)
        if not len(squares):
            raise InputError("A region is the same in every training image. Check those images and their landmarks.")
        basis = centred.T @ (vectors / np.sqrt(squares)) if wide else vectors
        fixed = [min(self._pca.components, len(squares))] if self._pca.components else []
        counts = np.unique([*np.rint(np.geomspace(1, len(squares), COUNTS_TRIED)), *fixed]).astype(int)
        model: Arrays = {"basis": basis.astype(np.float32), "mean": mean, "variances": squares / (len(cuts) - 1)}
        self.load(model | {"counts": counts})
        errors = self.errors_by_count(held_out, subjects)
        chosen = fixed[0] if fixed else counts[::-1][errors[::-1].argmin()]
        return self.model | {"held_out": errors, "chosen": np.array(chosen)}

    def load(self, model: Arrays) -> None:
        self.model = model

    def embed(self, crops: Array) -> Array:
        return self._templates(self._coefficients(crops), int(self.model["chosen"]))

    def distances(self, probes: Array, gallery: Array) -> Array:
        return self._pca.distances(probes, gallery)

    def errors_by_count(self, cuts: Array, subjects: Array) -> Array:
        """The EER among all pairs of `cuts` at each of the model's counts; NaN without both kinds of pair."""
        coefficients, same = self._coefficients(cuts), subjects[:, None] == subjects
        genuine, impostor, errors = np.triu(same, 1), np.triu(~same, 1), []
        for count in self.model["counts"]:
            kept = self._templates(coefficients, count)
            distances = self.distances(kept, kept)
            point = Scores(distances[genuine], distances[impostor]).equal_error()
            errors.append(point.error if point else np.nan)
        return np.array(errors)

    def _coefficients(self, cuts: Array) -> Array:
        """The mean face is subtracted, and the background set to zero, so that it adds nothing to any coefficient."""
        centred = np.nan_to_num(cuts - self.model["mean"])
        if width := self._mirror_width:
            mirrors = cuts.reshape(-1, width)[:, ::-1].reshape(cuts.shape)
            centred = (centred + np.nan_to_num(mirrors - self.model["mean"])) / 2
        return np.asarray(centred @ self.model["basis"])

    def _templates(self, coefficients: Array, count: int) -> Array:
        kept, variances, distance = coefficients[:, :count], self.model["variances"][:count], self._pca.distance
        if distance.startswith("mahalanobis"):
            kept = kept / np.sqrt(variances)
        if distance.endswith("angle"):
            kept = kept / np.maximum(np.linalg.norm(kept, axis=1, keepdims=True), 1e-30)
        return np.asarray(kept * variances**-0.25 if distance == "yambor-angle" else kept, np.float32)
