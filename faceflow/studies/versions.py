"""The version of everything that shapes stored values."""

import sys
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from pathlib import Path
from typing import Any

import faceflow
from faceflow.engine.fingerprints import fingerprint, source_digest
from faceflow.plugin_sources import current_version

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


def plugin_version(plugin: Any) -> str:
    """Of a recognizer or locator: its declared version and, for a user's own, its classes' source and its package."""
    parts = [plugin.version]
    for module in dict.fromkeys(base.__module__ for base in type(plugin).__mro__):
        if (package := module.split(".")[0]) not in ("faceflow", *sys.stdlib_module_names, "__main__"):
            parts += [current_version(module), *map(_installed, _distributions().get(package, ()))]
    return fingerprint(parts)


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(packages_distributions())


def reported_versions() -> dict[str, str]:
    return {"faceflow": faceflow.__version__, "faceflow code": code_version()[:12]} | {
        name: _installed(name) for name in _REPORTED
    }
