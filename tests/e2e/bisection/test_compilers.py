import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.judging import RELU, candidate, lacking, run_command
from support.planted_sources import COMPILERS, PLACE, PLANTS, source
from support.servers import COMMAND
from support.tensara_files import CURRENT

import assay
from assay.building.toolchain import Toolchain
from assay.judging.coordinator import build_service


@pytest.fixture(autouse=True)
def _clang(monkeypatch):
    monkeypatch.setenv("LLVM_DISABLE_SYMBOLIZATION", "1")  # the stack trace of a crash takes seconds
    if not shutil.which("clang-22"):
        lacking("clang-22")


def is_interesting(folder):
    return subprocess.run(["./interesting.sh"], cwd=folder).returncode == 0


# benchmarks/bisection.py runs all nine pairs.
@pytest.mark.parametrize(
    ("compiler", "failure"), [("clang", "timeout"), ("g++", "out_of_memory"), ("g++", "error")]
)
def test_the_planted_definition_is_found_among_200_and_reduced(compiler, failure):
    helper, planted, light, heavy = PLANTS[failure]
    path = Path("big.cpp")
    path.write_text(source(helper, planted))
    Path("big.o").write_text("the user's own")
    commands = {
        "accepted": f"{COMPILERS[compiler]} {light} {{}}",
        "candidate": f"{COMPILERS[compiler]} {heavy} {{}}",
    }
    limit = {"timeout": 2} if failure == "timeout" else {"memory": "50M"}
    found = assay.bisect(path, **commands, out="out", **limit)
    assert (found.status, found.failure, len(found.definitions)) == ("found", failure, 200)
    assert (found.boundary.completed_prefix, found.boundary.first_failing_prefix) == (PLACE - 1, PLACE)
    assert sum(each.role not in ("reduce", "stage") for each in found.attempts) <= 14
    assert found.stage is None if compiler == "g++" else found.stage.startswith("front end")
    reproducer = Path("out", found.reproducer.file)
    needed = helper.split("\n")
    assert reproducer.read_text().split("\n") == [
        *needed,
        'extern "C++" { namespace deep {',
        planted,
        "} }",
        "",
    ]
    assert is_interesting("out")
    reproducer.write_text(helper)
    assert not is_interesting("out")
    assert {each.name for each in Path().iterdir()} == {path.name, "big.o", "out"}
    assert Path("big.o").read_text() == "the user's own"


def test_clangs_pass_is_named():
    unrolled = """void planted(volatile int *x) {
    _Pragma("clang loop unroll_count(900000)") for (int i = 0; i < 900000; i++) x[i] = i; }"""
    Path("loop.c").write_text(f"int one(void) {{ return 1; }}\n{unrolled}\n")
    found = assay.bisect(
        "loop.c",
        accepted="clang-22 -O0 -c {}",
        candidate="clang-22 -O2 -mllvm -pragma-unroll-threshold=2000000000 -c {}",
        out="out",
        memory="150M",
    )
    assert (found.failure, found.boundary.definition) == ("out_of_memory", "planted")
    assert "unroll" in found.stage.lower()


@pytest.mark.nvcc
def test_nvccs_stage_is_named():
    Path("k.cu").write_text('__global__ void fine() {}\n__global__ void odd() { asm("frobnicate;"); }\n')
    found = assay.bisect("k.cu", candidate=f"{Toolchain.discover().nvcc} -cubin {{}}", out="out")
    assert (found.boundary.definition, found.stage, found.reproducer.definitions) == ("odd", "ptxas", (2,))
    assert {"cicc", "ptxas"} <= {Path(name).name for name in found.tools["candidate"].sha256}


def test_a_crash_is_told_from_an_error_that_comes_from_the_cut():
    Path("a.c").write_text(
        "int a;\nstatic int later(void);\nint user(void) { return later(); }\nint b;\n"
        "static int later(void) { return 1; }\nint c;\nvoid planted(void) {\n#if BAD\n"
        "#pragma clang __debug crash\n#endif\n}\nint d;\n"
    )
    build = "clang-22 -Werror -fno-crash-diagnostics -c {}"
    found = assay.bisect("a.c", accepted=build, candidate=f"{build} -DBAD", out="out")
    assert (found.failure, found.boundary.definition, found.reproducer.definitions) == (
        "crash",
        "planted",
        (7,),
    )
    assert ("candidate", 4, "invalid_prefix") in [
        (each.side, each.count, each.outcome) for each in found.attempts
    ]
    assert is_interesting("out")


