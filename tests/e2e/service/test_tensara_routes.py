import json
import statistics

import pytest
from support.judging import RELU
from support.servers import Server, refusal, wait_until
from support.tensara_files import CUDA, CURRENT, PYTORCH, C

from assay.service.tensara_routes import is_served
from assay.targets.gpus import visible_gpus

COPIES = "def solution(x, slope, y, shape):\n    y.copy_(x)"


def body(code, language="python", problem=CURRENT):
    return {
        "solution_code": code,
        "problem": "leaky-thing",
        "problem_def": problem,
        "language": language,
        "a": 1,
    }


def events(api, route, *arguments):
    answer = api.post(route, json=body(*arguments))
    assert answer.headers["content-type"].startswith("text/event-stream"), answer.text
    *frames, rest = answer.text.split("\n\n")
    assert not rest and all(frame.startswith("data: ") and "\n" not in frame for frame in frames)
    return [json.loads(frame.removeprefix("data: ")) for frame in frames]


def statuses(stream):
    return " ".join(event["status"] for event in stream)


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


def test_what_cannot_be_served_is_refused_before_the_stream(server, ada):
    assert "no Z9" in refusal(ada.post("/checker-Z9", json=body(PYTORCH)), 404)
    assert "not a Tensara" in refusal(ada.post("/checker-T4", json=body(PYTORCH, problem=RELU)), 400)
    refusal(server.api("cy").post("/checker-T4", json=body(PYTORCH)), 403)


def test_hanging_up_cancels(ada):
    def state():
        return ada.get("/v1/submissions?limit=1").json()["submissions"][0]["state"]

    with ada.stream("POST", "/checker-T4", json=body("while True: pass")) as answer:
        lines = answer.iter_lines()
        assert "COMPILING" in next(lines)
        wait_until(lambda: state() == "running")
    wait_until(lambda: state() == "cancelled", 10)


def test_a_gpu_server_answers_only_for_its_own_gpu():
    served = [
        name
        for name in ("a100-80GB", "A10G", "H100", "cpu")
        if is_served(name, ["NVIDIA A100-SXM4-80GB"], "cuda")
    ]
    assert served == ["a100-80GB"]
    assert not is_served("L4", ["NVIDIA L40S"], "cuda")
    assert not is_served("H100", ["NVIDIA H100 PCIe", "NVIDIA H200"], "cuda")


@pytest.mark.gpu
def test_a_cuda_solution_on_a_gpu(tmp_path):
    name = visible_gpus()[0].name.split()[1]
    with Server(tmp_path, target="cuda") as server:
        checked, timed, sample = (
            events(server.api(), f"/{route}-{name}", CUDA, "cuda")
            for route in ("checker", "benchmark", "sample")
        )
    assert statuses(checked) == "COMPILING PTX SASS CHECKING TEST_RESULT TEST_RESULT CHECKED"
    assert ".entry" in checked[1]["content"] and "EXIT" in checked[2]["content"]
    assert statuses(timed) == "PTX SASS BENCHMARKING BENCHMARK_RESULT BENCHMARK_RESULT BENCHMARKED"
    assert (sample[-1]["status"], sample[-1]["output"]) == ("PASSED", [-1, 0, 2])
