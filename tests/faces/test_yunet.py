"""These tests need no weights: they build a model with YuNet's inputs and outputs that finds red squares."""

import cv2
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from faceflow import evaluate
from faceflow.errors import InputError
from faceflow.faces.yunet import YuNet
from faceflow.plugins import finding

pytestmark = pytest.mark.blank_plots
# Relative to a cell's corner, in strides.
FIVE_POINTS = np.array([(0.25, 0.25), (0.75, 0.25), (0.5, 0.5), (0.25, 0.75), (0.75, 0.75)])


def red_square_model(output_names=("cls", "obj", "bbox", "kps")):
    """A cell is a face if it is wholly red, and the face is the larger the greener the cell is."""
    red, green = np.array([-1, 0, 1]) / 255, np.array([0, 1, 0]) / 2550
    heads = [
        ([red], [0]),
        ([red], [0]),
        ([0 * red, 0 * red, green, green], [0.5, 0.5, 0, 0]),
        (np.zeros((10, 3)), FIVE_POINTS.ravel()),
    ]
    nodes, constants, outputs = [], [], []
    for stride in (8, 16, 32):
        window = {"kernel_shape": [stride] * 2, "strides": [stride] * 2}
        nodes.append(helper.make_node("AveragePool", ["input"], [f"cells{stride}"], **window))
        for head, (weights, bias) in zip(output_names, heads, strict=True):
            name, live = f"{head}_{stride}", stride == 32
            constants += [
                numpy_helper.from_array(np.float32(weights)[:, :, None, None] * live, f"{name}w"),
                numpy_helper.from_array(np.float32(bias), f"{name}b"),
                numpy_helper.from_array(np.array([1, -1, len(bias)]), f"{name}s"),
            ]
            nodes += [
                helper.make_node("Conv", [f"cells{stride}", f"{name}w", f"{name}b"], [f"{name}c"], kernel_shape=[1, 1]),
                helper.make_node("Transpose", [f"{name}c"], [f"{name}t"], perm=[0, 2, 3, 1]),
                helper.make_node("Reshape", [f"{name}t", f"{name}s"], [name]),
            ]
            outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, (640 // stride) ** 2, len(bias)]))
    image = helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 3, 640, 640])
    graph = helper.make_graph(nodes, "red squares", [image], outputs, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6).SerializeToString()


def loaded(content):
    locator = finding.create("locator", "yunet", {"model": "squares.onnx"})
    locator.load({"model": np.frombuffer(content, np.uint8)})
    return locator


@pytest.mark.parametrize(("longest", "enlarged"), [(200, 1), (320, 1), (1280, 4), (960, 3)])
def test_five_points_come_back_in_the_original_pixels(longest, enlarged):
    image = np.zeros((longest * 3 // 4, longest, 3), np.uint8)
    image[64 * enlarged : 96 * enlarged, 128 * enlarged : 160 * enlarged, 0] = 255
    found = loaded(red_square_model()).locate(image)
    assert found.faces == 1
    np.testing.assert_allclose(found.points, ((128, 64) + 32 * FIVE_POINTS + 0.5) * enlarged - 0.5, atol=1e-3)


def test_the_large_central_face_wins_and_all_are_counted():
    image = np.zeros((320, 320, 3), np.uint8)
    image[32:64, 32:64] = image[256:288, 32:64] = (255, 0, 0)
    image[128:160, 192:224] = (255, 200, 10)
    found = loaded(red_square_model()).locate(image)
    assert found.faces == 3
    np.testing.assert_allclose(found.points[2], (208, 144), atol=1e-3)


def test_a_face_too_small_for_the_first_search_is_found_by_the_second():
    image = np.zeros((640, 640, 3), np.uint8)
    image[96:128, 96:128, 0] = 255
    np.testing.assert_allclose(loaded(red_square_model()).locate(image).points[2], (112, 112), atol=1e-3)


def test_the_model_sees_bgr_and_no_face_gives_none():
    blue = np.full((500, 400, 3), (0, 0, 255), np.uint8)
    assert loaded(red_square_model()).locate(blue) is None


@pytest.mark.parametrize(
    "content",
    [b"", b"version 1\noid sha256:00\nsize 1\n", red_square_model()[:900], red_square_model("abcd")],
    ids=["empty", "pointer", "truncated", "another model"],
)
def test_a_file_that_is_no_yunet_model_is_named(content):
    with pytest.raises(InputError, match=r"squares\.onnx as a YuNet model"):
        loaded(content)


@pytest.mark.parametrize("confidence", [0, 1.0, "high", [0.5]])
def test_confidence_is_checked(confidence):
    with pytest.raises(ValueError, match="between 0 and 1"):
        YuNet("squares.onnx", confidence)


def test_the_model_must_be_named():
    with pytest.raises(InputError, match="model must be the path"):
        finding.create("locator", "yunet", {"model": ""})


def test_a_run_uses_the_model_file_and_notices_when_it_is_replaced(client, tmp_path):
    lines = ["image,subject"]
    for number in range(4):
        image = np.random.default_rng(number).integers(0, 100, (200, 200, 3), np.uint8)
        image[64:96, 96:128] = (0, 0, 255)
        cv2.imwrite(str(tmp_path / f"{number}.png"), image)
        lines.append(f"{number}.png,{number // 2}")
    (tmp_path / "faces.csv").write_text("\n".join(lines))
    (tmp_path / "squares.onnx").write_bytes(red_square_model())
    (tmp_path / "yunet_test_plugin.py").write_text(
        "from faceflow.recognizers.base import Recognizer\n"
        "class Column(Recognizer):\n"
        "    def embed(self, crops): return crops[:, :, 65] / 255\n"
    )
    experiment = {
        "folder": tmp_path,
        "manifest": "faces.csv",
        "recognizers": "yunet_test_plugin:Column",
        "eyes": "yunet",
        "locators": {"name": "yunet", "model": "squares.onnx"},
        "committees": "single",
        "perturbation": {"points": 1},
    }
    points = evaluate(experiment, tmp_path / "out", client).arrays["probe_points"]
    np.testing.assert_allclose(points[0], [[(104, 72), (120, 72)]] * 2, atol=1e-3)
    (tmp_path / "squares.onnx").write_bytes(b"not a model")
    with pytest.raises(InputError, match="as a YuNet model"):
        evaluate(experiment, tmp_path / "out", client)
