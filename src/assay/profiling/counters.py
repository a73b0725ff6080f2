"""Hardware counters from Nsight Compute, which is told to leave the clocks alone."""

import csv
import math
from contextlib import suppress
from pathlib import Path

from assay.errors import MachineError
from assay.judging.coordinator.under_tool import StandaloneRun, cuda_tool
from assay.profiling.record import Counters
from assay.sandbox.processes import python_command
from assay.text import one_line, shortened

METRICS = {
    "gpu__time_duration.sum": "time, ns",
    "sm__throughput.avg.pct_of_peak_sustained_elapsed": "compute, % of peak",
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": "DRAM, % of peak",
    "dram__bytes.sum": "DRAM, bytes",
    "sm__warps_active.avg.pct_of_peak_sustained_active": "achieved occupancy, %",
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed": "tensor cores, % of time",
    "l1tex__t_sector_hit_rate.pct": "L1 hits, %",
    "lts__t_sector_hit_rate.pct": "L2 hits, %",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum": "shared bank conflicts",
    "smsp__thread_inst_executed_per_inst_executed.ratio": "active threads in a warp",
}
MOST_LAUNCHES = 64
_LOG = "ncu.csv"
_USUAL_FOLDER = Path("/opt/nvidia/nsight-compute")


def read_counters(standalone: StandaloneRun, *, warm_calls: int, calls: int) -> tuple[Counters, ...]:
    """Raises MachineError, with the reason, where they cannot be had."""
    standalone.context.progress("Reading counters")
    if standalone.gpu is None:
        raise MachineError("Nsight Compute needs the cuda target.")
    if (program := cuda_tool("ncu")) is None:
        raise MachineError("Nsight Compute (ncu) was not found. Put it on the path.")
    window = python_command(
        f"from assay.profiling.sandbox_main import open_window; open_window({warm_calls}, {calls})"
    )
    command = [
        *(program, "--clock-control", "none", "--profile-from-start", "off"),
        *("--launch-count", str(MOST_LAUNCHES), "--metrics", ",".join(METRICS)),
        *("--csv", "--print-units", "base", "--log-file", _LOG, *window),
    ]
    readable = [Path(program).resolve().parent, _USUAL_FOLDER]
    result = standalone.run([command], outputs=[_LOG], readable=readable)
    log = result.outputs.get(_LOG, b"")[: 8 << 20].decode(errors="replace")
    if counters := parse_counters(log):
        return counters
    said = [line for line in f"{log}\n{result.log}".splitlines() if line.strip() and "==PROF==" not in line]
    cause = [line for line in said if "==ERROR==" in line] or said[-3:]
    raise MachineError(f"Nsight Compute gave no counters: {shortened(one_line(' '.join(cause)), 500)}")


def parse_counters(log: str) -> tuple[Counters, ...]:
    launches: dict[tuple[str, str], dict[str, float]] = {}
    with suppress(csv.Error):
        for row in csv.DictReader(line for line in log.splitlines() if line.startswith('"')):
            with suppress(KeyError, ValueError, AttributeError):  # such as "n/a"
                if math.isfinite(value := float(row["Metric Value"].replace(",", ""))):
                    launches.setdefault((row["ID"], row["Kernel Name"]), {})[row["Metric Name"]] = value
    return tuple(Counters(id=key[0], kernel=key[1], values=values) for key, values in launches.items())
