"""A plug-in's results come from the code that is there now, also on workers that have run an older one."""

import os
import shutil
import subprocess
import sys
from importlib import import_module

import pytest

from faceflow import InputError, evaluate
from faceflow.plugins.finding import code_of
from faceflow.plugins.loading import put_away

PLUGIN = """
import numpy as np
from faceflow.recognizers.base import Recognizer
{top}

class Mine(Recognizer):
    points = 1
    def embed(self, crops):
        return crops[:, 75, 65, None].astype(float)
    def distances(self, probes, gallery):
        {inside}
        return VALUE - (probes > gallery.T)
"""
ON_PATH = "import sys; sys.path.append(__file__[:-11] + 'site')"  # also on a worker that has been restarted


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def plugin(top="", inside=""):
    return {"mine.py": PLUGIN.format(top=top, inside=inside)}


def install(site, name, version, files, requires=None):
    for old in site.glob(f"{name}-*.dist-info"):
        shutil.rmtree(old)
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n" + f"Requires-Dist: {requires}\n" * bool(
        requires
    )
    record = "".join(f"{file},,\n" for file in files)
    write(
        site, files | {f"{name}-{version}.dist-info/METADATA": metadata, f"{name}-{version}.dist-info/RECORD": record}
    )


@pytest.fixture
def run(small_set, tmp_path, client, no_plots):
    """Gives the largest distance that the plug-in in a folder returns, and whether any was computed."""

    def run(folder=tmp_path / "lab"):
        experiment = {"manifest": small_set, "folder": folder, "eyes": "marked", "committees": "single"}
        results = evaluate(experiment | {"recognizers": "mine:Mine"}, tmp_path / "out", client)
        (match,) = (stage for stage in results.summary["stages"] if stage["name"] == "match")
        return float(results.arrays["distance"].max()), bool(match["computed"])

    return run


