"""Reading a pickle of plain data without running anything that it names."""

import io
import math
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from faceflow.arrays import Array
from faceflow.errors import InputError

MAX_STEPS = 8_000_000
"""Of the pickle's instructions, each of which may make an object."""
_INSTRUCTIONS = """
    PROTO FRAME STOP MARK POP POP_MARK MEMOIZE PUT BINPUT LONG_BINPUT GET BINGET LONG_BINGET
    EMPTY_LIST LIST APPEND APPENDS EMPTY_TUPLE TUPLE TUPLE1 TUPLE2 TUPLE3
    NONE NEWTRUE NEWFALSE INT BININT BININT1 BININT2 LONG LONG1
    STRING BINSTRING SHORT_BINSTRING BINBYTES SHORT_BINBYTES BINBYTES8 UNICODE BINUNICODE SHORT_BINUNICODE
    GLOBAL STACK_GLOBAL REDUCE BUILD
"""
_NUMBER_TYPES = ("b1", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8")


class _NotPlainError(Exception):
    """Says what the pickle holds that is not allowed."""


def _word(value: object) -> str:
    """A short string, which Python 2 wrote as bytes."""
    return value[:80].decode("latin-1") if isinstance(value, bytes) else value[:80] if isinstance(value, str) else ""


class _PickledType:
    """Stands in for `numpy.dtype`, whose own state could declare that raw bytes are objects."""

    def __init__(self, code: object, *_: object) -> None:
        if _word(code) not in _NUMBER_TYPES:
            raise _NotPlainError(f"an array of the type {_word(code)!r}")
        self.dtype = np.dtype(_word(code))

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(">" if _word(state[1]) == ">" else "<")


class PickledArray:
    """Stands in for `numpy.ndarray`, so that NumPy sees only a buffer, a checked type and a shape."""

    values: Array = np.empty(0)

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, kind, fortran, content = state[-4:]
        self.values = _from_buffer(content, kind, shape, "F" if fortran else "C").values


def _from_buffer(
    content: bytes,
    kind: _PickledType,
    shape: tuple[int, ...] = (),
    order: object = "C",
    axes: Sequence[int] | None = None,
) -> PickledArray:
    if len(shape) > 4 or not all(isinstance(size, int) and size >= 0 for size in shape):
        raise ValueError("an array has an odd shape")
    if math.prod(shape) * kind.dtype.itemsize != len(content):
        raise ValueError("an array's size does not fit its shape")
    array = PickledArray()
    array.values = np.frombuffer(content, kind.dtype).reshape(shape, order="F" if order == "F" else "C")
    if axes is not None:
        array.values = array.values.transpose(tuple(map(int, axes)))
    return array


def _same_bytes(content: object = b"", *_: object) -> bytes:
    if not isinstance(content, bytes):
        raise _NotPlainError("bytes that are made from something else")
    return content


class _Instructions(dict[int, Callable[[Any], None]]):
    """The unpickler's table of instructions, which counts those that it hands out."""

    steps = 0

    def __getitem__(self, code: int) -> Callable[[Any], None]:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise _NotPlainError(f"more than {MAX_STEPS:,} parts, the limit")
        return super().__getitem__(code)

    def __missing__(self, code: int) -> Callable[[Any], None]:
        if self.steps == 1 or code not in pickle._Unpickler.dispatch:
            raise ValueError("it is not a pickle")
        raise _NotPlainError(f"a value of another kind ({pickle._Unpickler.dispatch[code].__name__[5:]})")


class _PlainUnpickler(pickle._Unpickler):
    """Python's own unpickler, since the one in C lets a few bytes reserve gigabytes."""

    def __init__(self, content: bytes) -> None:
        super().__init__(io.BytesIO(content), encoding="bytes")
        known = pickle._Unpickler.dispatch
        codes = [getattr(pickle, name)[0] for name in _INSTRUCTIONS.split()]
        allowed = {code: known[code] for code in codes} | {pickle.BYTEARRAY8[0]: known[pickle.BINBYTES8[0]]}
        self.dispatch = _Instructions(allowed)  # type: ignore[misc]
        self._encoded: dict[str, bytes] = {}

    def find_class(self, module: str, name: str) -> Callable[..., object]:
        spelling = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        stand_ins: dict[str, Callable[..., object]] = {
            "_codecs.encode": self._encode,
            "builtins.bytes": _same_bytes,
            "builtins.bytearray": _same_bytes,
            "numpy.dtype": _PickledType,
            "numpy.ndarray": PickledArray,
            "numpy.core.multiarray._reconstruct": PickledArray,
            "numpy.core.multiarray.scalar": lambda kind, content: _from_buffer(content, kind),
            "numpy.core.numeric._frombuffer": _from_buffer,
        }
        if f"{spelling}.{name}" not in stand_ins:
            raise _NotPlainError(f"a call of {_word(f'{module}.{name}')!r}")
        return stand_ins[f"{spelling}.{name}"]

    def _encode(self, text: object, _encoding: object) -> bytes:
        """How protocols 0 to 2 hold Python 3's bytes. A text that recurs takes its memory once."""
        if not isinstance(text, str):
            raise _NotPlainError("bytes that are made from something else")
        if text not in self._encoded:
            self._encoded[text] = text.encode("latin-1")
        return self._encoded[text]


def read_plain_pickle(content: bytes, url: str) -> object:
    """Lists and tuples of bytes, booleans, whole numbers and `PickledArray`s, from any protocol of Python 2 or 3."""
    try:
        return _PlainUnpickler(content).load()
    except _NotPlainError as error:
        raise InputError(
            f"{url} holds {error}, and nothing in it was run. A pack may hold only lists, bytes, booleans and "
            "NumPy arrays of numbers. Get it again from its makers."
        ) from None
    except Exception as error:  # a damaged pickle can raise nearly anything
        reason = "it ends early" if isinstance(error, EOFError) else str(error)[:200]
        raise InputError(f"{url} is not a whole InsightFace pack: {reason}. Check the file, or get it again.") from None
