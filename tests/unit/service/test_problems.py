import json

import pytest
from support import gpumode_files, tensara_files
from support.judging import RELU
from support.servers import PAST, RIGHT, ManualScheduler, ThreadServer, refusal, wait_until
from support.trace_files import write_problem

import assay
from assay.formats import FORMATS
from assay.judging.options import Options
from assay.service.problems import listing
from assay.verdict import MACHINE_FAILURE

PLAIN = '"""Doubles.\n\nAnd no more."""\ndef inputs(): ...\ndef reference(x, scale=2): ...\n'
MODEL = '''class Model:
    """Scales."""
    def __init__(self, n): ...
    def forward(self, x): ...
def get_inputs(): ...
'''
GPUMODE = {
    "task.yml": gpumode_files.TASK.replace("../", "") + "description: |\n  Clamps.\n",
    "task.py": "",
    "utils.py": "",
    "reference.py": gpumode_files.reference(),
}
TENSARA = {"def.py": tensara_files.CURRENT, "problem.md": "---\ntitle: Leaky\n---\nIt is $x$.\n"}
KERNELBENCH_COM = {"problem.yaml": "name: a", "reference.py": MODEL, "shapes.py": "SHAPES = [{}]"}
C = "// Adds.\n" + next(iter(assay.library("add-f32-7").values()))


class Finds(ManualScheduler):
    def __init__(self, status, **fields):
        super().__init__()
        self.validate = lambda scheduled: scheduled.finish(status, **fields)


