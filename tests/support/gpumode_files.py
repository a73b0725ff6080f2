"""A small GPU MODE task, and submissions to it."""

TASK = """# a comment
files:
  - {"name": "submission.py", "source": "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: utils.py, source: ../utils.py}
  - {name: reference.py, source: reference.py}
lang: py
tests:
  - {size: 33, seed: 1, flag: False}
benchmarks:
  - {size: 500, seed: 2, flag: False}
  - {size: 900, seed: 3, flag: False}
"""
UTILS = """import torch
def matching(reference, atol=1e-4):
    def check(data, output):
        expected = reference(data)
        return output.shape == expected.shape and bool((output - expected).abs().max() <= atol), "it differs"
    return check
"""


def reference(
    body="return data[0].relu()", check="matching(ref_kernel)", data="x, torch.empty_like(x)", top=""
):
    return f"""import torch
from utils import matching
{top}
def generate_input(size, seed, flag):
    assert flag == "False"
    generator = torch.Generator(device="cuda")
    generator.manual_seed(seed)
    x = torch.rand(size, device="cuda", generator=generator)
    return {data}
def ref_kernel(data):
    {body}
check_implementation = {check}
"""


def submission(body, top=""):
    imports = "#!POPCORN leaderboard test\nimport torch\nfrom task import input_t"
    return f"{imports}\n{top}\ndef custom_kernel(data):\n    {body}\n"


RIGHT = submission("x, y = data; return torch.clamp_min(x, 0, out=y)")


def write_task(folder, text=None, task=TASK):
    (folder / "relu").mkdir(parents=True, exist_ok=True)
    files = {
        "relu/task.yml": task,
        "relu/task.py": "input_t = tuple",
        "utils.py": UTILS,
        "relu/reference.py": text or reference(),
    }
    for name, content in files.items():
        (folder / name).write_text(content)
    return folder / "relu"
