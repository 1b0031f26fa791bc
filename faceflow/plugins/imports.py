"""Read from a module's source what it imports, and whether it runs code that no import shows."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import resolve_name
from typing import Literal

Manner = Literal["plain", "optional", "late"]  # at the top of the module, there under `try`, or in a function

_IMPORTERS = {"import_module", "__import__"}
_RUNS_PYTHON = _IMPORTERS | {"spec_from_file_location", "SourceFileLoader", "run_path", "run_module", "resolve_name"}
_RUNS_OTHER_CODE = {"CDLL", "WinDLL", "LoadLibrary", "load_library", "dlopen", "subprocess"}
_TELLING_CALL = re.compile("|".join([*_RUNS_PYTHON, *_RUNS_OTHER_CODE, r"exec\(", r"sys\.path"]).encode())


@dataclass
class Imports:
    names: list[tuple[str, Manner]] = field(default_factory=list)
    hidden_python: str = ""  # the name of a function through which it runs Python code
    hidden_other_code: str = ""  # likewise, a library or a program


@lru_cache(maxsize=1024)
def read_imports(source: bytes, package: str) -> Imports:
    imports = Imports()
    for node, manner in _walk(source):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (node.module or "")
            names = [base, *(f"{base}{'.' * bool(node.module)}{alias.name}" for alias in node.names)]
            for alias in node.names:
                if alias.asname and alias.name in _RUNS_PYTHON:
                    imports.hidden_python = alias.name
        elif isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == "__all__":
            names = [f".{item.value!s}" for item in getattr(node.value, "elts", ()) if isinstance(item, ast.Constant)]
        elif isinstance(node, ast.Call):
            called = getattr(node.func, "attr", "") or getattr(node.func, "id", "")
            if called in _IMPORTERS and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
                names = [str(node.args[0].value)]
            elif called in _RUNS_PYTHON or getattr(node.func, "id", "") == "exec":
                imports.hidden_python = called
            elif called in _RUNS_OTHER_CODE:
                imports.hidden_other_code = called
            elif manner == "late" and called in ("append", "insert", "extend") and "sys.path." in ast.unparse(node):
                imports.hidden_python = f"sys.path.{called}"
        for name in names:
            if name in _RUNS_OTHER_CODE:
                imports.hidden_other_code = name
            with suppress(ImportError):  # a relative import outside any package
                imports.names.append((resolve_name(name, package), manner))
    return imports


def _walk(source: bytes) -> Iterator[tuple[ast.AST, Manner]]:
    """The nodes that can run in an imported module, each with the manner of an import at that place."""
    waiting: list[tuple[ast.AST, Manner]] = []
    with suppress(SyntaxError, ValueError):  # importing it will say so
        waiting.append((ast.parse(source), "plain"))
    skipped = () if _TELLING_CALL.search(source) else ast.expr  # expressions are most of the nodes
    while waiting:
        node, manner = waiting.pop()
        yield node, manner
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            manner = "late"
        elif isinstance(node, ast.Try) and manner != "late":
            manner = "optional"
        children = node.orelse if isinstance(node, ast.If) and _is_never_true(node.test) else ast.iter_child_nodes(node)
        waiting += [(child, manner) for child in children if not isinstance(child, skipped)]


def _is_never_true(test: ast.expr) -> bool:
    if isinstance(test, ast.Compare) and getattr(test.left, "id", "") == "__name__":
        return ast.unparse(test) == "__name__ == '__main__'"
    return "TYPE_CHECKING" in (getattr(test, "id", ""), getattr(test, "attr", ""))
