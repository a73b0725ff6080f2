import pytest
from support.servers import ThreadServer, write_listed_problems


@pytest.fixture(scope="session")
def problems(tmp_path_factory):
    return write_listed_problems(tmp_path_factory.mktemp("problems"))


@pytest.fixture
def server(tmp_path, problems, caplog):
    with ThreadServer(tmp_path, problems) as started:
        yield started
    assert not [record for record in caplog.get_records("call") if record.exc_info]


@pytest.fixture
def ada(server):
    with server.api("ada") as api:
        yield api


@pytest.fixture
def root(server):
    with server.api("root") as api:
        yield api
