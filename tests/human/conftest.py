import shutil

import pytest

from tests.human.made_up_run import write_run


@pytest.fixture(scope="session")
def pristine_store(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("components"), subjects=80)


@pytest.fixture
def store(pristine_store, tmp_path):
    """A components run of 80 subjects with 3 images each, on which no study has begun."""
    return shutil.copytree(pristine_store, tmp_path / "store")


@pytest.fixture
def run(store):
    from faceflow.human.run import find_run

    return find_run(str(store), "main")
