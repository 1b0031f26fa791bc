"""The version of the code that shapes a block's values, and of nothing else."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import cv2

import faceflow
from faceflow.engine.fingerprints import fingerprint, source_digest

_ROOT = Path(faceflow.__file__).parent
_IMPORT = re.compile(r"^\s*from faceflow\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)
# These carry values, or describe and check input, and change none.
_PLUMBING = re.compile(
    r"(engine|experiment|plugins|errors|locations|outages|redaction|datasets(?!\.(landmarks|profiles|text)))\b"
)
_REPORTED = ("numpy", "scipy", "numba", "onnxruntime", "dask", "zarr")


def code_version(*makers: object) -> str:
    """Of the modules that define these functions, classes or objects, and all that they import, but for plumbing."""
    return version_of(frozenset(maker.__module__ for maker in makers))


@cache
def version_of(modules: frozenset[str]) -> str:
    reached, waiting = set(), [name.partition(".")[2] for name in modules if name.startswith("faceflow.")]
    while waiting:
        if (module := waiting.pop()) not in reached and not _PLUMBING.match(module):
            reached.add(module)
            waiting += _imported_by(module)
    sources = [source_digest(path) for module in sorted(reached) for path in _files_of(module)]
    return fingerprint(sources, _shaping_libraries())


@cache
def _imported_by(module: str) -> list[str]:
    """What `from a import b` names may be a module too."""
    imports = (found for path in _files_of(module) for found in _IMPORT.findall(path.read_text("utf-8")))
    named = (
        name for home, names in imports for name in (home, *(f"{home}.{one}" for one in re.findall(r"\w+", names)))
    )
    return [name for name in named if any(_files_of(name))]


def _files_of(module: str) -> Iterator[Path]:
    path = _ROOT.joinpath(*module.split("."))
    return filter(Path.is_file, (path.with_suffix(".py"), path / "__init__.py")) if module.islower() else iter(())


def _shaping_libraries() -> dict[str, str]:
    """Their pixels differ between releases. Several distributions share the name cv2, so the module itself is asked."""
    return {"opencv": cv2.__version__, "pillow": _installed("pillow")}


@cache
def _installed(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:  # replaced by a variant, such as onnxruntime-gpu
        return "other build"


def reported_versions() -> dict[str, str]:
    own = {"faceflow": faceflow.__version__, "faceflow code": source_digest(_ROOT)[:12]}
    return own | _shaping_libraries() | {name: _installed(name) for name in _REPORTED}
