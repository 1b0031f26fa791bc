"""Find, without running any of it, the code that a plug-in may run: all that its imports lead to."""

import ast
import csv
import hashlib
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from importlib.util import resolve_name
from pathlib import Path
from pkgutil import iter_modules

Stamp = tuple[int, int, int]

NOT_FOLLOWED = frozenset({"faceflow", "__main__", *sys.stdlib_module_names})
# faceflow runs on these itself, so they are never imported again, and what counts is the version in memory.
SHARED = frozenset({"numpy", "scipy", "cv2", "numba", "PIL", "onnx", "onnxruntime", "pandas", "dask", "distributed"})
_MOST_FOLLOWED = 100  # modules; a larger installed package is trusted to declare what it needs
_MOST_HASHED = 2**20  # bytes; for a larger installed file the installer's checksum stands in
_IMPORTERS = {"import_module", "__import__"}
_RUNS_PYTHON = {"exec", "spec_from_file_location", "SourceFileLoader", "run_path", "run_module", "resolve_name"}
_RUNS_OTHER_CODE = {"CDLL", "WinDLL", "LoadLibrary", "load_library", "dlopen", "subprocess"}


def stamp(path: Path) -> Stamp:
    """Changes whenever the file does."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0, 0
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass
class Part:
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
        self.parts: dict[str, Part] = {}
        self.specs: dict[str, ModuleSpec | None] = {}
        self.hides_python = False  # it runs Python code that cannot be found from here
        self.hides_other_code = False  # it loads a library or starts a program
        self._folders, self._top = list(folders), module.partition(".")[0]
        self._part_of: dict[str, str] = {}
        self._records: dict[Path, list[tuple[Path, str]]] = {}
        self._visit(module, self._folders)
        if self.hides_python:  # it may want any module of the experiment's folder
            beside = {found.name for found in iter_modules(filter(None, folders[:1]))} - NOT_FOLLOWED - SHARED
            self.specs |= {name: find_top(name, folders) for name in beside}

    def _visit(self, name: str, folders: list[str]) -> str:
        """The name of the part that holds the module, or "" if there is none."""
        top, parent = name.partition(".")[0], name.rpartition(".")[0]
        if top in NOT_FOLLOWED:
            return ""
        if top in SHARED:
            with suppress(ImportError):
                self.parts[top] = Part(str(import_module(top).__version__))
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
            self._part_of[name], self.parts[name] = name, Part("folder", modules={name}, needs={above})
            return
        if owner := self._owner(path, root_of(spec)):
            self._part_of[name] = self._add_installed(owner)
            part = self.parts[self._part_of[name]]
        else:
            path = Path(getattr(spec.loader, "archive", path))
            part = Part(_digest(path, stamp(path)), {file: stamp(file) for file in (path, *self._beside(spec))})
            self._part_of[name], self.parts[name] = name, part
            self.hides_python |= path.suffix not in (".py", ".so", ".pyd")
        part.needs.add(above)
        part.modules.add(name)
        if path.suffix != ".py" or (owner and len(part.modules) > _MOST_FOLLOWED):
            return
        imports = _read_imports(path, stamp(path), spec.parent or "")
        for imported, manner in imports.names:
            found = self._visit(imported, [] if owner else self._folders)
            part.needs.add(found)
            if not (found or owner or "." in imported or imported in NOT_FOLLOWED):
                # Perhaps only the workers have it, or it was imported from a place that is no longer searched.
                self.hides_python |= manner == "lazy" or (manner == "plain" and imported in sys.modules)
                if manner == "optional":
                    self.parts[imported] = Part("missing")
                    part.needs.add(imported)
        if not owner:
            self.hides_python |= imports.hides_python
            self.hides_other_code |= imports.hides_other_code

    def _beside(self, spec: ModuleSpec) -> list[Path]:
        """The data and libraries of another's package that no installer has listed, as in an editable one."""
        others = spec.name != self._top and "." not in spec.name and str(root_of(spec)) not in self._folders[:1]
        folders = spec.submodule_search_locations if others else None
        files = (path for folder in folders or () for path in Path(folder).rglob("[!.]*"))
        return [path for path in files if path.suffix not in (".py", ".pyc", ".nbi", ".nbc") and path.is_file()]

    def _owner(self, path: Path, site: Path) -> Distribution | None:
        if site not in self._records:
            self._records[site] = [(at, "\n" + at.read_text("utf-8")) for at in sorted(site.glob("*.dist-info/RECORD"))]
        line = f"\n{path.relative_to(site).as_posix()},"
        return next((Distribution.at(at.parent) for at, listed in self._records[site] if line in listed), None)

    def _add_installed(self, package: Distribution) -> str:
        metadata = package.metadata
        name = re.sub(r"[-_.]+", "-", metadata["Name"]).lower()
        if (key := f"the package {name}") in self.parts:
            return key
        part = self.parts[key] = Part(metadata["Version"])
        site = Path(str(package.locate_file("")))
        rows = [row for row in csv.reader((package.read_text("RECORD") or "").splitlines()) if row]
        if shared := sorted(SHARED & {row[0].partition("/")[0] for row in rows}):
            part.needs.add(self._visit(shared[0], []))
            return key
        for file, checksum, *_ in rows:
            if not re.search(r"^\.\.|\.dist-info/|__pycache__|\.pth$|^__editable__", file):
                path = site / file
                part.files[path] = stamp(path)
                if part.files[path][0] > _MOST_HASHED:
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


@dataclass
class _Imports:
    names: list[tuple[str, str]] = field(default_factory=list)  # each "plain", "lazy" or "optional"
    hides_python: bool = False
    hides_other_code: bool = False


@lru_cache(maxsize=4096)
def _read_imports(path: Path, at: Stamp, package: str) -> _Imports:
    imports = _Imports()
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # importing it will say so
        return imports
    for node, manner in _walk(tree, "plain"):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (node.module or "")
            names = [base, *(f"{base}{'.' * bool(node.module)}{alias.name}" for alias in node.names)]
            imports.hides_python |= any(one.asname for one in node.names if one.name in _IMPORTERS | _RUNS_PYTHON)
        elif isinstance(node, ast.Call):
            called = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
            if called in _IMPORTERS and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
                names = [str(node.args[0].value)]
            else:
                imports.hides_python |= called in _IMPORTERS | _RUNS_PYTHON
                imports.hides_python |= manner == "lazy" and ast.unparse(node.func).startswith("sys.path.")
                imports.hides_other_code |= called in _RUNS_OTHER_CODE
        elif isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == "__all__":
            names = [f".{item.value!s}" for item in getattr(node.value, "elts", ()) if isinstance(item, ast.Constant)]
        imports.hides_other_code |= not _RUNS_OTHER_CODE.isdisjoint(names)
        for name in names:
            with suppress(ImportError):  # a relative import outside any package
                imports.names.append((resolve_name(name, package), manner))
    return imports


def _walk(node: ast.AST, manner: str) -> Iterator[tuple[ast.AST, str]]:
    """The nodes that can run in an imported module, each with the manner of an import at that place."""
    yield node, manner
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.If) and re.fullmatch(
        r"(\w+\.)?TYPE_CHECKING|__name__ == '__main__'", ast.unparse(node.test)
    ):
        children = list(node.orelse)
    elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        manner = "lazy"
    elif isinstance(node, ast.Try) and manner != "lazy":
        manner = "optional"
    for child in children:
        yield from _walk(child, manner)
