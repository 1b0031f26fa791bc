import io

import cv2
import numpy as np
import pytest

from faceflow.datasets.synthetic import photographs
from faceflow.errors import InputError
from faceflow.faces.aam import files, portrait, shapes, training
from faceflow.faces.aam.appearance import triangulate, warp
from faceflow.faces.aam.model import AAM
from faceflow.faces.alignment import as_complex, eye_distance


def faces_of(subjects, sittings=3):
    shots = [shot for subject in subjects for shot in photographs(subject, sittings)]
    return [(cv2.cvtColor(shot.image, cv2.COLOR_BGR2GRAY), shot.landmarks, shot.eyes) for shot in shots]


def examples(faces):
    portraits = np.array([portrait.cut(image, eyes) for image, _, eyes in faces])
    return portraits, np.array([portrait.to_portrait(marks, eyes) for _, marks, eyes in faces])


def error(points, marks, eyes):
    return np.linalg.norm(points - marks, axis=1).mean() / eye_distance(eyes)


@pytest.fixture(scope="module")
def known():
    return examples(faces_of(range(16)))


@pytest.fixture(scope="module")
def unseen():
    return faces_of(range(100, 108))


@pytest.fixture(scope="module")
def model(known):
    return training.train(*known)


def errors_from_rough_eyes(model, unseen, points=slice(None)):
    """Of the mean shape at rough eyes, and of the fit that starts there."""
    aam, random, before, after = AAM(model), np.random.default_rng(0), [], []
    for image, marks, eyes in unseen:
        rough = eyes + random.normal(0, 0.05 * eye_distance(eyes), (2, 2))
        fit = aam.fit(image, rough)
        assert not fit.failed
        before.append(error(portrait.to_image(aam.mean, rough), marks[points], eyes))
        after.append(error(fit.points, marks[points], eyes))
    return np.mean(before), np.mean(after)


def test_fits_unseen_faces_from_rough_eyes(model, unseen):
    before, after = errors_from_rough_eyes(model, unseen)
    assert after < min(0.04, before / 3)


def test_a_fit_follows_the_picture_when_it_is_turned_and_enlarged(model, unseen):
    image, _, eyes = unseen[0]
    move = cv2.getRotationMatrix2D((0, 0), 25, 6) + np.array([(0, 0, 100), (0, 0, 600)])
    moved_eyes, plain = eyes @ move[:, :2].T + move[:, 2], AAM(model).fit(image, eyes).points
    fit = AAM(model).fit(cv2.warpAffine(image, move, (1800, 2000), borderMode=cv2.BORDER_REPLICATE), moved_eyes)
    assert error(fit.points, plain @ move[:, :2].T + move[:, 2], moved_eyes) < 0.015


def test_starts_again_when_the_eyes_are_far_off(model, unseen):
    fits = [(AAM(model).fit(image, eyes + 0.3 * eye_distance(eyes)), marks, eyes) for image, marks, eyes in unseen]
    assert np.median([error(fit.points, marks, eyes) for fit, marks, eyes in fits]) < 0.05


def test_a_fit_to_anything_but_a_face_fails(model, unseen):
    image, _, eyes = unseen[0]
    noise = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, image.shape, np.uint8), (0, 0), 2)
    tiny = np.zeros((1, 1), np.uint8)
    for picture, start in (noise, eyes), (image * 0, eyes), (image, eyes + 5000), (image[::-1], eyes), (tiny, eyes):
        assert AAM(model).fit(np.ascontiguousarray(picture), start).failed


def test_an_unusual_face_passes_where_the_starts_agree(model, unseen):
    image, _, eyes = unseen[0]
    likeness = AAM(model).fit(image, eyes).likeness
    assert not AAM(model | {"least_likeness": np.array([likeness + 0.06])}).fit(image, eyes).failed
    assert AAM(model | {"least_likeness": np.array([likeness + 0.2])}).fit(image, eyes).failed


def test_trains_on_a_lopsided_scheme_with_missing_points(known, unseen):
    portraits, marks = known
    points = [0, 1, 2, 4, 6, 13, 17, 21, 25, 29, 31, 39, 41, 43, 52]
    holes = np.where(np.random.default_rng(0).random((len(marks), len(points))) < 0.1, np.nan, marks[:, points])
    before, after = errors_from_rough_eyes(training.train(portraits, holes), unseen, points)
    assert after < before / 2


