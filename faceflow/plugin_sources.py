"""The source files of a user's plug-in, so that an edit to any of them is imported afresh and recomputed."""

import hashlib
import sys
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import cache_from_source
from modulefinder import ModuleFinder
from pathlib import Path

# For each plug-in module, as this process imported it: its folder, its files by module, and their digest.
_imported: dict[str, tuple[str, dict[str, Path], str]] = {}


def import_root(module: str) -> str:
    """The folder from which this process imported the module, or "" if it is installed."""
    top = import_module(module.partition(".")[0])
    path = Path(top.__file__) if top.__file__ else Path(next(iter(top.__path__)), "__init__.py")
    folder = path.parent.parent if path.stem == "__init__" else path.parent
    return "" if folder.name.endswith("-packages") or top.__name__ == "faceflow" else str(folder)


def current_version(module: str, folder: str = "") -> str:
    """Import the module as it now is on disk, from `folder` if that has it, and give the digest of its sources."""
    invalidate_caches()
    here = folder if folder and PathFinder.find_spec(module.partition(".")[0], [folder]) else ""
    if known := _imported.get(module):
        root, files, version = known
        if (moved := bool(root and here and here != root)) or _digest(files) != version:
            for name, path in files.items():
                sys.modules.pop(name, None)
                Path(cache_from_source(str(path))).unlink(missing_ok=True)  # it misses an edit within the same second
            sys.path[:] = [entry for entry in sys.path if not (moved and entry == root)]
            del _imported[module]
    if module not in _imported:
        if here and here not in sys.path:
            sys.path.append(here)
        files = _sources(module, root := import_root(module))
        _imported[module] = root, files, _digest(files)
    return _imported[module][2]


def _sources(module: str, root: str) -> dict[str, Path]:
    """The module's file and, unless it is installed, those of all that it imports from its own folder."""
    files = {module: import_module(module).__file__}
    if root and files[module]:
        finder = ModuleFinder([root], excludes=["faceflow"])
        try:
            finder.import_hook(module)
            files |= {name: getattr(found, "__file__", None) for name, found in finder.modules.items()}
        except (ImportError, AttributeError):  # it cannot follow a folder without __init__.py
            top = module.partition(".")[0]
            files |= {f"{top}:{n}": str(path) for n, path in enumerate(sorted(Path(root, top).rglob("*.py")))}
    return {name: Path(file) for name, file in files.items() if file and file.endswith(".py")}


def _digest(files: dict[str, Path]) -> str:
    sources = (path.read_bytes().replace(b"\r\n", b"\n") for _, path in sorted(files.items()) if path.exists())
    return hashlib.sha256(b"\0".join(sources)).hexdigest()[:32]
