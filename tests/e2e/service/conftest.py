import pytest
from support.judging import RELU
from support.servers import Server
from support.trace_files import write_problem

ROLES = {"ada": "client", "bob": "client", "cy": "contestant", "root": "admin"}


@pytest.fixture(scope="session")
def problems(tmp_path_factory):
    folder = tmp_path_factory.mktemp("problems")
    (folder / "relu.py").write_text(RELU)
    (folder / "notes.py").write_text("print('no problem')")
    (write_problem(folder / "scaled") / "starter.py").write_text("def run(x, scale): ...")
    return folder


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
