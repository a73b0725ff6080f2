import pytest
from support.servers import ROLES, Server
from support.service_fixtures import ada, cy, problems, root

__all__ = ["ada", "cy", "problems", "root"]


@pytest.fixture(scope="session")
def server(tmp_path_factory, problems):
    flags = "--problems", problems, "--workers", "2", "--max-rate", "10000"
    environment = {"OPERATORS_TOKEN": "planted-token"}
    with Server(tmp_path_factory.mktemp("server"), *flags, keys=ROLES, environment=environment) as started:
        yield started
