import numpy as np
import pytest

from faceflow.plugins import finding
from tests.recognizers.sittings import EXAMPLES, as_file, dlib_model, enrolled, muct, recognised


@pytest.fixture
def recognizer(monkeypatch):
    content = dlib_model().read_bytes()
    monkeypatch.syspath_prepend(EXAMPLES)
    recognizer = finding.create("recognizer", "dlib_recognizer:Dlib", {"model": "dlib.dat"})
    recognizer.load({"model": as_file(content)})
    return recognizer


def test_it_recognises_real_faces(real_data, recognizer):
    probes, gallery = (enrolled(recognizer, muct(real_data, role, most=15)) for role in ("probe", "gallery"))
    assert recognised(recognizer, probes, gallery) == 15


def test_it_agrees_with_dlibs_own_alignment(real_data, recognizer):
    import dlib

    predictor = dlib.shape_predictor(str(dlib_model().with_name("shape_predictor_5_face_landmarks.dat")))
    sittings, detector = list(muct(real_data, "gallery", most=3)), dlib.get_frontal_face_detector()
    images = [sitting.image[..., ::-1].copy() for sitting in sittings]
    own = [recognizer.network.compute_face_descriptor(image, predictor(image, detector(image)[0])) for image in images]
    apart = np.linalg.norm(enrolled(recognizer, sittings)[1] - own, axis=1)
    assert apart.max() < 0.3  # dlib takes faces within 0.6 for one person
