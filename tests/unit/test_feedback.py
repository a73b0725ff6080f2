import pytest
from support.judging import IMPORTS

import assay
from assay.cli.display.verdict import show_verdict
from assay.judging.runtime.exceptions import explain
from assay.judging.tracebacks import without_judge_frames
from assay.verdict import Kernel, Launches, OwnKernels, Roof, Speedup, Times, Timing, WorkloadResult

FILL = "void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<float> >"
DUMP = """\
step 1
Fatal Python error: Segmentation fault

Thread 0x01 (most recent call first):
  File "/srv/assay/src/assay/sandbox/channel.py", line 9 in receive

Current thread 0x02 (most recent call first):
  File "/srv/assay/.venv/lib/python3.12/site-packages/torch/_ops.py", line 8 in __call__
  File "/scratch/kernel.py", line 196 in forward
  File "/srv/assay/.venv/lib/python3.12/site-packages/torch/nn/modules/module.py", line 1790 in _call_impl
  File "/srv/assay/src/assay/judging/runtime/model.py", line 32 in call
  File "/srv/assay/src/assay/sandbox/server.py", line 103 in main
  File "<string>", line 1 in <module>

Extension modules: numpy._core._multiarray_umath, torch._C (total: 2)
"""


def verdict(status="accepted", interval=(0.49, 0.5, 0.51), **fields):
    low, value, high = interval
    speedup = Speedup(low=low, value=value, high=high, clock="device") if status == "accepted" else None
    usual = {
        "target": "cuda",
        "rules": "strict",
        "seed": "",
        "hashes": {},
        "machine": {"multiprocessors": 132},
    }
    return assay.Verdict(status=status, speedup=speedup, **usual | fields)


def roof(share=0.25, **fields):
    work = {"limit": "memory", "bytes": 4e9, "flops": 8e11, "arithmetic": "bf16"}
    return Roof(share=share, peak_bytes_per_s=4e12, peak_flops_per_s=4e14, **work | fields)


def kernels(time_ns=900, **launch):
    usual = {"count": 1, "blocks": 4096, "threads": 256, "registers": 255, "spill_bytes": 0}
    own = Kernel(id="scan(float*, int)", own=True, time_ns=time_ns, launches=Launches(**usual | launch))
    fills = Kernel(id=FILL, own=False, time_ns=100, launches=Launches(**usual | {"count": 3, "blocks": 1}))
    return OwnKernels(needed=True, share=0.9, kernels=(own, fills))


def shown(capsys, found):
    show_verdict(found, "kernel.py")
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("interval", "words"),
    [
        ((0.6, 13.6, 300), "too noisy to tell"),
        ((0.8, 0.9, 1.01), "too noisy to tell"),
        ((0.97, 1.01, 1.05), "about as fast as the baseline: 1.01x"),
        ((2, 13.6, 90), "faster than the baseline: 13.6x"),
    ],
)
def test_a_speed_up_is_named_only_if_its_interval_decides(capsys, interval, words):
    found = verdict(interval=interval, roof=roof())
    text, terminal = assay.feedback(found), shown(capsys, found)
    is_noisy = "noisy" in words
    assert words in text
    assert ("Too noisy to tell" in terminal) == is_noisy
    assert {f"{interval[1]}x" in text, f"{interval[1]}x" in terminal, "It reaches" in text} == {not is_noisy}


@pytest.mark.parametrize(
    ("found", "ending"),
    [
        (roof(), "bound by memory: its 4.0 GB would take 1.00 ms at the peak."),
        (
            roof(limit="arithmetic"),
            "bound by arithmetic: its 8e+11 operations would take 2.00 ms at the peak.",
        ),
        (roof(0.9), "bound by memory, so little is left to gain."),
        (roof(bytes=1e5), "launches bound it, and not memory."),
        (roof(uncounted=("aten.sort",)), "not counting operations in aten.sort."),
        (roof(1.5), "150% of the device's memory bandwidth."),
    ],
)
def test_the_bound_is_named_where_it_is_known(found, ending):
    assert assay.feedback(verdict(interval=(1.9, 2, 2.1), roof=found)).endswith(ending)


