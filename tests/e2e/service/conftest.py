import pytest
from support.servers import ROLES, Server, write_listed_problems


@pytest.fixture(scope="session")
def problems(tmp_path_factory):
    return write_listed_problems(tmp_path_factory.mktemp("problems"))


@pytest.fixture(scope="session")
def server(tmp_path_factory, problems):
    flags = "--problems", problems, "--workers", "2", "--max-rate", "10000"
    environment = {"OPERATORS_TOKEN": "planted-token"}
    with Server(tmp_path_factory.mktemp("server"), *flags, keys=ROLES, environment=environment) as started:
        yield started


@pytest.fixture
def ada(server):
    with server.api("ada") as api:
        yield api


@pytest.fixture
def root(server):
    with server.api("root") as api:
        yield api
