import hashlib
from dataclasses import replace

import cv2
import numpy as np
import pytest

from faceflow.datasets.landmarks import SCHEMES, read_landmarks
from faceflow.datasets.leaks import same_pictures
from faceflow.datasets.manifest import read_manifest
from faceflow.datasets.protocol import assign_roles
from faceflow.datasets.synthetic import camera, canvas, files, generate, photographs
from faceflow.faces.decoding import decode, thumbnail


def test_the_manifest_holds_exact_eyes_landmarks_dates_and_roles(tmp_path):
    manifest = read_manifest(str(generate(tmp_path / "new folder", subjects=3, sittings=2, seed=5, train=1)))
    pictures = [picture for subject in range(3) for picture in photographs(subject, 2, seed=5)]
    assert list(assign_roles(manifest, trains=True)) == ["train", "train", "gallery", "probe", "gallery", "probe"]
    assert set(manifest.groups["synthetic"]) == {"yes"}
    assert manifest.table.groupby("subject").date.is_monotonic_increasing.all()
    np.testing.assert_allclose(manifest.sources["marked"][:, :2], [picture.eyes for picture in pictures], atol=1e-3)
    for url, picture in zip(manifest.table.landmarks, pictures, strict=True):
        np.testing.assert_allclose(read_landmarks(url, (180, 240)), picture.landmarks, atol=1e-3)


def test_a_picture_depends_on_the_seed_but_not_on_the_counts():
    few, many, other = dict(files(2, 2)), dict(files(4, 3)), dict(files(2, 2, seed=1))
    assert set(few.pop("faces.csv").splitlines()) < set(many["faces.csv"].splitlines())
    assert all(many[name] == content != other[name] for name, content in few.items())


@pytest.mark.parametrize("size", [(16, 16), (64, 80), (640, 480), (100, 500), (1200, 1600)])
def test_any_size_shows_the_whole_face_and_the_label(size):
    picture = next(photographs(7, 1, size=size))
    assert picture.image.shape == (size[1], size[0], 3)
    assert ((picture.landmarks > 0) & (picture.landmarks < size)).all()
    strip = picture.image[-max(round(min(size[1], size[0] * 4 / 3) / 18), 1) :]
    assert (strip[:, 0] == 40).all()
    assert size[0] < 64 or strip.max() > 100


def test_landmarks_follow_imm_order():
    points = next(photographs(0, 1)).landmarks
    x, height = points[:, 0], {name: points[list(members), 1].mean() for name, members in SCHEMES[58].groups.items()}
    assert height["eyebrows"] < height["eye1"] < height["nose"] < height["mouth"] < height["chin"]
    for left_to_right in ([0, 3, 6, 9, 12], [21, 23, 25, 17, 15, 13], [38, 34, 29, 33], [39, 41, 43], [50, 52, 54]):
        assert (np.diff(x[left_to_right]) > 0).all()
    assert (points[[15, 23, 41], 1] < points[[19, 27, 45], 1]).all()  # upper lids and lip come first


def test_landmarks_move_with_the_pixels(monkeypatch):
    """Paint dots on the frontal landmarks, and find them again in the posed picture."""

    def dots(who, when, face, scale):
        sheet = canvas.Canvas(scale, np.zeros(3))
        sheet.planes[:] = sheet.blobs([(x, y, 0.012, 0.012, 1) for x, y in face.landmarks()])
        return sheet.pixels(np.ones(3))

    monkeypatch.setattr(camera, "portrait", dots)
    for picture in photographs(1, 4, size=(450, 600)):
        for point in picture.landmarks:
            window = np.maximum(cv2.getRectSubPix(picture.image[..., 0], (9, 9), tuple(point)) - 10.0, 0)
            moments = cv2.moments(window)
            np.testing.assert_allclose(np.array([moments["m10"], moments["m01"]]) / moments["m00"], 4, atol=0.25)


def test_the_eyes_are_where_the_pupils_are_painted(monkeypatch):
    draw = camera.Sitting.draw
    monkeypatch.setattr(camera.Sitting, "draw", lambda random: replace(draw(random), gaze=0.0))
    picture = next(photographs(1, 1, size=(450, 600)))
    for eye in picture.eyes:
        around = cv2.GaussianBlur(cv2.getRectSubPix(picture.image, (17, 17), tuple(eye)).min(axis=2), (0, 0), 2)
        assert np.linalg.norm(np.array(cv2.minMaxLoc(around)[2]) - 8) < 3


def test_no_two_sittings_look_like_one_picture_saved_again():
    contents = [content for name, content in files(30, 6, size=(90, 120), landmarks=False) if name.endswith(".jpg")]
    digests = np.array([hashlib.sha256(content).hexdigest() for content in contents], "S")
    thumbnails = np.array([thumbnail(decode(content)) for content in contents])
    assert same_pictures(digests, thumbnails, np.array(["train", "gallery", "probe"] * 60)) == []


@pytest.mark.parametrize("options", [{"subjects": 0}, {"sittings": 0}, {"size": (8, 100)}])
def test_impossible_sets_are_refused(tmp_path, options):
    with pytest.raises(ValueError, match="at least"):
        generate(tmp_path, **options)


def test_displaced_eyes_are_off_by_the_stated_distance_in_every_direction(tmp_path):
    sources = read_manifest(str(generate(tmp_path, subjects=20, size=(36, 48), displaced=0.06))).sources
    marks = sources["marked"][:, :2]
    moves = (sources["displaced"][:, :2] - marks) / np.linalg.norm(marks[:, 1] - marks[:, 0], axis=1)[:, None, None]
    np.testing.assert_allclose(np.linalg.norm(moves, axis=2), 0.06, atol=1e-4)
    assert np.abs(moves.mean(0)).max() < 0.02