def test_the_time_is_divided_among_kernels_with_short_names():
    assert assay.feedback(verdict(own_kernels=kernels())).splitlines()[1:] == [
        "A call makes 4 launches, and spends 90% in scan (own), "
        "10% in vectorized_elementwise_kernel<FillFunctor> (library, 3 launches)."
    ]


def test_spills_and_small_grids_are_named_for_own_kernels_that_matter(capsys):
    slow = verdict(own_kernels=kernels(spill_bytes=512, blocks=8))
    for text in (assay.feedback(slow), shown(capsys, slow)):
        assert "scan spills: beside 255 registers, each thread keeps 512 bytes" in text
        assert "scan has 8 blocks of 256 threads, so most of the 132 multiprocessors are idle" in text
    for harmless in (
        kernels(spill_bytes=40),
        kernels(spill_bytes=None),
        kernels(1, spill_bytes=512, blocks=8),
    ):
        text = assay.feedback(verdict(own_kernels=harmless))
        assert "spills" not in text
        assert "idle" not in text


def test_of_many_workloads_the_worst_are_listed_and_no_line_is_cut():
    def workload(ratio):
        times = {"candidate": Times(scored_ns=1e4), "baseline": Times(scored_ns=1e4 * ratio)}
        speedup = Speedup(value=ratio, low=ratio, high=ratio, clock="device")
        timing = Timing(**times, stop="converged")
        return WorkloadResult(id=f"w{ratio}", inputs=[f"float32[{ratio}]"], speedup=speedup, timing=timing)

    found = verdict(workloads=[workload(ratio) for ratio in (5, 2, 9, 1, 3)])
    lines = assay.feedback(found).splitlines()
    assert [line.split(":")[0] for line in lines[2:]] == [f"w{n} (float32[{n}])" for n in (1, 2, 3)]
    assert assay.feedback(found, limit=200).splitlines() == lines[:3]


@pytest.mark.parametrize("status", ["memory_fault", "timeout"])
def test_a_dumped_stack_keeps_the_candidates_frames_and_the_innermost(capsys, status):
    found = verdict(status, log=DUMP)
    assert assay.feedback(found).splitlines()[1:] == [
        "step 1",
        "Fatal Python error: Segmentation fault",
        "",
        "",
        "Current thread 0x02 (most recent call first):",
        '  File "torch/_ops.py", line 8 in __call__',
        '  File "kernel.py", line 196 in forward',
    ]
    assert shown(capsys, found).endswith('File "kernel.py", line 196 in forward')


def test_a_device_side_assertion_shows_beside_a_long_traceback():
    detail = "frame\n" * 900 + "CUDA error: assert\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1\n"
    text = assay.feedback(verdict("runtime_error", detail=detail, log="Assertion `i < n` failed."))
    assert text.endswith("CUDA error: assert\nAssertion `i < n` failed.")


def test_no_exception_of_a_chain_shows_the_judges_frames(tmp_path):
    file = tmp_path / "kernel.py"
    file.write_text(
        f"{IMPORTS}import assay\ntry:\n    assay.Judge(workers=0)\nexcept Exception:\n"
        "    nn.Sequential(nn.Linear(2, 2))(torch.ones(3))\n"
    )
    with pytest.raises(RuntimeError) as raised:
        exec(compile(file.read_text(), file, "exec"), {})
    reason, detail = explain(raised.value, tmp_path)
    files = [line.split('"')[1].rpartition("/")[2] for line in detail.splitlines() if "File" in line]
    assert reason.startswith("kernel.py:8: RuntimeError")
    assert files == ["kernel.py", "test_feedback.py", "kernel.py", "linear.py"]


@pytest.mark.parametrize(
    "text", ["", "\n" * 60_000, '  File "a.py", line 3\n    x = (\nSyntaxError', "a\n  b"], ids=len
)
def test_other_text_is_left_as_it_is(text):
    assert without_judge_frames(text) == text
