"""Bystanders and turned pictures: every source of eyes gives the subject's face, the right way up."""

import cv2
import numpy as np
import pandas as pd
import pytest

from benchmarks import yunet
from faceflow import evaluate
from faceflow.datasets.landmarks import SCHEMES, write_pts
from faceflow.datasets.manifest import POINT_COLUMNS, read_manifest
from faceflow.datasets.synthetic import photographs
from faceflow.faces.adaboost import Adaboost
from faceflow.faces.yunet import YuNet

pytestmark = pytest.mark.blank_plots
OTHER_SIDE = [1, 0, 2, 4, 3]
PLUGINS = """
import cv2
import numpy as np
from faceflow.faces.locator import Location, Locator
from faceflow.recognizers.base import Recognizer

class Column(Recognizer):
    def embed(self, crops): return crops[:, :, 65] / 255

class Fixed(Locator):
    def __init__(self, at): self.at = at
    def locate(self, image): return Location(self.at)

class Brightest(Locator):
    def locate(self, image):
        _, level, _, (x, y) = cv2.minMaxLoc(image)
        return Location(np.array([(x - 10, y), (x + 10, y)])) if level > 200 else None
"""


def generated(subject):
    picture = next(photographs(subject, 1))
    return picture.image[..., ::-1], picture.landmarks


def five(landmarks):
    return SCHEMES[58].five_points(landmarks)


def turned(image, points, quarters):
    for _ in range(quarters):
        image, points = np.rot90(image), np.stack([points[:, 1], image.shape[1] - 1 - points[:, 0]], 1)
    return np.ascontiguousarray(image), points


def with_bystander(image, points, other, zoom=1.25):
    """The subject in the middle, and a larger face at the left edge."""
    other, (height, width, _) = cv2.resize(other, None, fx=zoom, fy=zoom), image.shape
    top, left = (len(other) - height) // 2, other.shape[1]
    scene = np.full((len(other), 2 * left + width, 3), 128, np.uint8)
    scene[:, :left], scene[top : top + height, left : left + width] = other, image
    return scene, points + np.array([left, top])


def error(found, points):
    return np.linalg.norm(found[:2] - points[:2], axis=1).mean() / np.linalg.norm(points[1] - points[0])


def cells(points, prefix=""):
    return {prefix + name: value for name, value in zip(POINT_COLUMNS, np.ravel(points), strict=False)}


