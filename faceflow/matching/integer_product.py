"""Exact uint8 x int8 matrix products, through ONNX Runtime: about four times as fast as float32 BLAS."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from faceflow.arrays import Array, Pixels


def quantise(matrix: Array, axis: int) -> tuple[Array, Array]:
    """int8 values, and the float32 scale that each run along `axis` shares."""
    scale = (np.maximum(np.abs(matrix).max(axis, keepdims=True), 1e-30) / 127).astype(np.float32)
    return np.rint(matrix / scale).astype(np.int8), scale.squeeze(axis)


class IntegerProduct:
    """Multiplies uint8 rows by one int8 matrix, which is packed once."""

    def __init__(self, right: Array) -> None:
        graph = helper.make_graph(
            [helper.make_node("MatMulInteger", ["left", "right"], ["product"])],
            "product",
            [helper.make_tensor_value_info("left", TensorProto.UINT8, [None, len(right)])],
            [helper.make_tensor_value_info("product", TensorProto.INT32, [None, right.shape[1]])],
            [numpy_helper.from_array(right, "right")],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # Without this, x86 CPUs that lack VNNI saturate 16-bit partial sums in silence.
        options.add_session_config_entry("session.x64quantprecision", "1")
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def __call__(self, left: Pixels) -> Array:
        return np.asarray(self._session.run(None, {"left": left})[0])