@pytest.fixture
def site(tmp_path, client, monkeypatch):
    """A folder on the path of the client and of the workers."""
    (site := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.syspath_prepend(tmp_path / "script")
    client.run(lambda folder: __import__("sys").path.append(folder), str(site))
    yield site
    client.run(lambda folder: folder in (path := __import__("sys").path) and path.remove(folder), str(site))


@pytest.mark.parametrize("place", ["top", "inside"])
def test_an_upgraded_package_recomputes(run, site, tmp_path, place):
    write(tmp_path / "lab", plugin(**{place: "from vendor_sdk import VALUE"}))
    install(site, "vendor_sdk", "1.0", {"vendor_sdk/__init__.py": "from vendor_core import VALUE"})
    install(site, "vendor_core", "1.0", {"vendor_core.py": "VALUE = 1"})
    assert run() == (1, True)
    install(site, "unrelated", "1.0", {"unrelated.py": ""})
    assert run() == (1, False)
    install(site, "vendor_core", "1.0", {"vendor_core.py": "VALUE = 2"})
    assert run() == (2, True)


def test_a_package_that_the_workers_alone_have_is_not_overlooked(run, site, tmp_path):
    sys.path.remove(str(site))
    install(site, "remote_sdk", "1.0", {"remote_sdk.py": "VALUE = 1"})
    write(tmp_path / "lab", plugin("try: from remote_sdk import VALUE\nexcept ImportError: pass"))
    with pytest.raises(InputError, match="Only the workers have remote_sdk"):
        run()
    write(tmp_path / "lab", plugin(inside="from remote_sdk import VALUE"))
    for value in (1, 22):
        install(site, "remote_sdk", f"{value}.0", {"remote_sdk.py": f"VALUE = {value}"})
        assert run() == (value, True)


def test_a_declared_dependency_counts_however_it_is_imported(run, site, tmp_path):
    write(tmp_path / "lab", plugin("from vendor_sdk import VALUE"))
    install(
        site, "vendor_sdk", "1.0", {"vendor_sdk.py": "VALUE = __import__('vendor' + '_core').VALUE"}, "vendor-core>=1"
    )
    for value in (1, 22):
        install(site, "vendor_core", f"{value}.0", {"vendor_core.py": f"VALUE = {value}"})
        assert run() == (value, True)


@pytest.mark.parametrize(
    ("imports", "edited"),
    [
        ("from helpers.deep import value; VALUE = value.VALUE", "lab/helpers/deep/value.py"),
        ("from editable_sdk.value import VALUE", "site/editable_sdk/value.py"),
        ("import sys; sys.path.append(__file__[:-7] + 'lib'); from value import VALUE", "lab/lib/value.py"),
        ("import importlib; VALUE = importlib.import_module('val' + 'ue').VALUE", "lab/value.py"),
        (f"{ON_PATH}; import importlib; VALUE = importlib.import_module('val' + 'ued').VALUE", "site/valued.py"),
    ],
)
def test_an_edit_to_any_module_that_runs_recomputes(run, site, tmp_path, imports, edited):
    write(tmp_path / "lab", plugin(imports))
    write(site, {"editable_sdk/__init__.py": ""})
    for value in (1, 22):
        write(tmp_path, {edited: f"VALUE = {value}"})
        assert run() == (value, True)
    if "importlib" not in imports:
        assert run() == (22, False)


@pytest.fixture
def survey(tmp_path):
    yield lambda: code_of("recognizer", "mine:Mine", str(tmp_path))
    put_away()


@pytest.mark.parametrize(
    ("top", "inside", "said"),
    [
        ("import cv2, PIL.Image, scipy.spatial, yaml", "import onnxruntime; self.session.exec()", ""),
        ("try: import absent\nexcept ImportError: pass", "", ""),
        ("import subprocess", "", "mine.py uses subprocess"),
        ("import subprocess\nclass Recognizer(Recognizer): version = '1'", "", ""),
        ("", "import absent", "mine.py imports absent"),
        ("", "exec(self.text)", "mine.py calls exec"),
    ],
)
def test_a_plugin_reuses_its_results_or_one_line_says_why_not(survey, tmp_path, capsys, top, inside, said):
    write(tmp_path, plugin(top, inside))
    first = survey()
    assert [said in line for line in capsys.readouterr().err.splitlines()] == [True] * bool(said)
    assert (survey().digest == first.digest) == (not said or "subprocess" in said)


def test_large_weights_that_were_replaced_in_an_installed_package_count(survey, tmp_path, monkeypatch):
    write(tmp_path, plugin("import weighty"))
    install(site := tmp_path / "site", "weighty", "1", {"weighty/__init__.py": "", "weighty/net.bin": "a" * 2**21})
    record = site / "weighty-1.dist-info/RECORD"
    record.write_text(f"weighty/__init__.py,,\nweighty/net.bin,sha256=a,{2**21}\nweighty-1.dist-info/RECORD,,\n")
    monkeypatch.syspath_prepend(site)
    before = survey().digest
    write(site, {"weighty/net.bin": "b" * 2**21})
    os.utime(site / "weighty/net.bin", (later := record.stat().st_mtime + 1, later))
    assert survey().digest != before


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_workers_that_hold_an_old_compiled_library_are_restarted(run, tmp_path):
    write(tmp_path / "lab", plugin(inside="import ctypes; VALUE = ctypes.CDLL(__file__[:-7] + 'libv.so').value()"))
    for value in (1, 2):
        source = f"int value(void) {{ return {value}; }}".encode()
        subprocess.run(["cc", "-shared", "-xc", "-", "-o", tmp_path / "lab/libv.so"], input=source, check=True)
        assert run() == (value, True)


def test_each_experiment_and_the_calling_script_keep_their_own_modules(run, tmp_path, monkeypatch):
    for value, folder in enumerate(("script", "first", "second")):
        write(tmp_path / folder, plugin("from utils import VALUE") | {"utils.py": f"VALUE = {value}"})
    write(tmp_path / "second", {"mine.py": plugin(inside="from utils import VALUE")["mine.py"]})
    monkeypatch.syspath_prepend(tmp_path / "script")
    own = import_module("mine")
    try:
        assert [run(tmp_path / name) for name in ("first", "second", "first")] == [(1, True), (2, True), (1, False)]
        assert import_module("mine") is own
        assert import_module("utils").VALUE == 0
    finally:
        del sys.modules["mine"], sys.modules["utils"]
