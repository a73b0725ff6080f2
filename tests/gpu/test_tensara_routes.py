import pytest
from support.servers import Server
from support.tensara_files import CUDA
from support.tensara_routes import events, statuses

from assay.targets.gpus import visible_gpus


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
