"""The steps of "Adding a study" in docs/architecture.md, followed to the letter in a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import faceflow

EXAMPLE = Path(__file__).parents[2] / "examples" / "new_study"
RUNS = """
import sys
from faceflow import evaluate
from faceflow.engine.pool import Pool
from faceflow.studies.comparison.runs import compare_runs

Pool.map = lambda _, __, calls, total=0: enumerate(call.run_here() for call in calls)
Pool.threads = lambda _: 1
plain = {"manifest": sys.argv[1], "eyes": "marked", "committees": "single"}
dim = plain | {"study": "dimming", "gates": {"rules": [{"rate": "rank1", "at_most": 1}]}}
before, after = evaluate(plain, "out"), evaluate(dim, "out")
assert after.summary["gates"][0]["passed"] and "Dim probes" in open(f"{after.url}/report.html", encoding="utf-8").read()
assert after.table["eer"][0] > before.table["eer"][0] and compare_runs(before, after)["common"] == 24
assert evaluate(dim, "out", sample=4).summary["sample"]["estimated_seconds"] > 0
"""


def test_the_example_is_a_whole_study(small_set, tmp_path):
    root = shutil.copytree(Path(faceflow.__file__).parent, tmp_path / "faceflow")
    shutil.copy(EXAMPLE / "recipe.py", root / "studies/dimming.py")
    shutil.copy(EXAMPLE / "page.py", root / "report/studies/dimming.py")
    settings, catalogue = root / "experiment/settings.py", root / "studies/catalogue.py"
    settings.write_text(settings.read_text("utf-8").replace("study: Literal[", 'study: Literal["dimming", '), "utf-8")
    with catalogue.open("a") as file:
        file.write('from faceflow.studies import dimming\nRECIPES["dimming"] = dimming\n')
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    ran = subprocess.run([sys.executable, "-c", RUNS, small_set], cwd=tmp_path, env=environment, capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()
