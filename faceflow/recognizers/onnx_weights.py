"""The weights that an ONNX model keeps in side files, as PyTorch exports them by default."""

from collections.abc import Iterator
from typing import Any

import onnx

from faceflow.arrays import Array, Arrays

_MOST_COPIED = 2**16  # bytes; ONNX Runtime needs small tensors inside the graph, where it infers shapes from them


def parsed(content: bytes) -> onnx.ModelProto:
    """An empty model where the content is none."""
    try:
        return onnx.load_model_from_string(content)
    except Exception:  # protobuf's, which differ between its builds
        return onnx.ModelProto()


def side_files(model: onnx.ModelProto) -> list[str]:
    """Their locations, as the model states them."""
    return sorted({_place(tensor).get("location", "") for tensor in _external(model)})


def attach(model: onnx.ModelProto, files: Arrays) -> Arrays:
    """Copy side files' tensors into the model, but for its large weights. Gives the files that those still need.

    So the whole may exceed the 2 GB that one ONNX file can hold. A ValueError names a file that is missing or short.
    """
    needed, weights = {}, {tensor.name for tensor in model.graph.initializer}
    for tensor in _external(model):
        location, content = _content(tensor, files)
        if len(content) > _MOST_COPIED and tensor.name in weights:
            needed[location] = files[location]
        else:
            tensor.raw_data, tensor.data_location = content.tobytes(), onnx.TensorProto.DEFAULT
            del tensor.external_data[:]
    return needed


def _content(tensor: onnx.TensorProto, files: Arrays) -> tuple[str, Array]:
    place = _place(tensor)
    if (location := place.get("location", "")) not in files:
        raise ValueError(f"{location!r} was not given")
    start, size = int(place.get("offset", 0)), len(files[location])
    end = start + int(place["length"]) if "length" in place else size
    if not 0 <= start <= end <= size:
        raise ValueError(f"{location!r} has {size:,} bytes, too few for {tensor.name!r}")
    return location, files[location][start:end]


def _place(tensor: onnx.TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _external(message: Any) -> Iterator[onnx.TensorProto]:
    """Wherever they are: among the weights, in constants, in branches or in functions."""
    if isinstance(message, onnx.TensorProto):
        if message.data_location == onnx.TensorProto.EXTERNAL:
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _external(part)
