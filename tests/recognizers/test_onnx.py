import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto

from faceflow.datasets.landmarks import scheme_for
from faceflow.datasets.synthetic import photographs
from faceflow.errors import InputError
from faceflow.faces.alignment import Face
from faceflow.plugins import finding
from tests.recognizers.networks import network
from tests.recognizers.sittings import as_file

CROPS = np.random.default_rng(0).integers(0, 256, (7, 112, 112, 3), np.uint8)


def loaded(content=None, **options):
    options = {key: value for key, value in {"preset": "arcface", **options}.items() if value is not None}
    recognizer = finding.create("recognizer", "onnx", {"model": "net.onnx", **options})
    recognizer.load({"model": as_file(network() if content is None else content)})
    return recognizer


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def run(content, pictures):
    return onnxruntime.InferenceSession(content).run(["embedding"], {"picture": pictures.astype(np.float32)})[0]


@pytest.mark.parametrize("size", [(180, 240), (720, 960)])
def test_presets_agree_with_opencv(tmp_path, size):
    """OpenCV's FaceRecognizerSF aligns for both presets and embeds as SFace; ArcFace's blob is InsightFace's."""
    photograph = next(photographs(3, 1, size=size))
    points = scheme_for(58).five_points(photograph.landmarks)
    (tmp_path / "net.onnx").write_bytes(network(scales_pixels=True))
    reference = cv2.FaceRecognizerSF.create(str(tmp_path / "net.onnx"), "")
    aligned = reference.alignCrop(photograph.image, np.array([[0, 0, 0, 0, *points.ravel(), 1]], np.float32))
    blob = cv2.dnn.blobFromImage(aligned, 1 / 127.5, (112, 112), (127.5,) * 3, swapRB=True)
    for recognizer, expected in (
        (loaded(network(scales_pixels=True), preset="sface"), reference.feature(aligned)),
        (loaded(preset="arcface"), run(network(), blob)),
    ):
        crops = Face(photograph.image[..., ::-1].copy(), points, recognizer.crop).crops()
        assert np.abs(crops[0].astype(int) - aligned[..., ::-1]).max() <= 2
        np.testing.assert_allclose(recognizer.embed(crops), unit(expected), atol=2e-4)


@pytest.mark.parametrize(
    "kind",
    [
        {"batch": 1},
        {"batch": 4},
        {"batch": None},
        {"batch": -1},
        {"reshapes_to_one": True},
        {"mixes_batch": True},
        {"channels_last": True},
        {"channels_last": True, "batch": 1},
        {"scales_pixels": True},
        {"dtype": TensorProto.DOUBLE},
        {"dtype": TensorProto.FLOAT16},
    ],
    ids=str,
)
def test_every_export_of_a_model_gives_the_same_templates(kind):
    expected = unit(run(network(), (CROPS.transpose(0, 3, 1, 2) - 127.5) / 127.5))
    tolerance = 5e-4 if kind.get("dtype") == TensorProto.FLOAT16 else 1e-5
    np.testing.assert_allclose(loaded(network(**kind)).embed(CROPS), expected, atol=tolerance)


def test_a_free_batch_runs_in_one_call_on_one_thread(monkeypatch):
    recognizer, calls, original = loaded(), [], onnxruntime.InferenceSession.run

    def record(session, outputs, inputs):
        calls.append((len(inputs["picture"]), session.get_session_options().intra_op_num_threads))
        return original(session, outputs, inputs)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", record)
    recognizer.embed(CROPS)
    assert calls == [(7, 1)]


def test_a_model_that_takes_bytes():
    content = network(dtype=TensorProto.UINT8, channels_last=True, scales_pixels=True)
    np.testing.assert_allclose(loaded(content, preset="sface").embed(CROPS), loaded().embed(CROPS), atol=1e-5)
    with pytest.raises(InputError, match="takes bytes"):
        loaded(content, mean=100)


