import subprocess
import sys
from pathlib import Path

import pytest
from support.judging import lacking
from support.servers import RIGHT, ThreadServer

from assay.batch.machines import open_scheduler
from assay.judging.options import Options

pytestmark = pytest.mark.slow

# Real names, so that some of the requests get past the look-up.
SETTINGS = """
[dictionaries.names]
values = ["relu", "scaled"]
[parameters]
"path.gpu" = "T4"
"path.name" = { dictionary = "names", probability = 0.5 }
"""


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_description(tmp_path, problems, caplog):
    program = Path(sys.executable).with_name("schemathesis")
    if not program.exists():
        lacking("schemathesis")
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    scheduler, quick = open_scheduler("cpu", 1), Options.of(time_budget=0)
    with ThreadServer(tmp_path, problems, keys={}, scheduler=scheduler, options=quick) as server:
        checks = "not_a_server_error,response_schema_conformance,status_code_conformance"
        command = [program, "run", f"{server.url}/openapi.json"]
        command += ["--checks", checks, "--seed", "1", "--max-examples", "8", "--no-color"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
        assert server.api().judge(RIGHT)["status"] == "accepted"
    assert not [record for record in caplog.records if record.exc_info]
