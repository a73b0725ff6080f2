import subprocess
import sys
from unittest.mock import Mock

import pytest
from support import tensara_files, trace_files
from support.judging import read_files

from assay import languages
from assay.formats import FORMATS, load_program
from assay.formats.program import LoadContext
from assay.formats.reading import ProblemOptions
from assay.judging.language_trials import lacks, trial_jobs
from assay.judging.runtime import exceptions

TOY = """
from assay.languages import Language

LANGUAGE = Language(
    {"kernelbench": ["toy"], "tensara": ["toy"], "traceset": ["toy_dsl"]},
    package="toy_kernels",
    fails_without_gpu=True,
    is_compile_error=lambda error: type(error).__name__ == "ToyError",
    tensor_adapter=lambda: lambda tensor: tensor.tolist(),
)
"""


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Adds one file to the package, and nothing else."""
    (tmp_path / "languages").mkdir()
    (tmp_path / "languages/toy.py").write_text(TOY)
    monkeypatch.setattr(languages, "__path__", [*languages.__path__, str(tmp_path / "languages")])
    languages.all_languages.cache_clear()
    yield
    languages.all_languages.cache_clear()
    sys.modules.pop("assay.languages.toy")


def why_unjudgeable(problem_path, candidate_path):
    problem, candidate = read_files(problem_path, candidate_path, ProblemOptions())
    return FORMATS[problem.format].why_unjudgeable(problem, candidate, "cuda").reason


def test_the_formats_know_a_new_language(toy, tmp_path):
    (tmp_path / "def.py").write_text(tensara_files.CURRENT)
    (tmp_path / "a.py").write_text("import toy_kernels.maths")
    assert "A toy solution needs the package toy_kernels" in why_unjudgeable(tmp_path, tmp_path / "a.py")
    solution = trace_files.write(
        tmp_path / "a.json",
        trace_files.solution("", languages=["toy_dsl"])
        | {"sources": [{"path": "kernel.py", "content": "pass"}]},
    )
    problem = trace_files.write_problem(tmp_path / "problem")
    assert "A toy_dsl solution needs the package toy_kernels" in why_unjudgeable(problem, solution)
    assert "toy" in languages.named_by("kernelbench")


def test_a_new_language_gets_its_own_kind_of_tensor(toy, tmp_path, monkeypatch):
    (tmp_path / "def.py").write_text(tensara_files.CURRENT)
    (tmp_path / "a.py").write_text("import toy_kernels\ndef solution(*values): toy_kernels.extend(values)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    received = []
    for name in ("toy_kernels", "problem", "assay_problem", "assay_candidate"):
        monkeypatch.setitem(sys.modules, name, received)  # and the others are removed afterwards
    problem, candidate = read_files(tmp_path, tmp_path / "a.py", ProblemOptions())
    program = load_program(problem, LoadContext("cpu", strict=True))
    program.load_candidate(candidate)
    program.prepare(workload := program.workloads()[0])
    program.construct(0, dropout=False)(*program.draw_inputs(workload, 0))
    assert [type(value) for value in received] == [list, float, list, list]


def test_a_new_languages_errors_are_recognised(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(exceptions.native, "library", lambda: Mock(assay_host_exhausted=lambda: False))

    def described(error):
        with pytest.raises(type(error)) as caught:
            raise error
        failed = exceptions.describe(caught.value, None, tmp_path)
        return failed.status, failed.wanted_gpu

    assert described(type("ToyError", (Exception,), {})()) == ("compile_error", False)
    assert (
        described(type("Bad", (Exception,), {"__module__": "triton.compiler.errors"})())[0] == "compile_error"
    )
    assert described(ModuleNotFoundError(name="toy_kernels")) == ("runtime_error", True)
    assert described(ModuleNotFoundError(name="other")) == ("runtime_error", False)


def test_the_doctor_says_what_a_language_lacks_without_importing_it(tmp_path, monkeypatch):
    (tmp_path / "toy_kernels/other").mkdir(parents=True)
    (tmp_path / "toy_kernels/dsl.py").touch()
    (tmp_path / "toy_kernels/__init__.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    assert not lacks(languages.Language(package="toy_kernels.dsl", programs=["sh"]))
    assert lacks(languages.Language(package="toy_kernels.other")) == "toy_kernels.other is not installed"
    assert lacks(languages.Language(programs=["toycc"])) == "toycc is not on the path"
    headers = languages.HeaderLibrary("TOY_ROOT", str(tmp_path), ["include"], ["toy.h"])
    assert lacks(languages.Language(headers=headers)) == f"toy.h is not in {tmp_path}/include"


def test_every_trial_is_a_job_for_the_targets_that_it_can_run_on():
    for language in languages.all_languages().values():
        jobs = trial_jobs(language, "cuda")
        assert bool(jobs) != bool(language.headers)
        assert all("kernel" in compile(job.candidate.text, "", "exec").co_names for job in jobs)
        assert bool(trial_jobs(language, "cpu")) == language.runs_on_cpu


def test_the_languages_import_neither_torch_nor_the_rest_of_assay():
    script = "import sys, assay.languages; assay.languages.all_languages(); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "assay.languages.triton" in imported
    assert not {"torch", "triton", "assay.formats", "assay.judging"} & set(imported)
