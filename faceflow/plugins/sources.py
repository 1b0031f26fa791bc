"""Find, without running any of it, the code that a plug-in may run: all that its imports lead to."""

import csv
import hashlib
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from pathlib import Path
from pkgutil import iter_modules

from faceflow.plugins.imports import read_imports

Stamp = tuple[int, int, int]

MISSING = "missing"  # the release of an optional import that is not there
NOT_FOLLOWED = frozenset({"faceflow", "__main__", *sys.stdlib_module_names})
# faceflow runs on these itself, so they are never imported again, and what counts is the version in memory.
SHARED = frozenset({"numpy", "scipy", "cv2", "numba", "PIL", "onnx", "onnxruntime", "pandas", "dask", "distributed"})
_MOST_FOLLOWED = 100  # modules; a larger installed package is trusted to declare what it needs
_MOST_HASHED = 2**20  # bytes; for a larger file that is as it was installed, the installer's checksum stands in


def stamp(path: Path) -> Stamp:
    """Changes whenever the file does."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0, 0
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass
class CodePart:
    """A module, or a whole installed package."""

    release: str  # what every worker must have too: a module's digest, or a package's version
    files: dict[Path, Stamp] = field(default_factory=dict)
    modules: set[str] = field(default_factory=set)
    needs: set[str] = field(default_factory=set)  # other parts
    checksums: dict[Path, str] = field(default_factory=dict)

    def contents(self) -> list[str]:
        return [self.checksums.get(path) or _digest(path, at) for path, at in sorted(self.files.items())]


class Sources:
    """The parts that `module` needs. `folders` are searched before the rest of the path."""

    def __init__(self, module: str, folders: Sequence[str]) -> None:
        self.parts: dict[str, CodePart] = {}
        self.specs: dict[str, ModuleSpec | None] = {}
        self.library: set[str] = set()  # what it imports from faceflow
        self.hidden_python = ""  # how it runs Python code that cannot be found from here, if it does
        self.hidden_other_code = ""  # how it loads a library or starts a program
        self._folders, self._top = list(folders), module.partition(".")[0]
        self._part_of: dict[str, str] = {}
        self._records: dict[Path, dict[Path, str]] = {}
        self._installed = cache(lambda folder: self._add_installed(Distribution.at(folder)))
        self._visit(module, self._folders)
        if self.hidden_python:  # it may want any module of the experiment's folder
            beside = {found.name for found in iter_modules(filter(None, folders[:1]))} - NOT_FOLLOWED - SHARED
            self.specs |= {name: find_top(name, folders) for name in beside}

    def loose(self) -> list[ModuleSpec]:
        """The modules that belong to no installed package."""
        return [spec for name, spec in self.specs.items() if spec and name in self.parts]

    def _visit(self, name: str, folders: list[str]) -> str:
        """The name of the part that holds the module, or "" if there is none."""
        top, parent = name.partition(".")[0], name.rpartition(".")[0]
        if top == "faceflow":
            self.library.add(name)
        if top in NOT_FOLLOWED:
            return ""
        if top in SHARED:
            with suppress(ImportError):
                self.parts[top] = CodePart(str(import_module(top).__version__))
            return top
        above = self._visit(parent, folders) if parent else ""
        if name not in self.specs:
            outer = self.specs.get(parent)
            inside = outer and outer.submodule_search_locations
            self.specs[name] = (_find_in(name, inside) if inside else None) if parent else find_top(name, folders)
            if spec := self.specs[name]:
                self._add(spec, above)
        return self._part_of.get(name, "")

    def _add(self, spec: ModuleSpec, above: str) -> None:
        name, path = spec.name, Path(spec.origin or "")
        if not spec.has_location:  # a folder without __init__.py
            self._part_of[name], self.parts[name] = name, CodePart("folder", modules={name}, needs={above})
            return
        if owner := self._owner(path, root_of(spec)):
            part = self.parts[owner]
        else:
            path = Path(getattr(spec.loader, "archive", path))
            files = {file: stamp(file) for file in (path, *self._beside(spec))}
            part = self.parts[name] = CodePart(_digest(path, files[path]), files)
            if path.suffix not in (".py", ".so", ".pyd"):
                self.hidden_python = f"{path} is not source code"
        self._part_of[name] = owner or name
        part.needs.add(above)
        part.modules.add(name)
        if path.suffix != ".py" or (owner and len(part.modules) > _MOST_FOLLOWED):
            return
        imports = read_imports(path.read_bytes(), spec.parent or "")
        for imported, manner in imports.names:
            part.needs.add(found := self._visit(imported, [] if owner else self._folders))
            if found or owner or "." in imported or imported in NOT_FOLLOWED:
                continue
            # Perhaps only the workers have it, or it was imported from a place that is no longer searched.
            if manner == "late" or (manner == "plain" and imported in sys.modules):
                self.hidden_python = f"{path} imports {imported}, which is not found here"
            elif manner == "optional":
                self.parts[imported] = CodePart(MISSING)
                part.needs.add(imported)
        if imports.hidden_python and not owner:
            self.hidden_python = f"{path} calls {imports.hidden_python}"
        if imports.hidden_other_code and not owner:
            self.hidden_other_code = f"{path} uses {imports.hidden_other_code}"

    def _beside(self, spec: ModuleSpec) -> list[Path]:
        """The data and libraries of another's package that no installer has listed, as in an editable one."""
        others = spec.name != self._top and "." not in spec.name and str(root_of(spec)) not in self._folders[:1]
        folders = spec.submodule_search_locations if others else None
        files = (path for folder in folders or () for path in Path(folder).rglob("[!.]*"))
        return [path for path in files if path.suffix not in (".py", ".pyc", ".nbi", ".nbc") and path.is_file()]

    def _owner(self, path: Path, site: Path) -> str:
        """The part of the installed package that lists the file, or ""."""
        if site not in self._records:
            records = sorted(site.glob("*.dist-info/RECORD"))
            self._records[site] = {record.parent: "\n" + record.read_text("utf-8") for record in records}
        line = f"\n{path.relative_to(site).as_posix()},"
        folder = next((folder for folder, listed in self._records[site].items() if line in listed), None)
        return self._installed(folder) if folder else ""

    def _add_installed(self, package: Distribution) -> str:
        metadata = package.metadata
        name = re.sub(r"[-_.]+", "-", metadata["Name"]).lower()
        if (key := f"the package {name}") in self.parts:
            return key
        part = self.parts[key] = CodePart(metadata["Version"])
        site = Path(str(package.locate_file("")))
        rows = [row for row in csv.reader((package.read_text("RECORD") or "").splitlines()) if len(row) == 3]
        if shared := sorted(SHARED & {row[0].partition("/")[0] for row in rows}):
            part.needs.add(self._visit(shared[0], []))
            return key
        installed = max((stamp(site / row[0])[1] for row in rows if row[0].endswith(".dist-info/RECORD")), default=0)
        for file, checksum, size in rows:
            if not re.search(r"^\.\.|\.dist-info/|__pycache__|\.pth$|^__editable__", file):
                path = site / file
                length, written, _ = part.files[path] = stamp(path)
                if length > _MOST_HASHED and str(length) == size and written <= installed:
                    part.checksums[path] = checksum
                if file.endswith((".py", ".so", ".pyd")):
                    part.modules.add(file.partition(".")[0].removesuffix("/__init__").replace("/", "."))
        if not part.modules:  # an editable package lists none of its files
            part.needs.add(self._visit(name.replace("-", "_"), []))
        for requirement in package.requires or ():
            if not re.search(r"\bextra\b", requirement.partition(";")[2]):
                with suppress(PackageNotFoundError):
                    needed = re.split(r"[^\w.-]", requirement)[0]
                    part.needs.add("" if needed == "faceflow" else self._add_installed(distribution(needed)))
        return key


