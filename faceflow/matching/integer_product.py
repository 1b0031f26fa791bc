"""Exact uint8 x int8 matrix products, through ONNX Runtime: about four times as fast as float32 BLAS."""

from functools import cache
from typing import Any

import numpy as np

from faceflow.arrays import Array, Pixels


def quantise(matrix: Array, axis: int) -> tuple[Array, Array]:
    """int8 values, and the float32 scale that each run along `axis` shares."""
    scale = (np.maximum(np.abs(matrix).max(axis, keepdims=True), 1e-30) / 127).astype(np.float32)
    return np.rint(matrix / scale).astype(np.int8), scale.squeeze(axis)


class IntegerProduct:
    """Multiplies uint8 rows by one int8 matrix, which is packed once."""

    def __init__(self, right: Array) -> None:
        self._session = _session(right, needs_widening())

    def __call__(self, left: Pixels) -> Array:
        return np.asarray(self._session.run(None, {"left": left})[0])


@cache
def needs_widening() -> bool:
    """x86 CPUs without VNNI saturate 16-bit partial sums in silence. The cure halves the speed, so test for it."""
    left, right = np.full((16, 256), 255, np.uint8), np.full((256, 64), 127, np.int8)
    for widen in (False, True):
        if (_session(right, widen).run(None, {"left": left})[0] == 256 * 255 * 127).all():
            return widen
    raise RuntimeError("ONNX Runtime gives wrong integer products on this CPU.")


def _session(right: Array, widen: bool) -> Any:
    import onnxruntime  # here, since onnx takes half a second to import and only workers need it
    from onnx import TensorProto, helper, numpy_helper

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
    options.add_session_config_entry("session.x64quantprecision", str(int(widen)))
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
