import statistics

import pytest
from support.tensara_files import CUDA, CURRENT, PYTORCH, C
from support.tensara_routes import events, statuses

COPIES = "def solution(x, slope, y, shape):\n    y.copy_(x)"


def test_the_checker_passes_each_case(server):
    stream = events(server.api(), f"/with-key/{server.keys['ada']}/checker-t4", C, "c")
    assert statuses(stream) == "COMPILING CHECKING TEST_RESULT TEST_RESULT CHECKED"
    first = {"test_id": 1, "name": "n = 1000", "status": "PASSED"}
    assert stream[2] == {"status": "TEST_RESULT", "result": first, "total_tests": 2}
    assert stream[-1]["test_results"] == [event["result"] for event in stream[2:4]]


def test_the_checker_refuses_what_passes_only_on_the_problems_own_inputs(ada):
    last = events(ada, "/checker-T4", COPIES)[-1]
    assert (last["status"], last["passed_tests"], last["total_tests"]) == ("WRONG_ANSWER", 0, 2)
    assert last["test_results"] == [{"test_id": 1, "name": "n = 1000", "status": "FAILED"}]
    assert "expected" in last["debug_info"]["message"]


@pytest.mark.parametrize(
    ("route", "opening"),
    [("benchmark", "BENCHMARKING"), ("benchmark_cli", "COMPILING SANITY_CHECK_PASSED BENCHMARKING")],
)
def test_a_benchmark_gives_times_rates_and_their_geometric_means(ada, route, opening):
    stream = events(ada, f"/{route}-H100", PYTORCH)
    assert statuses(stream) == f"{opening} BENCHMARK_RESULT BENCHMARK_RESULT BENCHMARKED"
    results = stream[-1]["test_results"]
    assert results[1]["gflops"] == pytest.approx(2 * 9000 / results[1]["runtime_ms"] / 1e6)
    assert results[1]["runs"][0].keys() == {"run_index", "runtime_ms", "gpu_samples"}
    for name in ("runtime_ms", "gflops"):
        mean = statistics.geometric_mean(result[name] for result in results)
        assert stream[-1][f"avg_{name}"] == pytest.approx(mean)


def test_a_sample_shows_its_values(ada):
    right, wrong = (events(ada, "/sample-T4", code)[-1] for code in (f"print('hi')\n{PYTORCH}", COPIES))
    assert (right["status"], right["input"], right["stdout"]) == ("PASSED", [[-4, 0, 2], 0.25], "hi\n")
    assert (wrong["status"], wrong["output"], wrong["expected_output"]) == ("FAILED", [-4, 0, 2], [-1, 0, 2])


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["def solution(:"], "COMPILE_ERROR", "SyntaxError"),
        (["def solution(*_): 1 / 0", "triton"], "RUNTIME_ERROR", "ZeroDivisionError"),
        (["fn solution(): pass", "mojo"], "ERROR", "not supported"),
        ([PYTORCH, "python", f"{CURRENT}\nraise KeyError('broken')"], "ERROR", "broken"),
    ],
)
def test_a_failure_has_its_event(ada, arguments, status, cause):
    last = events(ada, "/checker-T4", *arguments)[-1]
    assert (last["status"], last.keys()) == (status, {"status", "message", "details"})
    assert cause in last["message"]


@pytest.mark.nvcc
def test_cuda_that_does_not_compile_shows_no_machine_code(ada):
    stream = events(ada, "/checker-H100", CUDA.replace("slope * x", "slop * x"), "cuda")
    assert statuses(stream) == "COMPILING COMPILE_ERROR"
    assert "slop" in stream[-1]["details"]
