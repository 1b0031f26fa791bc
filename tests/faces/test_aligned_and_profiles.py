"""Images that are crops already, and faces whose eyes nearly coincide."""

import cv2
import numpy as np
import pandas as pd
import pytest

from faceflow import evaluate
from faceflow.datasets.landmarks import in_order
from faceflow.datasets.manifest import POINT_COLUMNS, read_manifest
from faceflow.experiment.settings import Experiment
from faceflow.faces.alignment import CSU_CROP, Crop, Face, aligned_points, eye_distance, mask
from faceflow.matching.forced_errors import ForcedErrors
from faceflow.matching.grid import Grid
from faceflow.pipeline.conditions import with_manifests_eyes

ARCFACE = np.array([(38.29, 51.70), (73.53, 51.50), (56.03, 71.74), (41.55, 92.37), (70.73, 92.20)])
DEEP = Crop(112, 112, tuple(map(tuple, ARCFACE)), colour=True)
PLUGIN = """
import numpy as np
from faceflow.faces.alignment import Crop
from faceflow.recognizers.base import Recognizer

class Plain(Recognizer):
    crop, trains = Crop(20, 24, ((6, 10), (14, 10), (10, 14), (7, 19), (13, 19))), True
    def train(self, faces): return {"mean": faces.crops.mean(0)}
    def load(self, model): self.mean = model["mean"]
    def embed(self, crops): return crops - self.mean
"""


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def whole(image):
    return aligned_points(np.array([image.shape[1::-1]]))[0]


def profile(gap):
    return np.array([(100, 80), (100 + gap, 80), (122, 102), (101, 130), (101 + gap, 130)], float)


@pytest.mark.parametrize("shape", [(112, 112), (150, 130), (12, 9), (1, 1), (500, 400)])
@pytest.mark.parametrize("reach", [0, 0.7])
def test_an_aligned_image_is_resized_onto_the_crop(shape, reach):
    image = noise(*shape, 3)
    np.testing.assert_array_equal(Face(image, whole(image), DEEP, reach).crops()[0], cv2.resize(image, (112, 112)))
    grey = image[..., 0]
    expected = cv2.resize(grey, (130, 150)) * mask(CSU_CROP)
    np.testing.assert_array_equal(Face(grey, whole(grey), CSU_CROP, reach).crops()[0], expected)


def test_an_aligned_image_moves_by_the_crops_eye_distance_and_gets_no_dark_border():
    image = noise(30, 26) // 2 + 100
    points, crop = whole(image), Crop(130, 150, CSU_CROP.template)
    right = np.array([[(0.1, 0), (0.1, 0)]]) * eye_distance(points)
    moved = Face(image, points, crop, right.max()).crops(right)[0]
    np.testing.assert_array_equal(moved[:, :-7], cv2.resize(image, (130, 150))[:, 7:])
    moves = Grid(5).moves(points)
    assert Face(image, points, crop, np.abs(moves).max()).crops(moves).min() >= 100


@pytest.mark.parametrize("gap", [0, 0.5, -3, 12])
def test_a_profile_is_fitted_by_its_five_points_in_the_order_given(gap):
    points = in_order(profile(gap)[None])[0]
    np.testing.assert_array_equal(points, profile(gap))
    equations = [row for x, y in points for row in ((x, -y, 1, 0), (y, x, 0, 1))]
    a, b, x, y = np.linalg.lstsq(equations, ARCFACE.ravel())[0]
    warp = Face(noise(200, 200, 3), points, DEEP).warps()[0]
    np.testing.assert_allclose(warp, cv2.invertAffineTransform(np.array([(a, -b, x), (b, a, y)])), atol=1e-9)


@pytest.mark.parametrize("gap", [0, 0.5, -3, 12])
@pytest.mark.parametrize("crop", [DEEP, CSU_CROP], ids=["five points", "two"])
def test_a_profile_is_cut_and_perturbed_at_a_frontal_faces_size(gap, crop):
    frontal, image = (ARCFACE - ARCFACE[0]) * 50 / 40.7 + (80, 80), noise(200, 200)
    for disturbance in (Grid(5), ForcedErrors.lattice(0.02, 4)):
        side, front = (Face(image, at, crop).warps(disturbance.moves(at))[..., :2] for at in (profile(gap), frontal))
        unmoved = [np.linalg.inv(Face(image, at, crop).warps()[0, :, :2]) for at in (profile(gap), frontal)]
        np.testing.assert_allclose(side @ unmoved[0], front @ unmoved[1], atol=0.005)
        if crop is CSU_CROP:
            np.testing.assert_allclose(side, front, atol=0.03)


def test_a_profiles_clearly_swapped_pairs_are_put_in_order():
    np.testing.assert_array_equal(in_order(profile(12)[None, [1, 0, 2, 4, 3]])[0], profile(12))


@pytest.mark.parametrize(
    ("cells", "given", "eyes"),
    [(["yes", "Yes"], None, ("aligned",)), (["yes", "no"], None, None), (["yes", "yes"], "detected", ("detected",))],
)
def test_the_manifest_may_set_the_default(tmp_path, cells, given, eyes):
    pd.DataFrame({"image": ["a", "b"], "subject": "a", "aligned": cells}).to_csv(tmp_path / "faces.csv", index=False)
    experiment = Experiment(manifest="faces.csv", eyes=given)
    assert with_manifests_eyes(experiment, read_manifest(tmp_path / "faces.csv")).eyes == eyes


def test_a_run_takes_tiny_crops_whole_in_every_role_and_accepts_profiles(client, no_plots, tmp_path):
    images, rows = [noise(12, 9, seed=seed) for seed in range(6)], []
    for number, role in enumerate(["train", "train", "gallery", "gallery", "probe", "probe"]):
        cv2.imwrite(str(tmp_path / f"{number}.png"), images[number])
        # A profile, whose eyes the edge cuts off.
        marks = dict(zip(POINT_COLUMNS, (4, -1, 4, -1, 7, 6, 4, 9, 4, 9), strict=True))
        rows.append({"image": f"{number}.png", "subject": number % 2 + 2 * (number > 1), "role": role, **marks})
    pd.DataFrame(rows).to_csv(tmp_path / "faces.csv", index=False)
    (tmp_path / "aligned_plugin.py").write_text(PLUGIN)
    experiment = {"folder": tmp_path, "manifest": "faces.csv", "recognizers": "aligned_plugin:Plain"}
    experiment |= {"eyes": ["aligned", "marked", "detected"], "committees": "single", "perturbation": {"points": 1}}
    arrays = evaluate(experiment, tmp_path / "out", client).arrays
    crops = np.array([cv2.resize(image, (20, 24)).ravel() for image in images], float)
    crops -= crops[:2].mean(0)
    crops /= np.linalg.norm(crops, axis=1, keepdims=True)
    np.testing.assert_allclose(arrays["distance"].isel(eyes=0).squeeze(), -crops[4:] @ crops[2:4].T, atol=1e-5)
    aligned, marked, detected = np.array(arrays.attrs["failures"])[arrays["probe_failure"].values[0, :, 0]]
    assert aligned == marked == ""
    assert 'set eyes = ["aligned"]' in detected
