import csv
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from faceflow.datasets.synthetic import photographs
from faceflow.errors import InputError
from faceflow.faces import adaboost
from faceflow.faces.adaboost import Adaboost
from faceflow.faces.alignment import eye_distance
from faceflow.faces.reduction import Reduced
from faceflow.plugins import finding


def face(subject, size=(180, 240)):
    picture = next(photographs(subject, 1, size=size))
    return cv2.cvtColor(picture.image, cv2.COLOR_BGR2GRAY), picture.eyes


def error(found, eyes):
    return np.linalg.norm(found.points - eyes, axis=1).mean() / eye_distance(eyes)


def tilted(degrees):
    def change(image, eyes):
        turn = cv2.getRotationMatrix2D((90, 120), degrees, 1)
        return cv2.warpAffine(image, turn, (180, 240)), eyes @ turn[:, :2].T + turn[:, 2]

    return change


def cut(left, top, right, bottom):
    """Keep so many eye distances around the eyes."""

    def change(image, eyes):
        x, y = np.maximum(eyes.min(0) - eye_distance(eyes) * np.array([left, top]), 0).astype(int)
        end_x, end_y = (eyes.max(0) + eye_distance(eyes) * np.array([right, bottom])).astype(int)
        return image[y:end_y, x:end_x], eyes - (x, y)

    return change


CHANGES = {
    "plain": lambda image, eyes: (image, eyes),
    "dim": lambda image, eyes: (image // 6, eyes),
    "3 megapixels": lambda image, eyes: (cv2.resize(image, None, fx=8.5, fy=8.5), (eyes + 0.5) * 8.5 - 0.5),
    "far away": lambda image, eyes: (np.pad(image, 700, constant_values=128), eyes + 700),
    "tilted left": tilted(28),
    "tilted right": tilted(-28),
    "cut at the side": cut(0.35, 9, 9, 9),
    "cut at the top": cut(9, 0.5, 9, 9),
    "tight": cut(0.4, 0.55, 0.4, 1.5),
}


@pytest.mark.parametrize("change", CHANGES)
def test_eyes_are_found(change):
    for subject in range(4):
        image, eyes = CHANGES[change](*face(subject))
        found = Adaboost().locate(image)
        assert found.faces == 1
        assert error(found, eyes) < 0.12  # the cascades follow the gaze, which wanders up to 0.08


def test_of_two_faces_side_by_side_the_larger_wins_and_both_are_counted():
    (small, _), (large, eyes) = face(1, (135, 180)), face(2)
    found = Adaboost().locate(np.hstack([np.pad(small, ((30, 30), (0, 0)), "edge"), large]))
    assert found.faces == 2
    assert error(found, eyes + np.array([135, 0])) < 0.08


def test_an_eye_that_is_not_found_stands_at_its_usual_place_and_is_counted(monkeypatch):
    image, eyes = face(3)
    whole = Adaboost().locate(image)
    search = adaboost._eye
    monkeypatch.setattr(adaboost, "_eye", lambda box, side: None if side else search(box, side))
    found = Adaboost().locate(image)
    assert (whole.guessed_eyes, found.guessed_eyes) == (0, 1)
    assert not np.allclose(found.points[1], whole.points[1])
    assert error(found, eyes) < 0.12


@pytest.mark.parametrize("shape", [(1, 1), (1, 5000), (5000, 3), (19, 19), (112, 92), (480, 640)])
def test_blank_and_noisy_images_hold_no_face(shape):
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    for image in (np.zeros(shape, np.uint8), np.full(shape, 200, np.uint8), noise, cv2.GaussianBlur(noise, (0, 0), 3)):
        assert Adaboost().locate(image) is None


def test_threads_get_the_same_points():
    locator, images = Adaboost(), [face(subject)[0] for subject in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = [found.points for found in pool.map(locator.locate, images)]
    np.testing.assert_array_equal(together, [locator.locate(image).points for image in images])


@pytest.mark.parametrize("smallest", [0, 40, "small"])
def test_smallest_face_is_checked(smallest):
    with pytest.raises(InputError, match="smallest_face must be a number"):
        finding.create("locator", "adaboost", {"smallest_face": smallest})


@pytest.mark.parametrize("factor", [2, 0.7, 0.5, 0.23, 0.1])
def test_a_reduced_copy_maps_back_without_bias(factor):
    y, x = np.mgrid[:403, :611]
    copy = Reduced(np.uint8(250 * np.exp(-((x - 411.3) ** 2 + (y - 170.6) ** 2) / 1800)), factor)
    moments = cv2.moments(copy.image)
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    np.testing.assert_allclose(copy.to_original(centre), (411.3, 170.6), atol=0.1)


def test_muct_probes(real_data):
    with (real_data / "muct/marked.csv").open() as file:
        probes = [row for row in csv.DictReader(file) if row["role"] == "probe"]
    errors = []
    for row in probes:
        if found := Adaboost().locate(cv2.imread(str(real_data / "muct" / row["image"]), cv2.IMREAD_GRAYSCALE)):
            errors.append(error(found, np.array([[float(row[f"eye{n}_{axis}"]) for axis in "xy"] for n in "12"])))
    assert len(errors) >= 199
    assert np.mean(errors) < 0.035


def test_orl_tight_crops(real_data):
    images = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in (real_data / "orl").glob("s*/*")]
    assert len(images) == 400
    assert sum(Adaboost().locate(image) is None for image in images) == 0
