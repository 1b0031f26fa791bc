"""Keep the plug-in code that this process has imported the same as the code on disk, which is what is fingerprinted."""

import hashlib
import json
import re
import sys
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module, invalidate_caches
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, SourceFileLoader
from importlib.util import cache_from_source, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from faceflow.errors import InputError
from faceflow.plugins.sources import MISSING, NOT_FOLLOWED, SHARED, CodePart, Sources, Stamp, find_top, root_of, stamp


@dataclass(frozen=True)
class Code:
    """A plug-in's module and all that it imports, as the client found them."""

    module: str
    folders: tuple[str, ...]  # the experiment's, then the others that hold a module of it
    releases: tuple[tuple[str, str], ...]
    library: frozenset[str]  # the names that it imports from faceflow
    digest: str  # new in each run where the code cannot be known
    unknown_libraries: str  # likewise new in each run if it loads a library or starts a program; else ""
    hidden_python: str = field(compare=False)  # why each of the two is new, in words
    hidden_other_code: str = field(compare=False)


class StaleCodeError(InputError):
    """This process holds old code that Python cannot import a second time."""


class _SourceLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        """Python's own check of cached bytecode misses an edit within the same second."""
        if stamp(Path(cache_from_source(self.path)))[1] > max(stamp(Path(self.path))[1:]):
            return super().get_code(fullname)
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _Finder:
    """Imports each surveyed module from the very file that was surveyed, however late that happens."""

    def __init__(self) -> None:
        self.specs: dict[str, tuple[ModuleSpec, Stamp]] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.specs:
            return None
        spec, surveyed = self.specs[name]
        inside = spec.submodule_search_locations
        if not spec.origin:
            bare = ModuleSpec(name, None, is_package=True)
            bare.submodule_search_locations = inside
            return bare
        if stamp(Path(spec.origin)) != surveyed:
            raise InputError(f"{spec.origin} changed during the run. Run the same command again.")
        loader = _SourceLoader(name, spec.origin) if spec.origin.endswith(".py") else None
        return spec_from_file_location(name, spec.origin, loader=loader, submodule_search_locations=inside)


_LIBRARY = re.compile(r"\.(so|dll|dylib|pyd)(\.[\d.]+)?( \(deleted\))?$")

_lock = threading.RLock()
_finder = _Finder()
_parts: dict[str, CodePart] = {}  # as they were before this process could import them
_in_use: set[Code] = set()  # those that imports find at present
_stale: set[str] = set()  # compiled modules whose files have changed since they were imported
_displaced: dict[str, ModuleType] = {}  # the calling program's own modules, where a plug-in's have the same names
_folder = ""
_added_to_path: list[str] = []
_path_changers: set[str] = set()  # the plug-ins that added some of those themselves


def current_code(module: str, folder: str = "") -> Code:
    """On the client: import the module as it now is on disk, from `folder` if that has it."""
    with _lock:
        sources = _import_afresh(module, (folder,), new_run=True)
        roots = {str(root_of(spec)) for spec in sources.loose()}
        others = sorted(roots - {folder}, key=lambda root: (sys.path.index(root) if root in sys.path else -1, root))
        contents = {name: [part.release, part.contents()] for name, part in sources.parts.items()}
        python, other, unique = sources.hidden_python, sources.hidden_other_code, uuid.uuid4().hex
        digest = unique if python else hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest()
        releases = tuple((name, part.release) for name, part in sources.parts.items())
        code = Code(
            module,
            (folder, *others),
            releases,
            frozenset(sources.library),
            digest,
            unique if other else "",
            python,
            other,
        )
        _in_use.add(code)
        return code


@contextmanager
def using(code: Code | None) -> Iterator[None]:
    """Make the client's code the one that imports find, or refuse. It costs nothing while that is so already."""
    with _lock:
        if code and code not in _in_use:
            adopt(code, new_run=False)  # a worker that missed the start of the run is a new process
        yield


def adopt(code: Code, new_run: bool = True) -> None:
    """On a worker: import what the client did, or raise `InputError`."""
    with _lock:
        _in_use.discard(code)
        try:
            sources = _import_afresh(code.module, code.folders, new_run, refuse_stale=new_run)
        except StaleCodeError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(
                f"A worker cannot import {code.module!r}: {error}. Install the plug-in on every worker."
            ) from None
        for name, release in code.releases:
            if release == MISSING and sources.specs.get(name):
                raise InputError(
                    f"Only the workers have {name}, which {code.module!r} imports, so an upgrade would go unseen. "
                    "Install it here too, or import it inside a method."
                )
            if name in sources.parts and sources.parts[name].release != release:
                raise InputError(
                    f"A worker has another version of {name}, which {code.module!r} needs. Install the same one on "
                    "every worker, and do not change it during a run."
                )
        _in_use.add(code)


def put_away() -> None:
    """After a run: the calling program's imports find its own modules again."""
    with _lock:
        _enter("")


def _import_afresh(module: str, folders: tuple[str, ...], new_run: bool, refuse_stale: bool = False) -> Sources:
    invalidate_caches()
    if folders[0] != _folder:
        _enter(folders[0])
    for folder in filter(None, folders):
        if folder not in sys.path:  # last, so that it hides nothing from faceflow; the finder gives it its priority
            sys.path.append(folder)
            _added_to_path.append(folder)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    path, sources = list(dict.fromkeys(sys.path)), Sources(module, folders)
    _forget_outdated(sources, new_run)
    if refuse_stale and (stale := _stale_for(sources)):
        raise StaleCodeError(f"{min(stale)} has changed since a worker loaded it. Restart the workers.")
    import_module(module)
    if path != list(dict.fromkeys(sys.path)):  # so its imports may lead elsewhere
        _added_to_path.extend(set(sys.path) - set(path))
        _path_changers.update(spec.name for spec in sources.loose())
        _forget_outdated(sources := Sources(module, folders), new_run)
        import_module(module)
    return sources


