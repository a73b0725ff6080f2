import pytest
from support.servers import ThreadServer
from support.service_fixtures import ada, cy, problems, root

__all__ = ["ada", "cy", "problems", "root"]


@pytest.fixture
def server(tmp_path, problems, caplog):
    with ThreadServer(tmp_path, problems) as started:
        yield started
    assert not [record for record in caplog.get_records("call") if record.exc_info]