def test_a_header_is_told_from_the_toolchain_and_can_be_pinned():
    for side, width in (("old lib", 8), ("new", 2)):
        Path(side, "lib").mkdir(parents=True)
        Path(side, "lib/same.h").write_text("int same();\n")
        Path(side, "lib/w.h").write_text(
            f'#include "same.h"\nconstexpr int width = {width};\nint kept(); // {side}\n'
        )
    Path("src").mkdir()
    Path("src/beside.h").write_text("#include <lib/w.h>\n")
    Path("src/a.cpp").write_text('#include "beside.h"\nint f();\nstatic_assert(width > 4, "narrow");\n')
    commands = {"accepted": "g++ -I'old lib' -c {} -o /dev/null", "candidate": "g++ -isystem new -c {}"}
    found = assay.bisect("src/a.cpp", **commands, out="out")
    assert [(each.id, each.changed) for each in found.dependencies] == [("lib/w.h", ("width",))]
    assert (found.reproducer.definitions, is_interesting("out")) == ((1, 3), True)
    pinned = assay.bisect("src/a.cpp", **commands, out="pinned", pin=["w.h"])
    assert (pinned.status, pinned.reproduced, pinned.dependencies[0].pinned) == (
        "not_reproduced",
        False,
        True,
    )
    Path("new/lib/same.h").write_text("")
    with pytest.raises(assay.UsageError, match="differs in the dependencies"):
        assay.bisect("src/a.cpp", **commands, out="out")


def test_python_with_a_named_dependency():
    for side, body in (("old", "return x"), ("new", "raise ValueError(f'no {x}')")):
        Path(side).mkdir()
        Path(side, "lib.py").write_text(f"def jit(x):\n    {body}\ndef other(): pass\n")
    Path("k.py").write_text("import lib\nimport os\ndef size(): return 3\nx = 1\nlib.jit(size())\ny = 2\n")
    options = {
        side: f"PYTHONPATH={name} {sys.executable} {{}}"
        for side, name in (("accepted", "old"), ("candidate", "new"))
    }
    options["dependencies"] = [("old", "new")]
    found = assay.bisect("k.py", **options, out="out")
    assert (found.reproducer.definitions, found.dependencies[0].changed) == ((1, 3, 5), ("jit",))
    assert assay.bisect("k.py", **options, out="pinned", pin=["lib.py"]).status == "not_reproduced"


def run_offered(verdict):
    judge = shlex.join([*COMMAND, "judge"])
    _, *arguments = (word.replace("assay judge", judge) for word in shlex.split(verdict.bisect))
    return run_command(*arguments).stdout


def test_a_failed_build_offers_a_command_that_works(cpu):
    Path("def.py").write_text(CURRENT)
    Path("mine.c").write_text(
        "int fine(void) { return 1; }\nint typo(void) { return y; }\nvoid solution() {}\n"
    )
    assert "From typo, definition 2 of 3" in run_offered(cpu.judge_files("def.py", "mine.c"))


def test_a_python_syntax_error_offers_a_command_that_works_and_a_wrong_answer_none(cpu):
    # Each attempt starts a judge, so the source is as short as it can be.
    assert "From broken, definition 1" in run_offered(cpu.judge(RELU, "def broken(:\n  pass\n"))
    assert cpu.judge(RELU, candidate("-x")).bisect == ""


def test_the_offered_command_drops_flags_that_name_a_program(cpu, monkeypatch):
    monkeypatch.setattr(build_service, "BUILD_TIMEOUT_S", 0.05)
    hostile = "load_inline('late', 'int f() { return 7; }', extra_cflags=['-O2', '-wrapper', 'touch,pwned'])"
    late = cpu.judge(
        RELU, candidate("x", top=f"from torch.utils.cpp_extension import load_inline\n{hostile}")
    )
    assert (late.status, " -O2 " in late.bisect, "pwned" in late.bisect) == ("timeout", True, False)
