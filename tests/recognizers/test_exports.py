"""ONNX files as they are really exported: with side files, with a second input and with several outputs."""

import shutil
from dataclasses import replace

import fsspec
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from faceflow.errors import InputError
from faceflow.faces.alignment import Face
from faceflow.pipeline.models import Model
from tests.recognizers.networks import network
from tests.recognizers.test_onnx import CROPS, loaded

SMALL = network(widths=(2,))


def chosen(location, **options):
    return Model.choose("recognizer", "onnx", {"model": str(location), "preset": "arcface", **options}, "")


def embedded(location):
    model = chosen(location)
    assert not model.missing_files()
    return model.loaded(model.read_files()).embed(CROPS)


def export(folder, **options):
    model, path = onnx.load_from_string(SMALL), folder / "net.onnx"
    shape = next(weights for weights in model.graph.initializer if weights.data_type == TensorProto.INT64)
    model.graph.node.insert(0, helper.make_node("Constant", [], [shape.name], value=shape))
    model.graph.initializer.remove(shape)
    folder.mkdir(exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, **({"location": "net.onnx.data"} | options))
    return path


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    for entry in (entry for weights in model.graph.initializer for entry in weights.external_data):
        entry.value = location if entry.key == "location" else entry.value
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize(
    "options",
    [{}, {"all_tensors_to_one_file": False}, {"size_threshold": 0, "convert_attribute": True}],
    ids=["one file", "a file a tensor", "shapes and constants too"],
)
def test_side_files_give_what_one_file_gives(tmp_path, options):
    path, expected = export(tmp_path / "export", **options), loaded(SMALL).embed(CROPS)
    np.testing.assert_array_equal(embedded(path), expected)
    assert chosen(path).file_bytes() == sum(file.stat().st_size for file in path.parent.iterdir())
    memory = fsspec.filesystem("memory")
    memory.put(str(path.parent), f"/{tmp_path.name}", recursive=True)
    shutil.rmtree(path.parent)
    np.testing.assert_array_equal(embedded(f"memory://{tmp_path.name}/net.onnx"), expected)
    memory.rm(f"/{tmp_path.name}", recursive=True)


def test_a_short_or_missing_side_file_is_named(tmp_path):
    path, data = export(tmp_path), tmp_path / "net.onnx.data"
    data.write_bytes(data.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"'net\.onnx\.data' has [\d,]+ bytes, too few"):
        embedded(path)
    data.unlink()
    assert f"{data}, does not exist" in chosen(path).missing_files()[0]
    with pytest.raises(InputError, match="cannot read its model's external data"):
        chosen(path).read_files()


@pytest.mark.parametrize("location", ["../data", r"..\data", "in/../../data", "{folder}/data", "file://data", "link"])
def test_weights_outside_the_folder_are_refused(tmp_path, location):
    path = export(tmp_path / "export")
    (path.parent / "link").symlink_to((path.parent / "net.onnx.data").rename(tmp_path / "data"))
    relocate(path, location.format(folder=tmp_path))
    assert "outside its folder" in chosen(path).missing_files()[0]
    with pytest.raises(InputError, match="outside its folder"):
        chosen(path).read_files()


def test_weights_may_lie_in_a_subfolder_or_be_linked_as_the_model_is(tmp_path):
    path, expected = export(tmp_path / "blobs"), loaded(SMALL).embed(CROPS)
    for file in path.parent.iterdir():
        (link := tmp_path / "snapshot" / file.name).parent.mkdir(exist_ok=True)
        link.symlink_to(file)
    np.testing.assert_array_equal(embedded(tmp_path / "snapshot" / "net.onnx"), expected)
    (moved := path.parent / "weights" / "all").parent.mkdir()
    (path.parent / "net.onnx.data").rename(moved)
    relocate(path, "./weights/all")
    np.testing.assert_array_equal(embedded(path), expected)


def echo(shape, batch="n"):
    """A model whose embedding is its first input, the points."""
    inputs = [("keypoints", [batch, *shape]), ("picture", [batch, 3, 112, 112])]
    graph = helper.make_graph(
        [helper.make_node("Flatten", ["keypoints"], ["embedding"])],
        "echo",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, sizes) for name, sizes in inputs],
        [helper.make_tensor_value_info("embedding", TensorProto.FLOAT, None)],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8).SerializeToString()


@pytest.mark.parametrize(("shape", "batch"), [((5, 2), "n"), ((10,), 3)])
def test_a_second_input_gets_each_face_s_points_as_shares_of_the_crop(shape, batch):
    model, files = chosen("net.onnx", distance="euclidean", batch=3), {"model": np.frombuffer(echo(shape, batch), "u1")}
    recognizer, image = model.loaded(files), np.zeros((400, 400, 3), np.uint8)
    template = np.array(recognizer.crop.template)
    turned = 2 * template + 50 + [(0, 0), (0, 0), (20, 0), (0, 0), (0, 0)]
    faces = [(Face(image, points, recognizer.crop), np.zeros((2, 2, 2))) for points in (turned, turned[:2])]
    back = np.linalg.inv(np.vstack([faces[0][0].warps()[0], (0, 0, 1)]))
    expected = np.repeat([turned @ back[:2, :2].T + back[:2, 2], template], 2, 0)
    assert expected[0, 2, 0] > template[2, 0] + 5
    np.testing.assert_allclose(recognizer.embed_faces(faces).reshape(4, 5, 2) * 112, expected, atol=1e-4)
    mirrored = np.stack([111 - expected[..., 0], expected[..., 1]], -1)[:, [1, 0, 2, 4, 3]]
    flipped = replace(model, flip=True).loaded(files).embed_faces(faces)
    np.testing.assert_allclose(flipped.reshape(4, 5, 2) * 112, (expected + mirrored) / 2, atol=1e-4)


def test_any_other_second_input_is_refused():
    with pytest.raises(InputError, match=r"68, 2\].*a second of five points"):
        loaded(echo((68, 2)))


def test_the_only_output_that_can_be_the_embedding_is_taken():
    model = onnx.load_from_string(network(widths=(2,), second_output=True))
    model.graph.output.append(helper.make_tensor_value_info("step1", TensorProto.FLOAT, None))  # a map of features
    np.testing.assert_array_equal(loaded(model.SerializeToString()).embed(CROPS), loaded(SMALL).embed(CROPS))
    model.graph.initializer.append(numpy_helper.from_array(np.ones((128, 1000), np.float32), "classes"))
    model.graph.node.append(helper.make_node("MatMul", ["embedding", "classes"], ["logits"]))
    model.graph.output.append(helper.make_tensor_value_info("logits", TensorProto.FLOAT, None))
    with pytest.raises(InputError, match=r"logits\. Name the embedding with the option 'output'"):
        loaded(model.SerializeToString())


def test_the_dlib_preset_is_dlib_s_preprocessing(real_models):
    model = chosen(real_models / "dlib_resnet.onnx", preset="dlib")
    recognizer, crops = model.loaded(model.read_files()), np.resize(CROPS, (2, 150, 150, 3))
    pictures = np.float32((crops - np.array([122.782, 117.001, 104.298])) / 256).transpose(0, 3, 1, 2)
    session = onnxruntime.InferenceSession(real_models / "dlib_resnet.onnx")
    one, other = session.run(None, {session.get_inputs()[0].name: pictures})[0]
    templates = recognizer.embed(crops)
    assert recognizer.distances(templates, templates)[0, 1] == pytest.approx(np.linalg.norm(one - other), abs=1e-5)