def _enter(folder: str) -> None:
    """Forget what was imported for another experiment's folder."""
    global _folder
    left, _folder = {_folder, *_added_to_path}, folder
    sys.path[:] = [entry for entry in sys.path if entry not in _added_to_path]
    _added_to_path.clear()
    _finder.specs.clear()
    _in_use.clear()
    gone = set(_path_changers)
    _path_changers.clear()
    for place in left:
        gone |= {name for name in _imported_from(place) if not _lies_in(find_top(name.partition(".")[0], ()), place)}
    _forget(gone)
    sys.modules.update(_displaced)
    _displaced.clear()


def _forget_outdated(sources: Sources, new_run: bool) -> None:
    """Forget each module that is not the one surveyed, or may be older than its file."""
    moved = {name for name, spec in sources.specs.items() if spec and _lies_elsewhere(name, spec)}
    hidden = {name for name in moved if "." not in name and _lies_in(sources.specs[name], _folder)}
    _displaced.update({name: one for name, one in sys.modules.copy().items() if name.partition(".")[0] in hidden})
    outdated = {name for name in list(sys.modules) if name.partition(".")[0] in moved} | moved
    changed = set()
    for name, part in sources.parts.items():
        if known := _parts.get(name):
            if (known.release, known.files) != (part.release, part.files):
                changed.add(name)
                outdated |= known.modules | part.modules
                if any(_LIBRARY.search(path.name) for path in known.files):
                    _stale.update(known.modules & sys.modules.keys())
            part.needs |= known.needs
        elif part.modules & sys.modules.keys() and _written_since_start(part.files.values()):
            outdated |= part.modules  # imported by other code, at an unknown time
    if sources.hidden_python and new_run:
        outdated |= _imported_from(_folder) | {spec.name for spec in sources.loose()}
    _parts.update(sources.parts)
    _forget(outdated, changed)
    for name, spec in sources.specs.items():
        if spec and (not spec.origin or Path(spec.origin).is_file()):
            _finder.specs[name] = spec, stamp(Path(spec.origin or ""))
        else:
            _finder.specs.pop(name, None)
            if name in _parts and name not in sources.parts:  # its file has gone
                _forget(_parts.pop(name).modules)


def _forget(modules: Iterable[str], changed: Iterable[str] = ()) -> None:
    """Drop the modules, and all that import them or the `changed` parts. A compiled package has to stay."""
    modules = set(modules) & sys.modules.keys()
    parts = {name for name, part in _parts.items() if part.modules & modules} | set(changed)
    while users := {name for name, part in _parts.items() if part.needs & parts} - parts:
        parts |= users
    for name in parts:
        if compiled := _compiled(_parts[name].modules):
            modules -= _parts[name].modules
            if changed:
                _stale.update(compiled)
        else:
            modules |= _parts[name].modules
    for name in modules - _compiled(modules):
        if (module := sys.modules.pop(name, None)) is not None:
            parent, _, last = name.rpartition(".")
            if name not in _displaced and getattr(sys.modules.get(parent), "__dict__", {}).get(last) is module:
                delattr(sys.modules[parent], last)  # `from parent import last` would still find it
            _in_use.clear()


def _spec(name: str) -> ModuleSpec | None:
    """Of an imported module, without waking one that loads lazily."""
    try:
        spec = object.__getattribute__(sys.modules.get(name), "__spec__")
    except AttributeError:  # packages put all kinds of object there
        return None
    return spec if isinstance(spec, ModuleSpec) else None


def _file(name: str) -> str:
    return ((spec := _spec(name)) and spec.has_location and spec.origin) or ""


def _lies_elsewhere(name: str, spec: ModuleSpec) -> bool:
    imported = _spec(name)
    return imported is not None and imported.name == name and root_of(imported).resolve() != root_of(spec).resolve()


def _lies_in(spec: ModuleSpec | None, folder: str) -> bool:
    return bool(folder and spec and root_of(spec) == Path(folder))


def _others_modules() -> list[str]:
    ours = NOT_FOLLOWED | SHARED
    return [name for name in list(sys.modules) if name.partition(".")[0] not in ours]


def _imported_from(folder: str) -> set[str]:
    candidates = (name for name in _others_modules() if _file(name).startswith(folder) or name in _parts)
    return {name for name in candidates if _lies_in(_spec(name), folder)} if folder else set()


def _compiled(modules: set[str]) -> set[str]:
    return {name for name in modules if _file(name).endswith(tuple(EXTENSION_SUFFIXES))}


def _written_since_start(stamps: Iterable[Stamp]) -> bool:
    import psutil

    started = psutil.Process().create_time()  # rounded down, if at all
    return any(max(at[1:]) / 1e9 > started for at in stamps)


def _stale_for(sources: Sources) -> set[str]:
    """The modules and libraries in memory that the plug-in may run, and that may be older than their files."""
    import psutil

    unwatched: set[str] = set()
    if sources.hidden_python:
        fresh = {name for part in sources.parts.values() for name in part.modules} | _imported_from(_folder)
        unwatched |= {_file(name) for name in _others_modules() if name not in fresh} - {""}
    if sources.hidden_other_code and hasattr(process := psutil.Process(), "memory_maps"):
        unwatched |= {mapped.path for mapped in process.memory_maps() if _LIBRARY.search(mapped.path)}
    stamps = {file: stamp(Path(file)) for file in unwatched}
    changed = {
        file for file, at in stamps.items() if (_written_since_start([at]) if any(at) else _LIBRARY.search(file))
    }
    return changed | {name for part in sources.parts.values() for name in part.modules & _stale}
