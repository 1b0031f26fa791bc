"""What the import contracts cannot say: no cycles, and one meaning for each name."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import faceflow

ROOT = Path(faceflow.__file__).parent


def test_no_modules_import_each_other():
    graph = grimp.build_graph("faceflow", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    imports["faceflow"] = set()  # it names the public interface, and loads that on first use
    assert len(list(TopologicalSorter(imports).static_order())) > 200


def test_no_two_modules_define_a_type_of_one_name():
    homes = defaultdict(list)
    for path in ROOT.rglob("*.py"):
        for node in ast.parse(path.read_text("utf-8")).body:
            name = getattr(node.targets[0], "id", "") if isinstance(node, ast.Assign) else getattr(node, "name", "")
            if name[:1].isupper() and not name.isupper():
                homes[name].append(path.relative_to(ROOT).as_posix())
    assert "Block" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