@pytest.fixture(params=["adaboost", "yunet"])
def locate(request):
    if request.param == "adaboost":
        return lambda image: Adaboost().locate(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
    path, locator = request.getfixturevalue("real_models") / "face_detection_yunet_2023mar.onnx", YuNet("yunet.onnx")
    locator.load({"model": np.fromfile(path, np.uint8)})
    return locator.locate


@pytest.fixture(params=["generated", "muct"])
def faces(request):
    """Three RGB pictures, with their eyes."""
    if request.param == "generated":
        return [(image, five(landmarks)[:2]) for image, landmarks in map(generated, range(3))]
    folder = request.getfixturevalue("real_data") / "muct"
    rows = pd.read_csv(folder / "marked.csv").query("role == 'probe'")[::70]
    eyes = rows[list(POINT_COLUMNS[:4])].to_numpy().reshape(-1, 2, 2)
    return list(zip([cv2.imread(str(folder / name), cv2.IMREAD_COLOR_RGB) for name in rows.image], eyes, strict=True))


def test_a_larger_face_at_the_edge_loses_to_the_subject(locate, faces):
    for number, face in enumerate(faces):
        scene, eyes = with_bystander(*face, faces[number - 1][0])
        found = locate(scene)
        assert error(found.points, eyes) < 0.2
        assert found.faces == 2


def test_a_turned_face_gives_the_upright_ones_points(locate, faces):
    for quarters, (image, _) in enumerate(faces, 1):
        image, points = turned(image, locate(image).points, quarters)
        assert error(locate(image).points, points) < 0.005


@pytest.mark.parametrize("order", [range(5), OTHER_SIDE], ids=["the viewer's sides", "the subject's sides"])
@pytest.mark.parametrize(("count", "angles"), [(5, range(0, 360, 15)), (2, [0, 10, -40, 80, 90, 100, -90, -100])])
def test_a_manifest_keeps_a_turned_faces_points(tmp_path, order, count, angles):
    face = five(generated(0)[1])
    true = np.array([face @ cv2.getRotationMatrix2D((0, 0), angle, 1)[:, :2].T + 500 for angle in angles])
    rows = [{"image": "a.png", "subject": "a", **cells(points[list(order)][:count], "own.")} for points in true]
    pd.DataFrame(rows).to_csv(tmp_path / "faces.csv", index=False)
    np.testing.assert_allclose(read_manifest(tmp_path / "faces.csv").sources["own"], true[:, :count])


@pytest.fixture
def located(client, tmp_path):
    """The probes' eyes and failures by each source. Each of `probes` is an image and its manifest cells."""

    def run(probes, eyes, locators=()):
        (tmp_path / "right_face_plugins.py").write_text(PLUGINS)
        image, landmarks = generated(9)
        gallery = [(np.roll(image, 9 * shift, 0), cells(five(landmarks)[:2])) for shift in range(2)]
        rows = []
        for number, (image, more) in enumerate(gallery + probes):
            cv2.imwrite(str(tmp_path / f"{number}.png"), image[..., ::-1])
            role = "gallery" if number < 2 else "probe"
            rows.append({"image": f"{number}.png", "subject": number % 2, "role": role, **more})
        pd.DataFrame(rows).to_csv(tmp_path / "faces.csv", index=False)
        experiment = {
            "folder": tmp_path,
            "manifest": "faces.csv",
            "recognizers": "right_face_plugins:Column",
            "eyes": eyes,
            "locators": [{**locator, "name": f"right_face_plugins:{locator['name']}"} for locator in locators],
            "committees": "single",
            "perturbation": {"points": 1},
        }
        arrays = evaluate(experiment, tmp_path / "out", client).arrays
        reasons = np.array(arrays.attrs["failures"])[arrays["probe_failure"].values]
        return arrays["probe_points"].values, reasons.ravel().tolist()

    return run


def test_every_source_keeps_an_upside_down_face_upside_down(located, tmp_path):
    image, landmarks = turned(*generated(0), 2)
    true = five(landmarks)
    (tmp_path / "face.pts").write_bytes(write_pts(landmarks))
    probes = [(image, {"landmarks": "face.pts"}), (image // 2, {"landmarks": "face.pts", **cells(true[:2])})]
    locators = [
        {"name": "Fixed", "label": label, "at": points.tolist()}
        for label, points in (("viewer", true), ("subject", true[OTHER_SIDE]))
    ]
    points, _ = located(probes, ["marked", "detected", "viewer", "subject"], locators)
    assert max(error(found, true) for found in points.reshape(-1, 2, 2)) < 0.12


def test_a_locator_may_name_an_upright_faces_eyes_from_the_subjects_side(located):
    image, landmarks = generated(0)
    eyes = five(landmarks)[:2]
    points, _ = located([(image, {})], ["own"], [{"name": "Fixed", "label": "own", "at": eyes[::-1].tolist()}])
    np.testing.assert_allclose(points[0, 0], eyes, atol=1e-3)


def test_marks_choose_the_face_but_do_not_move_its_eyes(located):
    (image, landmarks), (other, other_landmarks) = generated(0), generated(1)
    scene, subject = with_bystander(image, five(landmarks)[:2], other)
    bystander = five(other_landmarks)[:2] * 1.25
    unmarked, first, moved, second = (
        located([(scene, cells(marks))], ["detected"])[0][0, 0] for marks in ([], subject, subject + 9, bystander)
    )
    assert error(first, subject) < 0.12 and error(second, bystander) < 0.12
    np.testing.assert_array_equal([unmarked, moved], [first, first])


def test_a_source_of_one_face_gives_the_marked_one_or_fails(located):
    both, stranger = np.full((2, 120, 300, 3), 90, np.uint8)
    both[60, 50] = stranger[60, 50] = 255
    both[60, 200] = 230
    found, marks = [(190, 60), (210, 60)], cells([(193, 62), (214, 61)])
    probes = [(both, marks | cells(found, "own.")), (stranger, marks | cells([(40, 60), (60, 60)], "own."))]
    points, failures = located(probes, ["bright", "own"], [{"name": "Brightest", "label": "bright"}])
    np.testing.assert_array_equal(points[:, 0], [found, found])
    assert failures == ["", "the face found is not the marked one"] * 2


@pytest.mark.parametrize("apart", [None, 35, 14], ids=["portrait", "tight crop", "1080p"])
def test_yunet_is_as_accurate_as_opencvs_at_full_size(real_data, real_models, apart):
    model, pictures = real_models / "face_detection_yunet_2023mar.onnx", yunet.portraits(real_data, "probe", every=10)
    if apart:
        pictures = [yunet.tight(*one) for one in pictures] if apart == 35 else [yunet.distant(*pictures[0], apart)]
    own, plain = (yunet.score(make(model), pictures) for make in (yunet.own_detector, yunet.plain_detector))
    assert own[f"misses of {len(pictures)}"] == 0
    assert own["% eye error"] <= plain["% eye error"]
