import pytest

from tests.viewer.lab import shared_lab, viewer


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    return shared_lab(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="session")
def web(lab):
    lab["search"]
    return viewer(lab.store)