def find_top(name: str, folders: Sequence[str]) -> ModuleSpec | None:
    """Where a top-level module lies, whatever has been imported under its name."""
    own = _find_in(name, folders)
    if own and own.has_location:
        return own
    finders = (finder for finder in sys.meta_path if not type(finder).__module__.startswith("faceflow."))
    other = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
    if own and other and not other.has_location:
        return _find_in(name, [*folders, *sys.path])
    # As in Python, a bare folder yields to a real package; but not to one that lies beside the calling script.
    return own if own and (not other or root_of(other) == Path(sys.path[0]).absolute()) else other


def _find_in(name: str, folders: Sequence[str]) -> ModuleSpec | None:
    """Sought by its last word, since Python would otherwise want its parent imported."""
    spec = PathFinder.find_spec(name.rpartition(".")[2], list(folders))
    if spec:
        spec.name = name
        if (inside := spec.submodule_search_locations) is not None:
            spec.submodule_search_locations = list(dict.fromkeys(inside))
    return spec


def root_of(spec: ModuleSpec) -> Path:
    """The entry of the path under which the module lies."""
    place = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or ""))
    return place.parents[min(spec.name.count("."), len(place.parents) - 1)] if place.parents else place


@lru_cache(maxsize=2**16)
def _digest(path: Path, at: Stamp) -> str:
    if not any(at):
        return "missing"
    if path.suffix == ".py":
        return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:32]
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
