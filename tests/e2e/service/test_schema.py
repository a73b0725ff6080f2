import subprocess
import sys
from pathlib import Path

from support.judging import RELU
from support.servers import RIGHT, Server

# Real names and texts, so that some of the requests get as far as the judge.
SETTINGS = """
[dictionaries.problems]
values = [{relu!r}, "from problem import Problem", "def inputs(a=1): ...\\ndef reference(): ..."]
[dictionaries.names]
values = ["relu", "scaled"]
[dictionaries.formats]
values = ["kernelbench", "tensara", "traceset", "gpumode", "plain"]
[parameters]
"path.gpu" = "T4"
"path.name" = {{ dictionary = "names", probability = 0.5 }}
"""


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_description(tmp_path, problems):
    (tmp_path / "schemathesis.toml").write_text(SETTINGS.format(relu=RELU))
    with Server(tmp_path, "--problems", problems, "--max-rate", "1e6") as server:
        checks = "not_a_server_error,response_schema_conformance,status_code_conformance"
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        command += ["--checks", checks, "--seed", "1", "--max-examples", "15", "--no-color"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
        assert server.api().judge(RIGHT)["status"] == "accepted"
