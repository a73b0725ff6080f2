import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


def test_a_wheel_holds_all_that_a_verdict_on_a_native_kernel_needs(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    site = tmp_path / "site"
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(site)
    example = ROOT / "examples" / "rms_norm"
    script = (
        "import assay, sys; print(assay.__file__);"
        "print(assay.judge(*sys.argv[1:], target='cpu', time_budget=0, constants={'rows': 9}).to_json())"
    )
    command = [sys.executable, "-c", script, example / "problem.py", example / "fused_cpp.py"]
    output = subprocess.check_output(
        command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(site)}, text=True
    )
    location, verdict = output.splitlines()
    assert Path(location).is_relative_to(site)
    for name in (
        "__init__.pyi",
        "py.typed",
        "timing/watcher.ptx",
        "pages/base.html",
        "vendor/plot.LICENSE.txt",
        "service/web/docs.html",
        "service/web/static/main.js",
        "service/examples/softmax.problem.txt",
    ):
        assert (site / "assay" / name).is_file()
    assert (json.loads(verdict)["status"], json.loads(verdict)["builds"][0]["route"]) == ("accepted", "light")
