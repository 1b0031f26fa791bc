from dataclasses import replace

import cv2
import numpy as np
import pytest

from faceflow.errors import InputError
from faceflow.plugins import finding
from faceflow.recognizers.ebgm import EBGM, gabor, similarity
from faceflow.recognizers.ebgm.graph import neighbours, read_jets
from faceflow.recognizers.ebgm.recognizer import _subjects_in_turn
from tests.recognizers.sittings import cut, enrolled, generated, muct, recognised, trained, training_set

WAVELENGTHS = np.repeat([16, 8 * 2**0.5, 8, 4 * 2**0.5, 4], 8)
ANGLES = np.tile(np.arange(8) * np.pi / 8, 5)
WAVES = 2 * np.pi / WAVELENGTHS[:, None] * np.stack([np.cos(ANGLES), np.sin(ANGLES)], 1)


@pytest.fixture(scope="module")
def ebgm():
    return trained(EBGM(), generated()[0])


@pytest.fixture(scope="module")
def crop():
    return cut(EBGM, generated()[1][:1])[0]


def jets_at(crop, points):
    return read_jets(gabor.pyramid(crop), gabor.wavelets(), np.array(points, float))


def as_complex(jet):
    return jet[0] / np.linalg.norm(jet[0]) * np.exp(2j * np.pi * (jet[1] / 256))


def textbook_jet(crop, point):
    """Whole wavelets on the whole image, centred on the exact point."""
    offsets = np.stack(np.mgrid[:128, :128][::-1], -1).reshape(-1, 2) - point
    envelopes = np.exp(-(offsets**2).sum(1) / (2 * (gabor.WIDTH * WAVELENGTHS[:, None]) ** 2))
    jet = (envelopes * np.exp(-1j * WAVES @ offsets.T)) @ (crop.ravel() - crop.mean()) / envelopes.sum(1)
    return jet / np.linalg.norm(jet)


def textbook_similarity(first, second):
    products, shift = as_complex(first).conj() * as_complex(second), np.zeros(2)
    lags, roots = np.angle(products), np.sqrt(np.abs(products))
    for end in range(8, 41, 8):
        band = slice(end - 8, end)
        lags[band] -= 2 * np.pi * np.rint((lags[band] - WAVES[band] @ shift) / (2 * np.pi))
        shift = np.linalg.lstsq(WAVES[:end] * roots[:end, None], lags[:end] * roots[:end])[0]
    return (products * np.exp(-1j * WAVES @ shift)).real.sum()


def test_jets_agree_with_whole_wavelets(crop):
    points = np.random.default_rng(0).uniform(45, 85, (12, 2))
    agreement = [
        np.vdot(as_complex(jet), textbook_jet(crop, p)).real
        for jet, p in zip(jets_at(crop, points), points, strict=True)
    ]
    assert min(agreement) > 0.97 and np.mean(agreement) > 0.99


def test_the_sums_of_the_wavelets_cannot_overflow():
    masks = gabor.wavelets().astype(np.int64)
    assert not masks.sum(-1).any()
    assert 255 * np.abs(masks).sum(-1).max() < 2**31


