"""Recognizers that project a CSU-normalised face on a basis.

This is the tuned path. An equalised face is exactly uint8, and its mean and SD follow from its histogram. So the
projection is an exact uint8 x int8 product, which is standardised afterwards.
"""

from collections.abc import Sequence

import numpy as np

from faceflow.arrays import Array, Arrays, Pixels
from faceflow.faces.alignment import Face
from faceflow.faces.normalisation import Sampler, equalise_crops, pixel_count
from faceflow.jit import kernel
from faceflow.matching.integer_product import IntegerProduct, quantise
from faceflow.recognizers.base import Recognizer
from faceflow.recognizers.eigenvectors import MOST_EXACT_FACES, component_count

# Unit vectors on this grid have dot products that float32 holds exactly, in any order of summation. So equal faces tie
# exactly, whatever the block, the BLAS or the CPU. It moves a cosine by 0.0001 RMS.
_GRID = 4096


def linear_model(mean: Array, basis: Array, unit: bool = True, weights: Array | None = None) -> Arrays:
    """The model of a `Subspace`: a template is (face - mean) @ basis, then made `unit`, then times `weights`."""
    integers, scale = quantise(basis, axis=0)
    return {
        "basis": integers,
        "scale": scale,
        "origin": np.einsum("p,pk->k", mean, integers),
        "unit": np.array([unit]),
        "weights": np.ones(0, np.float32) if weights is None else weights.astype(np.float32),
    }


class Subspace(Recognizer):
    """A subclass's `train` returns a `linear_model`."""

    trains = True
    points = 41
    batch = 192
    components: int | None = None

    def load(self, model: Arrays) -> None:
        self._product = IntegerProduct(model["basis"])
        self._sums = model["basis"].sum(0, np.float64)
        self._scale, self._origin, self._weights = model["scale"], model["origin"], model["weights"]
        self._unit = bool(model["unit"][0])

    def embed(self, crops: Pixels) -> Array:
        return self._project(*equalise_crops(crops, self.crop))

    def embed_faces(self, faces: Sequence[tuple[Face, Array]]) -> Array:
        if not self._is_built_in("embed"):
            return super().embed_faces(faces)
        pixels, moments = np.empty((self.batch, pixel_count(self.crop)), np.uint8), np.empty((self.batch, 2))
        templates, filled = [], 0
        for face, offsets in faces:
            sampler, done = Sampler(face, offsets), 0
            while done < len(offsets):
                count = min(len(offsets) - done, self.batch - filled)
                sampler.fill(done, pixels[filled : filled + count], moments[filled : filled + count])
                done, filled = done + count, filled + count
                if filled == self.batch:
                    templates.append(self._project(pixels, moments))
                    filled = 0
        if filled:
            templates.append(self._project(pixels[:filled], moments[:filled]))
        return np.concatenate(templates)

    def _unscaled(self, crops: Pixels, faces: Sequence[Face], mirrored: bool = False) -> Array:
        if not self._is_built_in("embed"):
            return self.embed(crops)
        return self._project(*equalise_crops(crops, self.crop), scaled=False)

    def pool_templates(self, sums: Array, weights: Array) -> Array:
        if not (self._unit and self._is_built_in("embed")):
            return super().pool_templates(sums, weights)
        templates = np.array(sums / self._weights if len(self._weights) else sums, np.float32, order="C")
        _make_unit(templates, on_grid=not len(self._weights))
        templates[weights == 0] = np.nan
        return templates * self._weights if len(self._weights) else templates

    def template_bytes(self, training_images: int) -> int:
        return 4 * component_count(training_images * len(self.training_offsets), self.components)

    def model_bytes(self, training_images: int) -> int:
        return pixel_count(self.crop) * self.template_bytes(training_images) // 4

    def training_bytes(self, training_images: int) -> int:
        exact = training_images <= MOST_EXACT_FACES  # the Gram matrix and its decomposition, or else the iteration
        return 40 * training_images**2 * exact + (14 if exact else 30) * self.model_bytes(training_images)

    def _project(self, pixels: Pixels, moments: Array, scaled: bool = True) -> Array:
        templates = np.empty((len(pixels), len(self._scale)), np.float32)
        _finish(self._product(pixels), moments, self._sums, self._origin, self._scale, templates)
        if self._unit and scaled:
            _make_unit(templates, on_grid=not len(self._weights))
        return templates * self._weights if len(self._weights) else templates


@kernel
def _finish(products: Array, moments: Array, sums: Array, origin: Array, scale: Array, templates: Array) -> None:
    """Standardise after the product, subtract the mean face, and undo the basis's scaling."""
    for face in range(len(products)):
        product, template, mean, gain = products[face], templates[face], moments[face, 0], moments[face, 1]
        for k in range(len(product)):
            template[k] = ((product[k] - mean * sums[k]) * gain - origin[k]) * scale[k]


@kernel
def _make_unit(templates: Array, on_grid: bool) -> None:
    for face in range(len(templates)):
        template, squares = templates[face], 1e-60
        for k in range(len(template)):
            squares += np.float64(template[k]) * template[k]
        gain = _GRID / np.sqrt(squares)
        for k in range(len(template)):
            value = template[k] * gain
            template[k] = (np.rint(value) if on_grid else value) * (1 / _GRID)
