"""A login or signature in a URL fetches the file, and shows nowhere."""

import base64
import shutil
import subprocess
import threading
import traceback
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pandas as pd
import pytest
import xarray as xr

import faceflow
from faceflow.engine.cluster import connect
from faceflow.experiment.cluster import Cluster
from faceflow.orchestration.flow import evaluate_flow
from faceflow.studies.comparison.runs import compare_runs
from flows.nightly import nightly
from flows.sweep import sweep
from tests.recognizers.networks import network
from tests.service.processes import FACEFLOW
from tests.studies.made_up_results import compare

SECRET = "hunter"
SETTINGS = {"eyes": "marked", "committees": "single", "statistics": {"resamples": 100}}


class Guarded(SimpleHTTPRequestHandler):
    """Serves those who know a secret. The query may name the file."""

    def send_head(self):
        query = parse_qs(urlsplit(self.path).query)
        login = base64.b64decode(self.headers.get("Authorization", " ").split(" ")[1]).decode()
        if f"{SECRET}2" not in login + str(query.get("sig")):
            return self.send_error(403)
        self.path = query.get("file", [self.path])[0]
        return super().send_head()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def folder(experiment, tmp_path_factory):
    return shutil.copytree(experiment.parent, tmp_path_factory.mktemp("web") / "set")


@pytest.fixture(scope="module")
def host(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_store_holds_no_secret_and_runs_pair_across_passwords(folder, host, client, store, capfd):
    faces = pd.read_csv(folder / "faces.csv")
    (folder / faces["image"].iloc[-1]).write_bytes(b"no picture, so it is listed in cases.html")
    (folder / "net.onnx").write_bytes(network())

    def run(secret, order):
        forms = [f"http://ann:{secret}@{host}/{{}}", f"{{}}?sig={secret}/x", f"get?sig={secret}&file={{}}"]
        images = [forms[row % 3].format(image) for row, image in enumerate(faces["image"])]
        signed = faces.assign(image=images, source=f"http://ann:{secret}@{host}/")
        signed[::order].to_csv(folder / "signed.csv", index=False)
        model = {"name": "onnx", "model": f"http://ann:{secret}@{host}/net.onnx", "preset": "sface"}
        settings = {"manifest": f"http://{host}/signed.csv?sig={secret}/x", "recognizers": [model]}
        return faceflow.evaluate(settings | SETTINGS, store, client)

    first, second = run(f"{SECRET}2", 1), run(f"{SECRET}22", -1)
    assert len(set(second.arrays["probe"].values)) == compare_runs(first, second)["common"] == 24
    assert second.summary["results"][0]["failed"] == 1
    assert [path for path in store.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()] == []
    arrays = xr.open_zarr(f"{second.url}/results.zarr", consolidated=False)
    assert SECRET not in str(arrays.to_dict()) + "".join(capfd.readouterr())
    assert f"http://{host}/images/" in Path(second.url, "probes.csv").read_text()


@pytest.mark.parametrize(
    "form",
    [
        "http://ann:{secret}2@{host}/missing",
        "http://ann:{secret}2{long}@{host}/missing",
        "http://ann:{secret}@{host}/refused",
        "http://{host}/missing?sig={secret}2",
        "http://{host}/refused?sig={secret}",
        "http://ann:{secret}/2@{host}/unescaped",
        "s3://ann:{secret}@bucket/key",
        "unknown://ann:{secret}@{host}/file",
    ],
)
@pytest.mark.parametrize("use", ["manifest", "image", "landmarks", "pairs", "model", "scores", "store"])
def test_an_error_names_no_secret(use, form, folder, host, tmp_path):
    url, manifest = form.format(secret=SECRET, host=host, long="x" * 80), folder / f"{use}.csv"
    faces = pd.read_csv(folder / "faces.csv")
    faces.loc[0, use] = url
    faces.to_csv(manifest, index=False)
    settings = {"manifest": manifest} | ({use: url} if use in ("manifest", "pairs") else {})
    settings |= {"recognizers": {"name": "onnx", "model": url, "preset": "sface"}} if use == "model" else {}
    actions = {"scores": partial(faceflow.evaluate_scores, url, tmp_path), "store": partial(faceflow.open_results, url)}
    with pytest.raises((faceflow.InputError, PermissionError)) as caught:
        actions.get(use, partial(faceflow.evaluate, settings, tmp_path, "no workers are needed"))()
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_the_command_names_a_store_without_its_login(folder, tmp_path):
    for subject in ("ann", "bo"):
        shutil.copytree(folder / "images", tmp_path / subject)
    command = [*FACEFLOW, "import", "folders", tmp_path, "--accept", "-o", f"memory://ann:{SECRET}@lab/faces.csv"]
    assert "Wrote memory://lab/faces.csv" in subprocess.run(command, capture_output=True, text=True).stdout


@pytest.mark.parametrize("flow", [evaluate_flow, nightly, sweep])
def test_prefect_is_given_no_secret(flow):
    given = {"experiment": f"https://ann:{SECRET}@lab/a.toml?sig={SECRET}", "timeout": 3}
    assert flow.serialize_parameters(given) == {"experiment": "https://lab/a.toml", "timeout": 3}


def test_a_schedulers_address_takes_no_secret(host):
    with (
        pytest.raises(faceflow.InputError, match="no login") as caught,
        connect(Cluster(), scheduler=f"a:{SECRET}@{host}"),
    ):
        pass
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_a_run_that_was_stored_with_its_password_still_pairs(undisturbed):
    arrays = undisturbed.arrays
    old, new = ([f"http://{login}lab/{name}" for name in arrays["probe"].values] for login in (f"a:{SECRET}@", ""))
    assert compare(arrays.assign_coords(probe=old), arrays.assign_coords(probe=new))["common"] == 24
