"""The Compose file as Compose itself reads it."""

import json
import os
import secrets
import shutil
import subprocess

import pytest

from tests.service.processes import REPOSITORY

PASSWORDS = {name: secrets.token_hex(12) for name in ("POSTGRES_PASSWORD", "PREFECT_PASSWORD", "S3_PASSWORD")}


def resolved(data, **variables):
    """The services, with the example's settings, made-up passwords and `data` as the data folder."""
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not on PATH")
    result = subprocess.run(
        ["docker-compose", "--env-file", "env.example", "config", "--format", "json"],
        cwd=REPOSITORY / "docker",
        env=os.environ | PASSWORDS | {"FACEFLOW_DATA": str(data)} | variables,
        capture_output=True,
        text=True,
        check=True,
    )
    return json.loads(result.stdout)["services"]
