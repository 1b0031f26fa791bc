"""Every kind of recognizer, through the engine."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from faceflow import InputError, evaluate
from faceflow.experiment.settings import COMMITTEES, Experiment
from faceflow.studies.catalogue import plan_of
from tests.recognizers.networks import network

pytestmark = pytest.mark.blank_plots
ONNX = {"name": "onnx", "model": "net.onnx", "preset": "arcface"}
RECOGNIZERS = {
    "lda": {"name": "lda"},
    "ebgm": {"name": "ebgm"},
    "onnx": ONNX,
    "own": {"name": "own_recognizers:Thumbnails"},
    "scores only": {"name": "own_recognizers:Vendor"},
}


@pytest.fixture
def run(small_set, client, tmp_path):
    """Runs an experiment whose folder holds a model and a user's module."""
    (tmp_path / "net.onnx").write_bytes(network())
    shutil.copy(Path(__file__).with_name("own_recognizers.py"), tmp_path)
    shared = {"manifest": str(small_set), "folder": str(tmp_path), "eyes": "marked"}
    return lambda **settings: evaluate(shared | settings, tmp_path / "out", client)


def labelled():
    return [{**table, "label": label} for label, table in RECOGNIZERS.items()]


def matched(results):
    return sum(stage["computed"] for stage in results.summary["stages"] if stage["name"] == "match")


def test_each_works_with_every_committee(run):
    copies = {"name": "lda", "label": "copies", "copies": 25, "components": 40}
    results = run(recognizers=[*labelled(), copies], perturbation={"points": 5, "window": 0.06})
    rows = results.table.set_index(["recognizer", "committee"])
    assert set(rows.index) == {(label, committee) for label in [*RECOGNIZERS, "copies"] for committee in COMMITTEES}
    assert (rows.failed == 0).all() and (rows.rank1 > 0.25).all()  # chance is 1 in 12
    single, nearest, weighted = (results.arrays.distance.sel(committee=c) for c in ("single", "nearest", "weighted"))
    assert (nearest <= single + 1e-5).all() and (nearest <= weighted + 1e-5).all()
    assert (nearest < single - 1e-3).any(["eyes", "probe", "gallery"]).all()


def test_each_works_in_the_sensitivity_study(run):
    results = run(study="sensitivity", recognizers=labelled(), sensitivity={"stride": 8, "ideal": True})
    maps = results.arrays.map_rank1.sel(map="both").squeeze("eyes")
    assert list(maps.recognizer.values) == list(RECOGNIZERS)
    assert (maps.isel(x=8, y=8) == 1).all()  # each probe is its own gallery image
    assert maps.sel(recognizer="ebgm").mean() > maps.sel(recognizer="lda").mean()  # it finds its own landmarks


def test_each_works_in_the_components_study(run):
    results = run(study="components", recognizers=labelled(), components={"landmarks": "marked", "cases": [1, 4]})
    rates = {(row["recognizer"], row["case"]): row["eer"] for row in results.summary["components"]}
    assert rates.keys() == {(label, case) for label in RECOGNIZERS for case in (1, 4)}
    assert max(rates.values()) < 0.45


def test_a_model_counts_by_its_content(run, tmp_path):
    def distances(model):
        results = run(recognizers=[ONNX | {"model": model}], committees="single")
        return results.arrays.distance.values, matched(results)

    first, computed = distances("net.onnx")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            served, computed_when_served = distances(f"http://127.0.0.1:{server.server_port}/net.onnx")
        finally:
            server.shutdown()
    np.testing.assert_array_equal(served, first)
    (tmp_path / "net.onnx").write_bytes(network(seed=1))
    replaced, computed_when_replaced = distances("net.onnx")
    assert computed > 0 and computed_when_served == 0 and computed_when_replaced == computed
    assert np.abs(replaced - first).max() > 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"providers": ["CANNExecutionProvider"]}, "execution provider 'CANNExecutionProvider'"),
        ({"model": "own_recognizers.py"}, "not an ONNX model"),
        ({"model": ""}, "model must be the path"),
        ({"model": "absent.onnx"}, r"absent\.onnx"),
    ],
)
def test_a_model_that_cannot_run_stops_the_run(run, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run(recognizers=[ONNX | options])
    assert not (tmp_path / "out" / "latest.json").exists()


@pytest.mark.parametrize("study", ["perturbation", "sensitivity", "components"])
def test_a_model_file_counts_in_what_a_run_needs(small_set, tmp_path, study):
    def needs(size):
        (model := tmp_path / "net.onnx").write_bytes(bytes(size))
        settings = {"manifest": str(small_set), "study": study, "recognizers": [ONNX | {"model": str(model)}]}
        found = plan_of(Experiment.model_validate(settings)).cost
        return np.array([found.worker_bytes, found.client_bytes, found.stored_bytes])

    assert list(needs(1001) - needs(1)) == [4000, 3000, 1000]


@pytest.mark.parametrize("result", ["np.eye(2)", "Location(np.ones((68, 2)))", "Location(np.ones(4))"])
def test_a_locator_that_returns_something_else_is_named(run, tmp_path, result):
    module = f"odd_locator_{len(result)}"
    (tmp_path / f"{module}.py").write_text(
        "import numpy as np\nfrom faceflow.faces.locator import Location, Locator\n"
        f"class Odd(Locator):\n    def locate(self, image): return {result}\n"
    )
    with pytest.raises(InputError, match=r"Odd' must return None, or Location"):
        run(eyes="odd", locators={"name": f"{module}:Odd", "label": "odd"})
