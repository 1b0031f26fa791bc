"""`flip`, and the pooling that it shares with templates of several images."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from faceflow.datasets.landmarks import scheme_for
from faceflow.datasets.synthetic import photographs
from faceflow.errors import InputError
from faceflow.faces.alignment import UNPERTURBED, Face
from faceflow.pipeline.models import Model
from faceflow.recognizers.base import Recognizer, TrainingSet
from faceflow.recognizers.eigenregions import Eigenregions
from faceflow.recognizers.pca import PCA
from tests.recognizers.networks import network
from tests.recognizers.sittings import as_file

OFFSETS = np.array([[[0, 0], [0, 0]], [[2, 1], [-1, 0]], [[0, 3], [1, 1]]], float)


@pytest.fixture(scope="module")
def shots():
    return [(one.image, scheme_for(58).five_points(one.landmarks)) for one in photographs(6, 1, size=(180, 240))]


def cut(shots, crop, offsets=OFFSETS):
    faces = [(Face(image if crop.colour else image[..., 1].copy(), points, crop), offsets) for image, points in shots]
    return faces, np.concatenate([face.crops(moves) for face, moves in faces])


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def flipping(name, **options):
    return replace(Model.choose("recognizer", name, options, ""), flip=True)


@pytest.mark.parametrize(("distance", "scaled"), [("cosine", unit), ("euclidean", lambda sums: sums / 2)])
def test_a_model_adds_its_raw_outputs(shots, distance, scaled):
    model = flipping("onnx", model="net.onnx", preset="adaface", distance=distance, batch=4)
    recognizer, session = model.loaded({"model": as_file(network())}), onnxruntime.InferenceSession(network())
    faces, crops = cut(shots, recognizer.crop)
    pictures = np.float32((crops[..., ::-1] / 255 - 0.5) / 0.5).transpose(0, 3, 1, 2)  # as AdaFace's own code
    sums = sum(session.run(None, {"picture": side})[0] for side in (pictures, pictures[..., ::-1].copy()))
    np.testing.assert_allclose(recognizer.embed_faces(faces), scaled(sums), atol=1e-5 * scaled(sums).max())
    raw = replace(model, raw=True)
    np.testing.assert_allclose(raw.loaded({"model": as_file(network())}).embed_faces(faces), sums / 2, atol=1e-3)
    assert len({one.fingerprint for one in (model, raw, replace(model, flip=False))}) == 3


@pytest.mark.parametrize("distance", ["mahalanobis-angle", "yambor-angle", "euclidean"])
def test_pca_adds_its_projections_before_it_scales_them(shots, distance):
    faces, crops = cut(shots, PCA.crop)
    trained, linear = PCA(distance).train(TrainingSet(crops, np.arange(len(crops)))), PCA("euclidean")
    linear.load(trained | {"unit": np.array([False]), "weights": np.ones(0)})
    sums = linear.embed(crops) + linear.embed(crops[:, :, ::-1].copy())
    expected = unit(sums) if distance.endswith("angle") else sums / 2
    expected = expected * trained["weights"] if distance == "yambor-angle" else expected
    found = flipping("pca", distance=distance).loaded(trained).embed_faces(faces)
    np.testing.assert_allclose(found, expected, atol=2e-4)


class Corner(Recognizer):
    def embed(self, crops):
        return crops[:, 40:44, 30:34]


class Bits(Corner):
    def distances(self, probes, gallery):
        return np.unpackbits(probes[:, None] ^ gallery, axis=-1).sum((2, 3))


def test_a_plug_in_is_flipped_unless_its_templates_may_be_codes(shots):
    faces, crops = cut(shots, Corner.crop, UNPERTURBED)
    sums = crops[:, 40:44, 30:34].astype(float) + crops[:, 40:44, 99:95:-1]
    np.testing.assert_allclose(Corner()._embed_as(faces, flip=True), unit(sums.reshape(-1, 16)), atol=1e-6)
    with pytest.raises(InputError, match="uint8 templates, which cannot be added up"):
        Bits()._embed_as(faces, flip=True)


def test_a_region_and_its_mirror_image_get_one_template():
    regions = np.random.default_rng(0).random((12, 4, 5))
    cuts, mirrors = regions.reshape(12, -1), regions[..., ::-1].reshape(12, -1)
    plain, flipped = Eigenregions(components=6), Eigenregions(components=6, mirror_width=5)
    for recognizer in (plain, flipped):
        recognizer.load(recognizer.learn(cuts, cuts, np.arange(12) // 2))
    np.testing.assert_allclose(flipped.embed(cuts), (plain.embed(cuts) + plain.embed(mirrors)) / 2, atol=1e-6)


@pytest.mark.parametrize("name", ["ebgm", "tests.recognizers.own_recognizers:Vendor"])
def test_templates_that_are_no_vectors_are_refused_at_once(name):
    with pytest.raises(InputError, match="cannot use flip, since its templates cannot be added up"):
        flipping(name)


def test_pooling_gives_no_template_for_no_weight():
    sums, weights = np.array([[3.0, 4], [0, 0]]), np.array([2, 0])
    np.testing.assert_allclose(Corner().pool_templates(sums, weights), [[0.6, 0.8], [np.nan, np.nan]])
    np.testing.assert_allclose(Bits().pool_templates(sums, weights), [[1.5, 2], [np.nan, np.nan]])
