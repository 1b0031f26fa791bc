"""An edit to faceflow computes again the blocks whose values it can shape, and no others."""

import shutil

import pytest

from faceflow import evaluate
from faceflow.engine.fingerprints import source_digest
from faceflow.pipeline import versions

SEARCH = {"eyes": "detected", "perturbation": {"points": 5}}
PLUGIN = SEARCH | {"recognizers": "edited_plugin:Mine"}
REGIONS = {"study": "components", "components": {"landmarks": "marked", "cases": [1]}}
SOURCE = """
from faceflow.recognizers.base import Recognizer
from faceflow.recognizers.distances import euclidean

class Mine(Recognizer):
    def embed(self, crops):
        return crops[:, ::8, ::8].reshape(len(crops), -1) / 255

    def distances(self, probes, gallery):
        return euclidean(probes, gallery)
"""


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Edits a copy of the source, from which the client then takes its versions."""
    root = shutil.copytree(versions._ROOT, tmp_path / "faceflow", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(versions, "_ROOT", root)

    def append(*paths):
        for path in paths:
            (root / path).write_text((root / path).read_text("utf-8") + "\nEDITED = True\n", "utf-8")
        for function in (source_digest, versions.version_of, versions._imported_by):
            function.cache_clear()

    yield append
    append()


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("versions")
    (folder / "edited_plugin.py").write_text(SOURCE)
    return folder


@pytest.mark.parametrize(
    ("settings", "paths", "stages"),
    [
        (SEARCH, ["results/export.py", "results/gates.py", "studies/searches.py", "metrics/bootstrap.py"], set()),
        (SEARCH, ["recognizers/lda.py", "faces/yunet.py", "faces/aam/model.py", "pipeline/cost.py"], set()),
        (SEARCH, ["pipeline/reducers/ranks.py", "engine/store.py", "cli/run.py", "datasets/tables.py"], set()),
        (SEARCH, ["matching/committees.py"], {"match"}),
        (SEARCH, ["matching/grid.py"], {"match"}),
        (SEARCH, ["faces/adaboost.py"], {"locate"}),
        (SEARCH, ["pipeline/enrolment.py"], {"enrol", "match"}),
        (SEARCH, ["faces/normalisation.py"], {"train", "enrol", "match"}),
        (SEARCH, ["faces/decoding.py"], {"read", "locate", "train", "enrol", "match", "cases"}),
        (PLUGIN, ["metrics/bootstrap.py", "recognizers/pca.py"], set()),
        (PLUGIN, ["recognizers/distances.py"], {"enrol", "match"}),
        (REGIONS, ["results/export.py", "matching/screening.py", "studies/components/aggregation.py"], set()),
        (REGIONS, ["recognizers/eigenregions.py"], {"train", "enrol", "match", "aggregate"}),
    ],
)
def test_an_edit_recomputes_what_it_shapes(small_set, store, client, no_plots, edit, settings, paths, stages):
    evaluate({"manifest": small_set, "folder": store} | settings, store, client)
    edit(*paths)
    logs = evaluate({"manifest": small_set, "folder": store} | settings, store, client).summary["stages"]
    assert {log["name"] for log in logs if log["computed"]} == stages