def described(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    if files.keys() == {"problem.c"}:
        return listing.from_file(folder / "problem.c", Options()).description
    return listing.from_folder(folder, Options()).description


@pytest.mark.parametrize(
    ("files", "summary", "signature"),
    [
        ({"problem.py": PLAIN}, "Doubles.", "def kernel(x, scale=2):"),
        ({"problem.py": PLAIN, "statement.md": "# Own\nText"}, "Own", "def kernel("),
        ({"problem.py": MODEL}, "Scales.", "class ModelNew(torch.nn.Module):\n    def __init__(self, n):"),
        (KERNELBENCH_COM, "Scales.", "class Model("),
        (GPUMODE, "Clamps.", "def custom_kernel(data):"),
        (
            TENSARA,
            "Leaky",
            'extern "C" void solution(const float* x, float slope, float* y, const int* shape)',
        ),
        ({"problem.c": C}, "Adds.", "void "),
    ],
    ids=["plain", "statement", "kernelbench", "kernelbench.com", "gpumode", "tensara", "c"],
)
def test_each_format_says_what_the_problem_is_and_what_to_define(tmp_path, files, summary, signature):
    description = described(tmp_path, files)
    assert description.summary == summary and description.signature.startswith(signature)
    assert description.statement and "---" not in description.statement


def test_a_definition_shows_its_tensors_and_its_reference_but_no_path(tmp_path):
    definition = write_problem(tmp_path) / "definition.json"
    definition.write_text(json.dumps(json.loads(definition.read_text()) | {"description": "Scales."}))
    description = described(tmp_path, {})
    assert description.summary == "Scales." and "- `x`: float32[" in description.statement
    assert (description.signature, list(description.files)) == (
        "def run(x, scale):\n    ...",
        ["reference.py"],
    )


def test_no_format_lacks_a_description():
    from assay.service.problems.statements import _TASKS

    assert _TASKS.keys() == FORMATS.keys()


def test_an_added_problem_shows_its_statement(root, cy):
    root.post("/v1/problems", json={"name": "new", "text": PLAIN, "statement": "Be *fast*."})
    shown = cy.get("/v1/problems/new").json()
    assert (shown["statement"], shown["health"], shown["removable"]) == ("Be *fast*.", "sound", True)


@pytest.mark.parametrize("field", ["text", "hidden_text"])
def test_a_problem_with_a_syntax_error_is_refused(root, field):
    new = {"name": "new", "text": PLAIN, field: PLAIN + "def f(:\n"}
    assert "problem.py:6: SyntaxError" in refusal(root.post("/v1/problems", json=new), 400)
    refusal(root.get("/v1/problems/new"), 404)


def test_a_listed_problem_that_cannot_be_judged_takes_no_submissions(tmp_path, problems, caplog):
    with ThreadServer(tmp_path, problems, scheduler=Finds("unjudgeable", reason="It raises.")) as server:
        cy = server.api("cy")
        wait_until(lambda: "relu cannot be judged. It raises." in caplog.text)
        assert cy.get("/v1/problems/relu").json()["health"] == "broken"
        answer = cy.post("/v1/submissions", json={"problem": "relu", "candidates": [{"text": RIGHT}]})
        assert "It raises." in refusal(answer, 409)


def test_a_failure_of_the_machine_is_not_held_against_a_problem(tmp_path, problems):
    with ThreadServer(
        tmp_path, problems, scheduler=Finds("unjudgeable", warnings=[MACHINE_FAILURE])
    ) as server:
        root = server.api("root")
        assert "try again" in refusal(root.post("/v1/problems", json={"name": "new", "text": RELU}), 503)
        wait_until(lambda: root.get("/v1/problems/relu").json()["health"] == "not_checked")
        assert root.submit(RIGHT)


def test_an_added_problem_is_changed_without_losing_its_rules_or_entries(tmp_path, problems):
    with ThreadServer(tmp_path, problems, keys={}) as server:
        api = server.api()
        api.post("/v1/problems", json={"name": "new", "text": RELU, "hidden_text": RELU, "starter": "pass"})
        api.put("/v1/problems/new/rules", json={"quota": 3})
        entry = server.enter(None, 2, problem="new")
        assert "SyntaxError" in refusal(api.patch("/v1/problems/new", json={"text": PLAIN + "def ("}), 400)
        assert "format" in refusal(api.patch("/v1/problems/new", json={"text": PLAIN}), 400)
        refusal(api.patch("/v1/problems/relu", json={"statement": "Mine."}), 409)
        assert api.patch("/v1/problems/new", json={"statement": "Mended."}).json()["summary"] == "Mended."
    with ThreadServer(tmp_path, problems, keys={}) as server:
        api = server.api()
        assert api.board("new") == [("mine", entry)]
        shown = api.patch("/v1/problems/new", json={"text": RELU + "# new"}).json()
        assert [shown[key] for key in ("statement", "starter", "quota", "has_hidden")] == [
            "Mended.",
            "pass",
            3,
            True,
        ]
        assert api.board("new") == [] and api.show(entry)["outdated"]


def test_an_edit_to_a_listed_folder_reaches_the_page_the_check_and_the_jobs_together(tmp_path):
    def save(name, text):
        (path := tmp_path / "listed/relu" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def shown():
        return root.get("/v1/problems/relu").json()

    checked, scheduler = [], ManualScheduler()
    scheduler.validate = lambda each: (checked.append(each.job.problem.source), each.finish())
    for name, text in {
        "problem.py": f"import helper\n{RELU}",
        "helper.py": "K = 2",
        "hidden/problem.py": RELU,
    }.items():
        save(name, text)
    with ThreadServer(tmp_path, tmp_path / "listed", scheduler=scheduler) as server:
        root = server.api("root")
        wait_until(lambda: len(checked) == 2 and shown()["health"] == "sound")
        save("helper.py", "K = 3")
        entry = server.enter("cy", 2)
        wait_until(lambda: shown()["health"] == "sound")
        judged = server.state.submissions.job(entry).problem.source.companions
        assert judged == shown()["files"] == checked[-1].companions == {"helper.py": "K = 3"}
        assert len(checked) == 3

        save("hidden/problem.py", RELU + "def (")
        assert root.get("/v1/problems/relu/hidden").json()["health"] == "broken"
        save("hidden/problem.py", "SECRET")
        assert shown()["health"] == "broken" and str(tmp_path) not in shown()["health_reason"]
        save("hidden/problem.py", RELU + "# mended")
        root.put("/v1/problems/relu/rules", json={"deadline": PAST})
        root.post("/v1/problems/relu/final").raise_for_status()
        assert scheduler.next().job.problem.source.text.endswith("# mended")
