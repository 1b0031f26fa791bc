"""No fast path may stand in for a method that a user has replaced."""

import numpy as np
import pytest

from faceflow.faces.alignment import UNPERTURBED
from faceflow.recognizers.base import Recognizer
from faceflow.recognizers.ebgm import EBGM
from faceflow.recognizers.lda import LDA
from faceflow.recognizers.onnx_model import OnnxModel
from faceflow.recognizers.pca import PCA
from tests.recognizers.own_recognizers import Thumbnails
from tests.recognizers.sittings import cut, generated, trained


class Farthest:
    def distances(self, probes, gallery):
        return probes @ gallery.T


class FarthestRecognizer(Recognizer):
    distances = Farthest.distances


class Truncating:
    def embed(self, crops):
        return super().embed(crops)[:, :3]


@pytest.mark.parametrize(
    ("base", "options"), [(Thumbnails, {}), (PCA, {}), (LDA, {}), (OnnxModel, {"model": "m", "preset": "sface"})]
)
def test_a_large_gallery_is_screened_only_under_the_built_in_distance(base, options):
    assert type("Same", (base,), {})(**options).scores_by_dot
    assert not type("Mixed", (Farthest, base), {})(**options).scores_by_dot
    assert not type("MixedLast", (base, FarthestRecognizer), {})(**options).scores_by_dot
    assert not type("Own", (base,), {"distances": Farthest.distances})(**options).scores_by_dot
    patched = base(**options)
    patched.distances = Farthest().distances
    assert not patched.scores_by_dot


@pytest.mark.parametrize("base", [PCA, LDA])
def test_a_subclass_s_embed_is_called_and_its_templates_are_compared_by_cosine(base):
    training, gallery, _ = generated()
    recognizer = trained(type("Short", (Truncating, base), {})(), training)
    templates = recognizer.embed_faces([(sitting.face(recognizer.crop), UNPERTURBED) for sitting in gallery])
    own = recognizer.embed(cut(recognizer, gallery))
    np.testing.assert_allclose(templates, own / np.linalg.norm(own, axis=1, keepdims=True), atol=1e-6)


def test_a_subclass_of_ebgm_places_its_own_landmarks():
    class Shifted(EBGM):
        def locate(self, crop):
            return super().locate(crop) + 3

    training, gallery, _ = generated()
    plain, shifted = (trained(kind(bunch=4), training[:8]) for kind in (EBGM, Shifted))
    assert (plain.embed(cut(plain, gallery[:1])) != shifted.embed(cut(plain, gallery[:1]))).any()
