"""Published models by name, from a stand-in for the hub, and the checksums that a run records."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, hf_hub_url

from faceflow import evaluate
from faceflow.errors import InputError
from faceflow.pipeline.models import Model
from faceflow.plugins import hub as published
from faceflow.report import provenance, trend
from faceflow.report.rows import ResultRows
from faceflow.results.model_files import changed_models
from tests.commands import command
from tests.recognizers.networks import network
from tests.recognizers.test_exports import export

SFACE = network(widths=(2,), scales_pixels=True)


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Serves `content` with `status`, and keeps the `requests`. SFACE stands in for the published file."""
    state = SimpleNamespace(content=SFACE, status=200, requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.requests.append((self.path, self.headers))
            self.send_response(state.status)
            for name, value in {"X-Repo-Commit": "1" * 40, "ETag": sha256(state.content)}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(state.content)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(state.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        settings = {"ENDPOINT": endpoint, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_CACHE": tmp_path / "hub"}
        for name, value in (settings | {"HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_TELEMETRY": False}).items():
            monkeypatch.setattr(constants, name, value)
        assert hf_hub_url("owner/name", "file").startswith(endpoint)
        monkeypatch.setenv("HF_TOKEN", "hf_private")
        yunet, sface = published.PUBLISHED
        monkeypatch.setattr(published, "PUBLISHED", [yunet, sface._replace(sha256=sha256(SFACE))])
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield state
        server.shutdown()


def sface(**options):
    return Model.choose("recognizer", "sface", options, "")


def test_a_model_is_fetched_once_with_no_token_and_no_telemetry(hub):
    model = sface()
    assert not hub.requests
    assert model.read_files()["model"].tobytes() == SFACE
    paths, headers = zip(*hub.requests, strict=True)
    assert set(paths) == {"/opencv/face_recognition_sface/resolve/main/face_recognition_sface_2021dec.onnx"}
    assert not any("Authorization" in one or "agent/" in one["User-Agent"] for one in headers)
    hub.requests.clear()
    assert not model.missing_files() and model.file_bytes() == len(SFACE) and not hub.requests


def test_a_file_of_one_s_own_causes_no_request(hub, tmp_path):
    (tmp_path / "own.onnx").write_bytes(b"any release")
    assert sface(model=str(tmp_path / "own.onnx")).read_files()["model"].tobytes() == b"any release"
    assert Model.choose("recognizer", "pca", {}, "").read_files() == {} and not hub.requests


def test_a_refusal_says_how_to_use_a_file(hub):
    hub.status = 403
    (problem,) = Model.choose("locator", "yunet", {}, "").missing_files()
    assert "status 403" in problem and 'locators = [{name = "yunet", model = "PATH"}]' in problem


def test_a_model_that_two_recognizers_share_is_missed_once(hub, small_set, client, tmp_path):
    hub.status = 403
    both = ["sface", {"name": "sface", "label": "hard", "harden": True}]
    with pytest.raises(InputError) as refusal:
        evaluate({"manifest": str(small_set), "eyes": "marked", "recognizers": both}, tmp_path, client)
    assert str(refusal.value).count("status 403") == 1


def test_other_content_is_never_used_and_is_fetched_again(hub):
    hub.content = SFACE[:-1]
    (problem,) = sface().missing_files()
    assert f"does not have the SHA-256 {sha256(SFACE)}" in problem and 'model = "PATH"' in problem
    hub.content = SFACE
    Path(sface().files()["model"]).write_bytes(b"damaged in the cache")
    assert sface().read_files()["model"].tobytes() == SFACE


def test_the_real_yunet_has_the_pinned_checksum(hub, real_models):
    hub.content = (real_models / "face_detection_yunet_2023mar.onnx").read_bytes()
    assert Model.choose("locator", "yunet", {}, "").read_files()["model"].tobytes() == hub.content


def test_a_run_records_its_models_and_a_change_of_content_is_told(hub, small_set, client, no_plots, tmp_path):
    path, data = export(tmp_path / "export"), tmp_path / "export" / "net.onnx.data"
    deep = {"name": "onnx", "label": "deep", "model": str(path), "preset": "arcface", "flip": True}
    settings = {"manifest": str(small_set), "eyes": "marked", "committees": "single", "recognizers": ["sface", deep]}
    old, first = sha256(data.read_bytes()), evaluate(settings, tmp_path / "out", client)
    data.write_bytes(bytes(400) + data.read_bytes()[400:])
    new, second = sha256(data.read_bytes()), evaluate(settings, tmp_path / "out", client)
    assert [(file["label"], file["file"], file["sha256"]) for file in second.summary["models"]] == [
        ("sface", "face_recognition_sface_2021dec.onnx", sha256(SFACE)),
        ("deep", "net.onnx", sha256(path.read_bytes())),
        ("deep", "net.onnx.data", new),
    ]
    moved = (first.arrays.distance != second.arrays.distance).any(["eyes", "committee", "probe", "gallery"])
    assert list(moved.values) == [False, True]

    told = f"for the recognizer deep: SHA-256 {old[:12]} to {new[:12]}."
    assert f"The model changed {told}" in command("compare", tmp_path / "out")
    (change,) = json.loads(command("compare", tmp_path / "out", "--json"))["changed_models"]
    assert (change["label"], change["first"][1], change["second"][1]) == ("deep", old, new)
    shown = repr(trend.section(ResultRows(second.summary), [first.summary]))
    assert f"The model changed after run 1 {told}" in shown and "the model of deep" in shown
    assert new in repr(provenance._record(second.summary))
    assert not changed_models({}, second.summary)  # the first release recorded none
