"""The tuned path against OpenCV and float64 linear algebra."""

import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from faceflow.datasets.synthetic import photographs
from faceflow.faces.alignment import CSU_CROP, Face, mask
from faceflow.faces.normalisation import Sampler, equalise_crops
from faceflow.recognizers import eigenvectors
from faceflow.recognizers.base import TrainingSet
from faceflow.recognizers.pca import DISTANCES, PCA


@pytest.fixture(scope="module")
def crops():
    shots = [shot for subject in range(20) for shot in photographs(subject, 3, 0, (180, 240))]
    return np.concatenate([Face(cv2.cvtColor(s.image, cv2.COLOR_BGR2GRAY), s.eyes, CSU_CROP).crops() for s in shots])


def normalised(crops):
    rows = np.array([cv2.equalizeHist(crop[mask(CSU_CROP)]).ravel() for crop in crops], float)
    return (rows - rows.mean(1, keepdims=True)) / rows.std(1, keepdims=True)


def test_equalisation_is_opencvs(crops):
    assert mask(CSU_CROP).sum() == 17244
    np.testing.assert_allclose(eigenvectors.normalise(crops, CSU_CROP), normalised(crops), atol=1e-5)
    assert not eigenvectors.normalise(np.full((1, 150, 130), 9, np.uint8), CSU_CROP).any()


def test_a_cpu_without_wide_vectors_gives_the_same_bytes(tmp_path):
    script = """
import hashlib, numpy as np
from faceflow.faces.alignment import CSU_CROP, Face
from faceflow.faces.normalisation import Sampler
rng = np.random.default_rng(0)
face = Face(rng.integers(0, 256, (240, 180), np.uint8), np.array([[50.0, 80], [130, 90]]), CSU_CROP)
Sampler(face, rng.uniform(-6, 6, (9, 2, 2))).fill(0, pixels := np.empty((9, 17244), np.uint8), sums := np.empty((9, 2)))
print(hashlib.sha256(pixels.tobytes() + sums.tobytes()).hexdigest())
"""
    plainest = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    own, plain = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | cpu) for cpu in ({}, plainest)
    )
    assert own == plain


@pytest.mark.parametrize("seed", range(12))
def test_the_fused_warp_is_opencvs_also_over_the_edge(seed):
    rng = np.random.default_rng(seed)
    image = cv2.GaussianBlur(rng.integers(0, 256, rng.integers(20, 700, 2), np.uint8), (0, 0), 1.5)
    offsets = rng.uniform(-6, 6, (3, 2, 2))
    face = Face(image, rng.uniform(0, image.shape[::-1], (2, 2)), CSU_CROP, reach=6)
    expected, _ = equalise_crops(face.crops(offsets), CSU_CROP)
    Sampler(face, offsets).fill(0, pixels := np.empty_like(expected), np.empty((3, 2)))
    assert np.abs(pixels.astype(int) - expected).mean() < 0.3


def test_area_reduction_keeps_the_geometry():
    y, x = np.mgrid[:1500, :1300]
    image = (127 + 60 * np.sin(x / 40) + 60 * np.cos(y / 55)).astype(np.uint8)
    eyes, offsets = np.array([[500.0, 600], [790, 630]]), np.array([[[20.0, -25], [-25, 25]]])
    reduced = Face(image, eyes, CSU_CROP, reach=25)
    whole = Face(image, eyes + offsets[0], type(CSU_CROP)(**{**vars(CSU_CROP), "reduce_above": None}))
    assert reduced.image.size < image.size / 16
    assert np.abs(reduced.crops(offsets).astype(int) - whole.crops()).max() <= 2


@pytest.mark.parametrize("distance", DISTANCES)
def test_each_distance_follows_its_definition(crops, distance):
    training, rest = np.concatenate([crops[:42], crops[:2]]), crops[42:]  # duplicates lower the rank
    pca = PCA(distance)
    pca.load(pca.train(TrainingSet(training, np.arange(44))))
    templates = pca.embed(rest)
    assert templates.shape == (18, 41)

    mean = normalised(training).mean(0)
    _, singular, axes = np.linalg.svd(normalised(training) - mean, full_matrices=False)
    u, root = (normalised(rest) - mean) @ axes[:41].T, singular[:41] / np.sqrt(43)
    lengths = np.linalg.norm(u, axis=1)
    expected = {
        "mahalanobis-angle": cdist(u / root, u / root, "cosine") - 1,
        "yambor-angle": -(u / root) @ u.T / np.outer(lengths, lengths),
        "euclidean": cdist(u, u),
        "cityblock": cdist(u, u, "cityblock"),
        "mahalanobis-l2": cdist(u / root, u / root),
        "mahalanobis-l1": cdist(u / root, u / root, "cityblock"),
    }[distance]
    np.testing.assert_allclose(pca.distances(templates, templates), expected, atol=0.004 * np.abs(expected).max())


def test_a_large_set_iterates_to_the_same_leading_components(crops, monkeypatch):
    _, exact, variances = eigenvectors.principal_components(crops, CSU_CROP, 10)
    monkeypatch.setattr(eigenvectors, "MOST_EXACT_FACES", 20)
    _, iterated, estimates = eigenvectors.principal_components(crops, CSU_CROP, 10)
    np.testing.assert_allclose(estimates, variances, rtol=1e-3)
    np.testing.assert_allclose(np.abs((exact * iterated).sum(0)), 1, atol=1e-3)