def test_jets_ignore_brightness_and_contrast(crop):
    dim, bright = (jets_at(picture, [(60, 70)])[0] for picture in (crop // 2, crop // 2 * 2 + 1))
    assert np.vdot(as_complex(dim), as_complex(bright)).real > 0.999


def test_points_outside_the_crop_are_read_at_its_edge(crop):
    outside, edge = jets_at(crop, [(-500, 60), (1e9, 1e9)]), jets_at(crop, [(0, 60), (127, 127)])
    np.testing.assert_array_equal(outside, edge)


@pytest.mark.parametrize("shift", [(0, 0), (0.4, -0.3), (2, 1), (-1, 3)])
def test_phases_give_the_displacement(crop, shift):
    jets = jets_at(crop, [(52, 64), np.add((52, 64), shift)])
    tile, work = np.zeros((80, similarity.TILE), np.float32), np.empty(similarity.WORK_SIZE, np.float32)
    similarity.unpack(jets, tile)
    similarity.compare(tile[:, 0].copy(), tile.ravel(), work)
    np.testing.assert_allclose(work[[similarity.SHIFT_X + 1, similarity.SHIFT_Y + 1]], shift, atol=0.5)


def test_distances_agree_with_the_textbook_formula(ebgm):
    graphs = ebgm.embed(cut(ebgm, generated()[1][:3]))
    expected = [[-np.mean(list(map(textbook_similarity, a, b))) for b in graphs] for a in graphs]
    np.testing.assert_allclose(ebgm.distances(graphs, graphs), expected, atol=0.003)
    np.testing.assert_allclose(np.diag(ebgm.distances(graphs, graphs)), -1, atol=1e-6)


def test_distances_are_exactly_the_same_in_any_block(ebgm):
    graphs = np.random.default_rng(0).integers(0, 256, (2 * similarity.TILE + 7, 5, 2, 40), np.uint8)
    whole = ebgm.distances(graphs[:9], graphs)
    np.testing.assert_array_equal(ebgm.distances(graphs[4:9], graphs[77:]), whole[4:, 77:])


def test_the_graph_follows_a_shifted_face(ebgm):
    crops = cut(ebgm, generated()[1])
    shift = np.array([[1, 0, 3.0], [0, 1, -2.0]])
    moves = [ebgm.locate(cv2.warpAffine(crop, shift, (128, 128))) - ebgm.locate(crop) for crop in crops]
    assert np.median(np.linalg.norm(np.array(moves) - (3, -2), axis=-1)) < 0.5


def test_fitted_landmarks_beat_the_mean_shape(ebgm):
    training, gallery, _ = generated()
    faces, tested = training_set(ebgm, training), training_set(ebgm, gallery)
    shape = ebgm.train(faces)["shape"][2:]
    marked = tested.landmarks[:, np.linalg.norm(shape[:, None] - faces.landmarks.mean(0), axis=-1).argmin(1)]
    fitted = np.array([ebgm.locate(crop)[2:] for crop in tested.crops])
    assert np.linalg.norm(fitted - marked, axis=-1).mean() < 0.8 * np.linalg.norm(shape - marked, axis=-1).mean()


@pytest.mark.parametrize(("points", "nodes"), [([52, 39, 43], 5), (slice(None), 25)])
def test_any_scheme_serves_with_missing_points(points, nodes):
    training, gallery, _ = generated()
    faces = training_set(EBGM, training[:8])
    landmarks = np.concatenate([faces.landmarks[:, points], np.full((8, 1, 2), np.nan)], 1)
    landmarks[:5, 0] = landmarks[7] = np.nan
    recognizer = EBGM()
    recognizer.load(recognizer.train(replace(faces, landmarks=landmarks)))
    found = recognizer.locate(cut(recognizer, gallery[:1])[0])
    assert found.shape == (nodes, 2) and np.isfinite(found).all()


def test_edges_join_neighbours_only():
    assert neighbours(np.array([(0, 0), (9, 0), (4, 0.5)])).tolist() == [[0, 2], [1, 2]]


def test_the_bunch_takes_every_subject_before_any_twice():
    subjects = np.array([0] * 50 + [1, 2, 2, 3])
    order = _subjects_in_turn(subjects)
    assert sorted(order) == list(range(54)) and sorted(subjects[order[:4]]) == [0, 1, 2, 3]


def test_training_without_landmarks_is_bad_input():
    with pytest.raises(InputError, match="'landmarks' column"):
        EBGM().train(replace(training_set(EBGM, generated()[0][:2]), landmarks=None))


@pytest.mark.parametrize("options", [{"bunch": 0}, {"bunch": 81}, {"landmarks": "25"}, {"landmarks": True}])
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be a whole number"):
        finding.create("recognizer", "ebgm", options)


def test_muct_accuracy(real_data):
    recognizer = trained(EBGM(), muct(real_data, "train"))
    gallery = enrolled(recognizer, muct(real_data, "gallery"))
    marked = recognised(recognizer, enrolled(recognizer, muct(real_data, "probe")), gallery)
    detected = recognised(recognizer, enrolled(recognizer, muct(real_data, "probe", "detected.csv")), gallery)
    assert marked >= 0.85 * 200 and marked - detected <= 0.03 * 200
