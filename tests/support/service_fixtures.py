"""Fixtures for the service's unit and end-to-end tests, each of which brings its own `server`."""

import pytest

from support.servers import write_listed_problems


@pytest.fixture(scope="session")
def problems(tmp_path_factory):
    return write_listed_problems(tmp_path_factory.mktemp("problems"))


@pytest.fixture
def ada(server):
    with server.api("ada") as api:
        yield api


@pytest.fixture
def cy(server):
    with server.api("cy") as api:
        yield api


@pytest.fixture
def root(server):
    with server.api("root") as api:
        yield api
