"""An ONNX model that maps pictures to vectors, run in batches on the execution providers that were asked for."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime

from faceflow.arrays import Array, Arrays
from faceflow.errors import InputError, suggestion
from faceflow.matching.integer_product import needs_widening
from faceflow.recognizers import onnx_weights

Providers = Sequence[tuple[str, Mapping[str, str]]]

_TYPES = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(double)": "f8", "tensor(uint8)": "u1"}
_REARRANGING = ("Identity", "Cast", "Transpose")
_LEAST_NUMBERS = 16  # in an output that is taken for the embedding
# ONNX Runtime has no error of its own for this. These are the words of its arena, of C++, CUDA, cuBLAS and DirectML.
_NO_MEMORY = re.compile(r"failed to allocate|available memory of|bad.alloc|out.?of.?memory|alloc_failed", re.I)
_NVIDIA = {"CUDAExecutionProvider", "TensorrtExecutionProvider"}
_EXACT = {"CUDAExecutionProvider": {"use_tf32": "0"}}  # with TF32, a template would depend on its batch


class _OutOfMemoryError(InputError):
    pass


class Network:
    """`picture` is the (height, width, channels) of the crops. `name` stands in messages.

    It runs on `inputs`: pictures of `dtype`, (n, height, width, channels) transposed to `axes`, and then points
    (n, 5, 2) if it `takes_points`.
    """

    def __init__(
        self,
        name: str,
        content: bytes,
        side_files: Arrays,
        picture: tuple[int, int, int],
        providers: Providers,
        output: str | None,
    ) -> None:
        self.name, model = name, onnx_weights.parsed(content)
        if not model.graph.node:
            pointer = " It is a Git LFS pointer." if content.startswith(b"version https://git-lfs") else ""
            raise self._error(f"is not an ONNX model.{pointer} Download the whole file, or export the model again.")
        self.scales_pixels, self._quantises_by_batch = self._inspect(model.graph)
        try:
            large = onnx_weights.attach(model, side_files)
        except ValueError as error:
            raise self._error(f"lacks some of its weights: {error}. Copy all files of one export.") from None
        content = model.SerializeToString() if side_files else content
        del model  # its weights would stay beside the session's
        self._session = self._open(content, large, providers)
        self._inputs = sorted(self._session.get_inputs(), key=lambda given: -len(given.shape))
        if not _are_usable(self._inputs):
            found = ", ".join(f"{given.type} {given.shape}" for given in self._inputs) or "nothing"
            raise self._error(
                f"takes {found}. Export it with one input, a batch of pictures as floats or bytes, "
                "or with a second of five points as floats (batch, 5, 2)."
            )
        outputs = [result.name for result in self._session.get_outputs()]
        if output is not None and output not in outputs:
            raise self._error(f"has no output {output!r}. {suggestion(str(output), outputs)}")
        self._outputs = outputs if output is None else [output]  # `try_out` leaves one
        self.dtype, self.takes_points = np.dtype(_TYPES[self._inputs[0].type]), len(self._inputs) == 2
        self.axes = self._axes(_sizes(self._inputs[0])[1:], picture)
        self._fixed_batch = next(filter(None, (_sizes(given)[0] for given in self._inputs)), None)
        self._most: int | None = None  # pictures a call, once more have proved too many for the memory

    def try_out(self, inputs: Sequence[Array]) -> None:
        """Run two different faces, to see that the model works and whether it can take them together."""
        first = [part[:1] for part in inputs]
        if len(self._outputs) > 1:
            self._outputs = [self._embedding_among([part.repeat(self._fixed_batch or 1, 0) for part in first])]
        if not np.isfinite(self(first)).all():
            raise self._error("gives NaN or infinity. Check its preset, mean and std.")
        if self._fixed_batch is None and (self._quantises_by_batch or not self._takes_batches(inputs)):
            self._fixed_batch = 1

    def __call__(self, inputs: Sequence[Array]) -> Array:
        """(n, numbers)"""
        count = len(inputs[0])
        size = self._fixed_batch or min(count, self._most or count)
        if self._fixed_batch and (short := -count % size):
            return self([np.concatenate([part, part[-1:].repeat(short, 0)]) for part in inputs])[:count]
        try:
            batches = ([part[at : at + size] for part in inputs] for at in range(0, count, size))
            return np.concatenate([*map(self._run, batches)])
        except _OutOfMemoryError:
            if self._fixed_batch or size == 1:
                raise
        self._most = size // 2
        return self(inputs)

    def _results(self, inputs: Sequence[Array]) -> list[Any]:
        feed = {
            given.name: np.ascontiguousarray(part, _TYPES[given.type]).reshape(
                (len(part), -1) if len(given.shape) == 2 else part.shape
            )
            for given, part in zip(self._inputs, inputs, strict=True)
        }
        try:
            return list(self._session.run(self._outputs, feed))
        except Exception as error:  # ONNX Runtime's errors share no other base
            if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
                problem = f"runs out of memory on a batch of {len(inputs[0])}. Give it a device with more: {error}"
                raise _OutOfMemoryError(f"The model {self.name} {problem}") from error
            raise self._error(f"fails on pictures of shape {inputs[0].shape}: {error}") from error

    def _run(self, inputs: Sequence[Array]) -> Array:
        count, (result,) = len(inputs[0]), self._results(inputs)
        if not isinstance(result, np.ndarray) or result.dtype.kind not in "biuf":
            raise self._error(
                f"gives no numbers in its output {self._outputs[0]!r}. It must give one vector a picture."
            )
        if count > 1 and result.shape[:1] != (count,):
            raise self._error(f"gives an output of shape {result.shape}. It must give one vector a picture.")
        return np.asarray(result, np.float32).reshape(count, -1)

    def _embedding_among(self, inputs: Sequence[Array]) -> str:
        """The one output that is a vector for each picture. A norm, a quality or a map of features is none."""
        vectors = [
            name
            for name, result in zip(self._outputs, self._results(inputs), strict=True)
            if isinstance(result, np.ndarray) and result.dtype.kind == "f"
            if _LEAST_NUMBERS <= result.size / len(inputs[0]) == max(result.shape[1:] or result.shape or [1])
        ]
        if len(vectors) != 1:
            raise self._error(
                f"has the outputs {', '.join(self._outputs)}. Name the embedding with the option 'output'."
            )
        return vectors[0]

    def _takes_batches(self, trial: Sequence[Array]) -> bool:
        """Exports often declare a free batch size but reshape to one, or mix the pictures of a batch."""
        try:
            together = self._run(trial)
        except InputError:
            return False
        apart = np.concatenate([self._run([part[at : at + 1] for part in trial]) for at in range(len(together))])
        return together.shape == apart.shape and bool(np.abs(together - apart).max() <= 2e-3 * np.abs(apart).max())

    def _inspect(self, graph: onnx.GraphProto) -> tuple[bool, bool]:
        """Whether the graph begins by shifting and scaling its pixels, and whether it quantises by a batch's range."""
        pictures = {given.name for given in graph.input if len(given.type.tensor_type.shape.dim) == 4}
        reached = pictures - {weights.name for weights in graph.initializer}
        steps = []
        for node in graph.node:
            if reached.intersection(node.input):
                reached.update(node.output)
                steps.append(node.op_type)
        first = [step for step in steps if step not in _REARRANGING][:2]
        return first in (["Sub", "Mul"], ["Sub", "Div"]), "DynamicQuantizeLinear" in steps

    def _open(self, content: bytes, side_files: Arrays, providers: Providers) -> onnxruntime.InferenceSession:
        available = onnxruntime.get_available_providers()
        for provider, _ in providers:
            if provider not in available:
                raise self._error(
                    f"asks for the execution provider {provider!r}, but ONNX Runtime here has only "
                    f"{', '.join(available)}. Install a build with it and no other, as docs/recognizers.md says "
                    "under 'Run on a GPU', or change 'providers'."
                )
        providers = [(name, {**_EXACT.get(name, {}), **options}) for name, options in providers]
        if _NVIDIA.intersection(dict(providers)):
            onnxruntime.preload_dlls()  # CUDA's libraries from pip are on no search path
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # errors are raised; the warnings would repeat with every batch
        options.add_session_config_entry("session.x64quantprecision", str(int(needs_widening())))
        try:
            if side_files:
                buffers = list(side_files.values())
                options.add_external_initializers_from_files_in_memory([*side_files], buffers, [*map(len, buffers)])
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


def _sizes(given: Any) -> list[int | None]:
    return [size if isinstance(size, int) and size > 0 else None for size in given.shape]


def _are_usable(inputs: Sequence[Any]) -> bool:
    """Whether they are pictures, and perhaps five points."""
    if len(inputs) not in (1, 2) or len(inputs[0].shape) != 4 or any(given.type not in _TYPES for given in inputs):
        return False
    return all(_sizes(given)[1:] in ([5, 2], [None, 2], [10]) and "int" not in given.type for given in inputs[1:])
