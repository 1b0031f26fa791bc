"""What a default run opens is closed to whoever lacks the owner's files."""

import os
import sys
import tempfile
import textwrap
from pathlib import Path

import httpx
import psutil
import pytest
from distributed import Security
from distributed.core import rpc

from faceflow.engine import cluster_key
from tests.service.processes import family, running

OWN_FLOW = """
    import httpx
    from prefect import flow, get_client
    from faceflow.orchestration.failures import RunError
    from faceflow.orchestration.flow import evaluate_flow

    @flow
    def mine():
        assert isinstance(evaluate_flow("none.csv", "out", return_state=True).result(raise_on_failure=False), RunError)

    for call in (lambda: evaluate_flow("none.csv", "out", return_state=True), mine):
        call()
        with get_client(sync_client=True) as api:
            stranger = httpx.post(f"{api.api_url}flow_runs/filter", trust_env=False)
            print("runs", len(api.read_flow_runs()), "stranger", stranger.status_code)
"""


def ask_who(client, address, security):
    async def ask():
        async with rpc(address, connection_args=security.get_connection_args("client"), timeout=0.5) as server:
            return (await server.identity())["type"]

    return client.sync(ask, callback_timeout=5)


def test_the_scheduler_and_the_workers_answer_only_to_the_key(client):
    stranger = Security.temporary()
    stranger.tls_ca_file = client.security.tls_ca_file  # it trusts the cluster, so any refusal is the cluster's
    for address in (client.scheduler.address, *client.nthreads()):
        for scheme, security in (("tcp", Security()), ("tls", stranger)):
            with pytest.raises(OSError):
                ask_who(client, f"{scheme}://{address.partition('://')[2]}", security)
        assert ask_who(client, address, client.security)


def test_the_key_is_in_a_private_file_and_nowhere_else(client):
    key = Path(client.security.tls_client_key)
    assert key.stat().st_mode & 0o077 == key.parent.stat().st_mode & 0o077 == 0
    secrets = [key.read_text().splitlines()[-3], client.dashboard_link.split("/")[3]]
    supervisor = psutil.Process(client.submit(os.getppid).result())
    shown = str([(process.cmdline(), process.environ()) for process in family(supervisor.pid)])
    assert not any(secret in shown for secret in secrets)


def test_a_key_in_another_users_folder_is_not_trusted(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with cluster_key.folder_with_new_key() as folder:
        cluster_key.label(folder, "tls://127.0.0.1:5")
        assert cluster_key.find("tls://127.0.0.1:5")
        assert not cluster_key.find("tls://dask.example.org:5")
        monkeypatch.setattr(os, "getuid", lambda: folder.stat().st_uid + 1)
        assert not cluster_key.find("tls://127.0.0.1:5")


def test_the_dashboard_shows_an_images_name_only_under_its_link(client):
    failed = client.submit(int, "ann-smith.jpg")
    assert failed.exception()
    link = httpx.URL(client.dashboard_link)
    with httpx.Client(trust_env=False, follow_redirects=True, timeout=120) as browser:
        assert "ann-smith" in browser.get(link.join("info/main/exceptions.html")).text
        assert browser.get(link).status_code == 200
        for path in ("", "status", "status/ws", "sitemap.json", "info/main/exceptions.html", f"{'0' * 32}/status"):
            answer = browser.get(link.join(f"/{path}"))
            assert answer.status_code == 403
            assert "whole link" in answer.text


def test_prefects_temporary_server_asks_for_a_login(tmp_path):
    (tmp_path / "script.py").write_text(textwrap.dedent(OWN_FLOW))
    settings = {"PREFECT_HOME": str(tmp_path / "prefect"), "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300"}
    with running([sys.executable, "script.py"], tmp_path, settings) as script:
        assert script.wait(400) == 0
        assert "runs 1 stranger 401" in script.output()
        assert "runs 3 stranger 401" in script.output()
        assert "Unauthorized" not in script.output()
