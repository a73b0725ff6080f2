import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


def test_a_wheel_holds_all_that_a_verdict_on_a_native_kernel_needs(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, ROOT], check=True)
    site = tmp_path / "site"
    subprocess.run(
        [*pip, "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl")], check=True
    )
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
    for name in ("timing/watcher.ptx", "service/web/page.js", "service/examples/softmax.problem.txt"):
        assert (site / "assay" / name).is_file()
    assert (json.loads(verdict)["status"], json.loads(verdict)["builds"][0]["route"]) == ("accepted", "light")
