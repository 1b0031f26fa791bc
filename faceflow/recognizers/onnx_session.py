"""An ONNX model that maps pictures to vectors, run in batches on the execution providers that were asked for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime

from faceflow.arrays import Array
from faceflow.errors import InputError, suggestion
from faceflow.matching.integer_product import needs_widening

Providers = Sequence[tuple[str, Mapping[str, str]]]

_TYPES = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(double)": "f8", "tensor(uint8)": "u1"}
_REARRANGING = ("Identity", "Cast", "Transpose")


class Network:
    """`picture` is the (height, width, channels) of the crops. `name` stands in messages."""

    def __init__(
        self, name: str, content: bytes, picture: tuple[int, int, int], providers: Providers, output: str | None
    ) -> None:
        self.name = name
        self.scales_pixels, self._quantises_by_batch = self._inspect(content)
        self._session = self._open(content, providers)
        inputs, outputs = self._session.get_inputs(), [result.name for result in self._session.get_outputs()]
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in _TYPES:
            found = ", ".join(f"{given.type} {given.shape}" for given in inputs) or "nothing"
            raise self._error(f"takes {found}. Export it with one input: a batch of pictures, as floats or bytes.")
        if output is None and len(outputs) > 1:
            raise self._error(f"has the outputs {', '.join(outputs)}. Name the embedding with the option 'output'.")
        if output is not None and output not in outputs:
            raise self._error(f"has no output {output!r}. {suggestion(str(output), outputs)}")
        self._input, self._output = inputs[0].name, output or outputs[0]
        self.dtype = np.dtype(_TYPES[inputs[0].type])
        sizes = [size if isinstance(size, int) and size > 0 else None for size in inputs[0].shape]
        self.axes = self._axes(sizes[1:], picture)
        self._fixed_batch = sizes[0]

    def try_out(self, pictures: Array) -> None:
        """Run two different pictures, to see that the model works and whether it can take them together."""
        if not np.isfinite(self(pictures[:1])).all():
            raise self._error("gives NaN or infinity. Check its preset, mean and std.")
        if self._fixed_batch is None and (self._quantises_by_batch or not self._takes_batches(pictures)):
            self._fixed_batch = 1

    def __call__(self, pictures: Array) -> Array:
        """(n, numbers) from pictures of `dtype`, (n, height, width, channels) transposed to `axes`."""
        size = self._fixed_batch or len(pictures)
        if short := -len(pictures) % size:
            filled = np.concatenate([pictures, pictures[-1:].repeat(short, 0)])
            return self(filled)[: len(pictures)]
        return np.concatenate([self._run(pictures[start : start + size]) for start in range(0, len(pictures), size)])

    def _run(self, pictures: Array) -> Array:
        try:
            vectors = np.asarray(self._session.run([self._output], {self._input: pictures})[0], np.float32)
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise self._error(f"fails on pictures of shape {pictures.shape}: {error}") from error
        if len(pictures) > 1 and vectors.shape[:1] != pictures.shape[:1]:
            raise self._error(f"gives an output of shape {vectors.shape}. It must give one vector a picture.")
        return vectors.reshape(len(pictures), -1)

    def _takes_batches(self, trial: Array) -> bool:
        """Exports often declare a free batch size but reshape to one, or mix the pictures of a batch."""
        try:
            together = self._run(trial)
        except InputError:
            return False
        apart = np.concatenate([self._run(picture[None]) for picture in trial])
        return together.shape == apart.shape and bool(np.abs(together - apart).max() <= 2e-3 * np.abs(apart).max())

    def _inspect(self, content: bytes) -> tuple[bool, bool]:
        """Whether the graph begins by shifting and scaling its pixels, and whether it quantises by a batch's range."""
        try:
            graph = onnx.load_model_from_string(content).graph
        except Exception:  # protobuf's, which differ between its builds
            graph = onnx.GraphProto()
        if not graph.node:
            pointer = " It is a Git LFS pointer." if content.startswith(b"version https://git-lfs") else ""
            raise self._error(f"is not an ONNX model.{pointer} Download the whole file, or export the model again.")
        if any(weights.data_location == onnx.TensorProto.EXTERNAL for weights in graph.initializer):
            raise self._error("keeps its weights in another file. Join them: onnx.save(onnx.load(OLD), NEW).")
        reached = {given.name for given in graph.input} - {weights.name for weights in graph.initializer}
        steps = []
        for node in graph.node:
            if reached.intersection(node.input):
                reached.update(node.output)
                steps.append(node.op_type)
        first = [step for step in steps if step not in _REARRANGING][:2]
        return first in (["Sub", "Mul"], ["Sub", "Div"]), "DynamicQuantizeLinear" in steps

    def _open(self, content: bytes, providers: Providers) -> onnxruntime.InferenceSession:
        available = onnxruntime.get_available_providers()
        for provider, _ in providers:
            if provider not in available:
                raise self._error(
                    f"asks for the execution provider {provider!r}, but ONNX Runtime here has only "
                    f"{', '.join(available)}. Install a build with it on every worker, or change 'providers'."
                )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # errors are raised; the warnings would repeat with every batch
        options.add_session_config_entry("session.x64quantprecision", str(int(needs_widening())))
        try:
            session = onnxruntime.InferenceSession(content, options, list(providers), enable_fallback=0)
        except Exception as error:
            raise self._error(f"cannot be loaded by ONNX Runtime {onnxruntime.__version__}: {error}") from error
        session.disable_fallback()
        for provider, _ in providers:
            if provider not in session.get_providers():  # as when CUDA's own libraries are missing
                raise self._error(
                    f"asks for the execution provider {provider!r}, which is installed but did not start. "
                    "Check its drivers and libraries, or change 'providers'."
                )
        return session

    def _axes(self, sizes: list[Any], picture: tuple[int, int, int]) -> tuple[int, ...]:
        for axes in ((0, 3, 1, 2), (0, 1, 2, 3)):
            if all(size in (None, picture[axis - 1]) for size, axis in zip(sizes, axes[1:], strict=True)):
                return axes
        height, width, channels = picture
        raise self._error(
            f"takes pictures of {' x '.join(str(size or 'any') for size in sizes)}, but its options give "
            f"{width} wide, {height} high and {channels} deep. Set 'size', 'template' and 'channels' to the model's."
        )

    def _error(self, problem: str) -> InputError:
        return InputError(f"The model {self.name} {problem}")
