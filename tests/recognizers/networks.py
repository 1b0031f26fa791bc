"""Small ONNX models with seeded weights. They stand in for real face models, and recognise generated faces fairly."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def network(
    *,
    seed=0,
    batch="n",
    size=(112, 112),
    depth=3,
    channels_last=False,
    dtype=TensorProto.FLOAT,
    scales_pixels=False,
    reshapes_to_one=False,
    mixes_batch=False,
    second_output=False,
    widths=(32,),
):
    """The bytes of a model: a strided convolution for each of `widths`, then a dense layer that gives 128 numbers."""
    random, nodes, weights = np.random.default_rng(seed), [], []

    def add(operation, *constants, also=(), **attributes):
        names = [f"weight{len(weights) + index}" for index in range(len(constants))]
        weights.extend(map(numpy_helper.from_array, constants, names))
        source = nodes[-1].output[0] if nodes else "picture"
        nodes.append(helper.make_node(operation, [source, *names, *also], [f"step{len(nodes)}"], **attributes))

    if dtype != TensorProto.FLOAT:
        add("Cast", to=TensorProto.FLOAT)
    if channels_last:
        add("Transpose", perm=(0, 3, 1, 2))
    if scales_pixels:
        add("Sub", np.array([127.5], np.float32))
        add("Mul", np.array([1 / 127.5], np.float32))
    width, height = size
    shape = [batch, height, width, depth] if channels_last else [batch, depth, height, width]
    for layer, filters in enumerate(widths):
        side, stride = (8, 4) if layer == 0 else (3, 2)
        kernels = random.standard_normal((filters, depth, side, side), np.float32) / side / depth**0.5
        add("Conv", kernels, kernel_shape=(side, side), strides=(stride, stride))
        add("Tanh")
        depth, height, width = filters, (height - side) // stride + 1, (width - side) // stride + 1
    add("Reshape", np.array([1 if reshapes_to_one else -1, depth * height * width]))
    add("MatMul", random.standard_normal((depth * height * width, 128), np.float32))
    if mixes_batch:
        whole = nodes[-1].output[0]
        add("ReduceMean", axes=[0])
        add("Add", also=[whole])
    nodes[-1].output[0] = "embedding"
    outputs = [helper.make_tensor_value_info("embedding", TensorProto.FLOAT, [batch, 128])]
    if second_output:
        add("ReduceL2", axes=[1])
        outputs.insert(0, helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, [batch, 1]))
    graph = helper.make_graph(
        nodes, "faces", [helper.make_tensor_value_info("picture", dtype, shape)], outputs, weights
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8).SerializeToString()