def test_conventions_by_hand():
    content, crops = network(size=(48, 64)), CROPS[:, :64, :48]
    mean, std = [91.5, 103.9, 131.1], [50, 60, 70]
    conventions = {"size": [48, 64], "template": [[14, 20], [34, 20]], "channels": "bgr", "mean": mean, "std": std}
    recognizer = loaded(content, preset=None, distance="euclidean", **conventions)
    vectors = run(content, ((crops[..., ::-1] - mean) / std).transpose(0, 3, 1, 2))
    assert recognizer.crop.shape == (64, 48, 3) and recognizer.crop.template == ((14, 20), (34, 20))
    templates = recognizer.embed(crops)
    expected = np.linalg.norm(vectors[:, None] - vectors, axis=-1)
    np.testing.assert_allclose(recognizer.distances(templates, templates), expected, atol=1e-2)


def test_a_grey_model():
    expected = unit(run(network(depth=1), (CROPS[:, None, ..., 0] - 127.5) / 127.5))
    np.testing.assert_allclose(loaded(network(depth=1), channels="grey").embed(CROPS[..., 0]), expected, atol=1e-5)


def test_one_of_several_outputs_may_be_named():
    content = network(second_output=True)
    with pytest.raises(InputError, match="Did you mean 'embedding'"):
        loaded(content, output="embeding")
    np.testing.assert_array_equal(loaded(content, output="embedding").embed(CROPS), loaded().embed(CROPS))


@pytest.mark.parametrize("providers", ["CANNExecutionProvider", ["CPUExecutionProvider", {"name": "cuda"}]])
def test_a_missing_provider_is_an_error(providers):
    with pytest.raises(InputError, match=r"execution provider .* has only .*CPUExecutionProvider"):
        loaded(providers=providers)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_does_not_start_is_an_error(monkeypatch):
    """ONNX Runtime lists CUDA where its libraries are missing, and then runs on the CPU."""
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CANNExecutionProvider"])
    with pytest.raises(InputError, match=r"did not start|cannot be loaded"):
        loaded(providers=[{"name": "CANNExecutionProvider", "device_id": 0}])


@pytest.mark.parametrize(
    "content",
    [b"", b"<html>Not found</html>", network()[:5000], b"version https://git-lfs.github.com/spec/v1\n"],
    ids=["empty", "web page", "truncated", "pointer"],
)
def test_a_file_that_is_no_model(content):
    with pytest.raises(InputError, match=r"net\.onnx is not an ONNX model"):
        loaded(content)


def test_a_model_of_another_size_is_refused():
    with pytest.raises(InputError, match=r"3 x 160 x 160.*Set 'size'"):
        loaded(network(size=(160, 160)))


def test_a_model_that_gives_nan_is_refused():
    model = onnx.load_from_string(network())
    first = model.graph.initializer[0]
    first.raw_data = np.full(first.dims, np.nan, np.float32).tobytes()
    with pytest.raises(InputError, match="gives NaN"):
        loaded(model.SerializeToString())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": None, "mean": 0}, "give a preset .* size, template, channels, std"),
        ({"preset": "ArcFace"}, "Did you mean 'arcface'"),
        ({"size": 112}, r"\[width, height\]"),
        ({"size": [160, 160]}, "template for your size"),
        ({"template": [[0.3, 0.4], [0.7, 0.4]]}, "in pixels"),
        ({"template": [[74, 52], [38, 52]]}, "picture's left"),
        ({"template": [38, 52, 74, 52]}, "must list"),
        ({"std": 0}, "std must be"),
        ({"mean": [1, 2]}, "each channel"),
        ({"channels": "gray"}, "Did you mean 'grey'"),
        ({"providers": []}, "providers must"),
        ({"output": 0}, "has no output 0"),
        ({"batch": 0}, "batch must"),
        ({"distance": "dot"}, "unknown distance"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        loaded(**options)


def test_another_runtime_release_recomputes():
    assert onnxruntime.__version__ in loaded().version
