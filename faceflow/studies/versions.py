"""The version of everything that shapes stored values."""

from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import faceflow
from faceflow.engine.fingerprints import fingerprint, source_digest
from faceflow.plugins.loading import Code

_SHAPING_CODE = ("faces", "matching", "recognizers", "studies", "metrics", "datasets/landmarks.py", "jit.py")
_SHAPING_LIBRARIES = ("opencv-contrib-python-headless", "pillow")
_REPORTED = (*_SHAPING_LIBRARIES, "numpy", "scipy", "numba", "onnxruntime", "dask", "zarr")


def _installed(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:  # replaced by a variant, such as onnxruntime-gpu
        return "other build"


@cache
def code_version() -> str:
    """Part of every block's fingerprint."""
    root = Path(faceflow.__file__).parent
    return fingerprint([source_digest(root / part) for part in _SHAPING_CODE], [*map(_installed, _SHAPING_LIBRARIES)])


def plugin_version(declared: str, code: Code | None) -> str:
    """Of a recognizer or locator. A declared version vouches for the libraries and programs that cannot be found."""
    return fingerprint([declared, code.digest, "" if declared else code.unknown_libraries] if code else [declared])


def reported_versions() -> dict[str, str]:
    return {"faceflow": faceflow.__version__, "faceflow code": code_version()[:12]} | {
        name: _installed(name) for name in _REPORTED
    }
