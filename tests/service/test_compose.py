"""The Compose stack's own commands and environments, run as plain processes on loopback."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest
import s3fs

from tests.service.compose import PASSWORDS, resolved
from tests.service.faults import assert_same_values
from tests.service.processes import family, free_port, listening_hosts, running, until

ORDER = ("store", "prefect", "scheduler", "bucket", "worker", "faceflow")


@contextmanager
def postgres(environment, port):
    """What the image's entry point does. PostgreSQL refuses to run as root."""
    account = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        (password := Path(name, "password")).write_text(environment["POSTGRES_PASSWORD"])
        if account:
            shutil.chown(name, "nobody")
        user = environment["POSTGRES_USER"]
        create = ["initdb", "data", "--no-sync", "--auth=scram-sha-256", f"--username={user}", f"--pwfile={password}"]
        subprocess.run(create, cwd=name, check=True, capture_output=True, **account)
        single = ["postgres", "--single", "-D", "data", "postgres"]
        subprocess.run(single, cwd=name, input=f"CREATE DATABASE {user}".encode(), check=True, **account)
        with running(["postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""], name, **account):
            yield


@pytest.mark.skipif(
    not all(map(shutil.which, ("minio", "initdb", "postgres", "pg_isready"))), reason="needs MinIO and PostgreSQL"
)
def test_the_stack_publishes_an_undisturbed_runs_values(experiment, undisturbed, tmp_path, monkeypatch):
    services = resolved(experiment.parent)
    ports = {str(port): str(free_port()) for port in (5432, 9000, 4200, 8786, 8787)}
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def here(text):
        """Hosts become loopback, ports free ones, and volumes folders."""
        text = re.sub(rf"0\.0\.0\.0|\b({'|'.join(services)})(?=:\d{{4}}(/|$))", "127.0.0.1", text)
        text = re.sub(rf"\b({'|'.join(ports)})\b", lambda port: ports[port[0]], text)
        return re.sub("^/objects", "objects", re.sub("^/data", str(experiment.parent), text))

    def is_ready(name, condition):
        if condition == "service_healthy":
            check = map(here, services[name]["healthcheck"]["test"][1:])
            return subprocess.run(list(check), capture_output=True).returncode == 0
        if condition == "service_completed_successfully" and started[name].poll():
            start(name)  # restart: on-failure
        return condition == "service_started" or started[name].poll() == 0

    def start(name):
        environment = {key: here(value) for key, value in services[name].get("environment", {}).items()}
        environment |= {"HOME": str(tmp_path / name), "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(tmp_path / "ui")}
        command = [here(part) for part in services[name]["command"]]
        if name == "worker":  # it listens on every interface, which only a container makes safe
            command += ["--host", "127.0.0.1"]
        started[name] = stack.enter_context(running(command, tmp_path / name, environment))

    assert set(services) == {"database", *ORDER}
    started = {}
    with ExitStack() as stack:
        stack.enter_context(postgres(services["database"]["environment"], ports["5432"]))
        for name in ORDER:
            for other, need in services[name].get("depends_on", {}).items():
                until(lambda other=other, need=need: is_ready(other, need["condition"]), 300)
            start(name)

        api = f"http://127.0.0.1:{ports['4200']}/api/flow_runs/filter"
        ended = {"flow_runs": {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}}}
        login = ("faceflow", PASSWORDS["PREFECT_PASSWORD"])
        (run,) = until(lambda: httpx.post(api, json=ended, auth=login, timeout=60, trust_env=False).json(), 400)
        assert run["state_type"] == "COMPLETED"
        assert httpx.post(api, trust_env=False).status_code == 401
        servers = [member for name in ORDER if name != "bucket" for member in family(started[name].pid)]
        assert set(listening_hosts(servers)) <= {"127.0.0.1", "::1"}

        endpoint = f"http://127.0.0.1:{ports['9000']}"
        files = s3fs.S3FileSystem(key="faceflow", secret=PASSWORDS["S3_PASSWORD"], endpoint_url=endpoint)
        files.get("faceflow/results", str(tmp_path / "results"), recursive=True)
        assert_same_values(tmp_path / "results", undisturbed)
        started["faceflow"].terminate()
        assert started["faceflow"].wait(45) == 0
