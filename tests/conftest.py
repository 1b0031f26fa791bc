import os
from pathlib import Path

import pytest

import faceflow  # noqa: F401 (turns telemetry off before any other import)

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.pop("PREFECT_API_URL", None)


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds muct/, imm/ and orl/."""
    folder = os.environ.get("FACEFLOW_TEST_DATA")
    if not folder:
        pytest.skip("FACEFLOW_TEST_DATA is not set")
    return Path(folder).resolve()