def test_missing_points_are_inferred_from_the_others(known):
    _, marks = known
    missing = np.random.default_rng(0).random(marks.shape) < 0.05
    filled = shapes.complete(np.where(missing, np.nan, marks))
    np.testing.assert_array_equal(filled[~missing], marks[~missing])
    assert np.abs(filled - marks)[missing].mean() < np.abs(marks.mean(axis=0) - marks)[missing].mean() / 2


def test_mirroring_pairs_the_points_of_a_symmetric_scheme_alone(known):
    mean = known[1].mean(axis=0)
    order = shapes.mirror_order(mean, portrait.MIDDLE, 10)
    assert order[:13].tolist() == list(range(12, -1, -1))
    assert set(order[13:21]) == set(range(21, 29))
    assert shapes.mirror_order(mean[6:], portrait.MIDDLE, 10) is None


def test_shape_modes_are_orthonormal_and_span_the_shapes(known):
    _, marks = known
    basis = shapes.as_reals(shapes.modes(marks, marks.mean(axis=0)))
    np.testing.assert_allclose(basis @ basis.T, np.eye(len(basis)), atol=1e-8)
    deviations = shapes.as_reals(marks - marks.mean(axis=0))
    assert np.square(deviations - deviations @ basis.T @ basis).sum() < 0.02 * np.square(deviations).sum()


def test_the_warp_of_an_affinely_moved_mesh_is_opencvs(known):
    portraits, marks = known
    mesh = triangulate(marks[0], 8, 8, 8)
    vertices = np.concatenate([marks[0], marks[0][mesh.anchor_points] + mesh.anchor_offsets])
    first = (vertices[mesh.corners[0, 0]] * mesh.weights[0, 0]).sum()
    move = np.array([(0.9, 0.1, 3), (-0.05, 0.8, 20)])
    moved = as_complex(np.stack([vertices.real, vertices.imag, np.ones(len(vertices))], 1) @ move.T)
    frame = np.empty(mesh.corners.shape[:2], np.float32)
    warp(portraits[0], moved.astype(np.complex64), mesh.corners, mesh.weights, frame)
    whole = move @ np.array([(1, 0, first.real), (0, 1, first.imag), (0, 0, 1)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    expected = cv2.warpAffine(portraits[0], whole, frame.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
    assert np.abs(frame - expected).max() < 4


def test_training_is_repeatable_and_bounded(known, monkeypatch):
    monkeypatch.setattr(training, "MOST_FACES", 6)
    portraits, marks = known
    first = training.train(portraits, marks)
    unused = np.random.default_rng(0).permutation(len(marks))[6:]
    spoiled = portraits.copy()
    spoiled[unused] = 0
    np.testing.assert_equal(training.train(spoiled, marks), first)


def test_refuses_what_it_cannot_learn_from(known):
    portraits, marks = known
    with pytest.raises(InputError, match="at least 4 training images"):
        training.train(portraits[:3], marks[:3])
    with pytest.raises(InputError, match="marks the point 7"):
        training.train(portraits, np.where(np.arange(58) == 7, np.nan, marks))
    with pytest.raises(InputError, match="far outside"):
        training.train(portraits, marks * 50)


def test_a_saved_model_fits_alike(model, unseen):
    image, _, eyes = unseen[0]
    loaded = files.from_bytes(files.to_bytes(model), "aam.npz")
    np.testing.assert_equal(AAM(loaded).fit(image, eyes), AAM(model).fit(image, eyes))


def test_a_damaged_or_foreign_file_is_refused(model):
    content, pickled = files.to_bytes(model), io.BytesIO()
    np.savez(pickled, format=np.array([{}]))
    changes = [
        {"corners_1": model["corners_1"] + 1000},
        {"cells_2": model["cells_2"][1:]},
        {"regressor_0": model["regressor_0"] * np.nan},
        {"level_0": np.array([2])},
        {"stages": np.array([9])},
    ]
    flipped = content[:5000] + bytes([content[5000] ^ 1]) + content[5001:]
    for bad in b"", content[:-100], flipped, pickled.getvalue(), *(files.to_bytes(model | part) for part in changes):
        with pytest.raises(InputError, match=r"mine\.npz is not an appearance model"):
            files.from_bytes(bad, "mine.npz")
    with pytest.raises(InputError, match="format 2"):
        files.from_bytes(files.to_bytes(model | {"format": np.array([2])}), "mine.npz")


def test_mean_point_error_on_muct(real_data, tmp_path, monkeypatch):
    from benchmarks.aam import measure

    monkeypatch.delenv("FACEFLOW_TEST_MENPOFIT", raising=False)
    assert measure(real_data, tmp_path)[0]["faceflow"] <= 0.037
