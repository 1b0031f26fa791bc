"""Names for stored work, derived from everything that shapes its values."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from faceflow.arrays import Array


def digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def fingerprint(*parts: Any) -> str:
    """Of JSON values, bytes, arrays, dataclasses and objects with a `fingerprint`, nested in any way."""
    return digest(json.dumps(parts, sort_keys=True, default=_stand_in).encode())


def _stand_in(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype != object:
        return [value.dtype.str, value.shape, digest(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if is_dataclass(value) and not hasattr(value, "fingerprint"):
        return [type(value).__name__, [getattr(value, field.name) for field in fields(value)]]
    return digest(value) if isinstance(value, bytes) else value.fingerprint


@cache
def source_digest(path: Path) -> str:
    """Of a module's file, or of every module in a folder; the same on every platform."""
    files = sorted(path.rglob("*.py"), key=Path.as_posix) if path.is_dir() else [path]
    return fingerprint([file.read_bytes().replace(b"\r\n", b"\n") for file in files])


def subject_tag(subject: str) -> str:
    """What a block's record keeps of a person whom it derives from, so that `prune` can find it."""
    return digest(subject.encode())[:16]


def image_tags(digests: Array) -> Array:
    """The same for images, from the digests of their content."""
    return digests.astype("S16")
