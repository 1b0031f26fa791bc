"""Where one perturbed face's time goes, with 599 components, on one core."""

import timeit

import numpy as np

from benchmarks.running import figure
from faceflow.datasets.synthetic import photographs
from faceflow.faces.alignment import CSU_CROP, Face, eye_distance
from faceflow.faces.normalisation import Sampler, pixel_count
from faceflow.matching.grid import Grid
from faceflow.matching.integer_product import IntegerProduct
from faceflow.recognizers.pca import PCA


def measure(data, scratch):
    (shot,) = photographs(0, 1, size=(480, 640))
    face = Face(np.ascontiguousarray(shot.image[..., 1]), shot.eyes, CSU_CROP, reach=30)
    sampler = Sampler(face, Grid(41).offsets(eye_distance(shot.eyes)))
    pixels, moments = np.empty((PCA.batch, pixel_count(CSU_CROP)), np.uint8), np.empty((PCA.batch, 2))
    product = IntegerProduct(np.random.default_rng(0).integers(-127, 128, (pixels.shape[1], 599), np.int8))
    steps = {"Warp and equalise": lambda: sampler.fill(0, pixels, moments), "Project": lambda: product(pixels)}
    for name, step in steps.items():
        yield figure(f"{name} a face", "microseconds", min(timeit.repeat(step, number=1, repeat=50)) / PCA.batch * 1e6)
