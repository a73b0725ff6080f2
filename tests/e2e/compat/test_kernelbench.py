import inspect
import json

import pytest
import torch
from support.judging import ITSELF, RELU, candidate

import assay
from assay.compat.kernelbench import KernelExecResult, eval_kernel_against_ref

STATS = {"mean", "std", "min", "max", "num_trials", "hardware", "device"}


def test_arguments_and_fields_have_kernelbenchs_names_order_and_defaults():
    parameters = inspect.signature(eval_kernel_against_ref).parameters.values()
    assert [(each.name, each.default) for each in parameters if each.kind is not each.KEYWORD_ONLY] == [
        ("original_model_src", inspect.Parameter.empty),
        ("custom_model_src", inspect.Parameter.empty),
        ("seed_num", 42),
        ("num_correct_trials", 1),
        ("num_perf_trials", 10),
        ("measure_performance", False),
        ("timing_method", "cuda_event"),
        ("verbose", False),
        ("build_dir", None),
        ("device", None),
        ("backend", "cuda"),
        ("precision", torch.float32),
        ("check_for_excessive_speedup", True),
        ("excessive_speedup_threshold", 10),
    ]
    assert KernelExecResult().model_dump() == {
        "compiled": False,
        "correctness": False,
        "metadata": {},
        "runtime": -1.0,
        "runtime_stats": {},
        "ref_runtime": -1.0,
        "ref_runtime_stats": {},
    }


def test_a_timed_result_has_both_sides_times(bench):
    result = eval_kernel_against_ref(
        RELU,
        ITSELF,
        measure_performance=True,
        device=torch.device(bench.target),
        excessive_speedup_threshold=0,
    )
    assert (result.compiled, result.correctness, result.metadata["excessive_speedup"]) == (True, True, True)
    assert result.runtime_stats.keys() == result.ref_runtime_stats.keys() == STATS
    extras = result.metadata["assay"]
    speedup = extras["speedup_end_to_end" if bench.target == "cuda" else "speedup"]["value"]
    assert result.ref_runtime / result.runtime == pytest.approx(speedup, rel=0.02)


def test_the_rules_decide_on_a_kernel_that_is_right_on_default_inputs_only():
    strict = eval_kernel_against_ref(RELU, candidate("x.clone()"), device="cpu")
    source = eval_kernel_against_ref(RELU, candidate("x.clone()"), device="cpu", rules="source")
    assert (strict.compiled, strict.correctness) == (True, False)
    assert "expected 0" in strict.metadata["correctness_issue"]
    assert (source.correctness, source.runtime, source.ref_runtime, source.runtime_stats) == (
        True,
        -1,
        -1,
        {},
    )


def test_precision_reaches_the_inputs_and_a_crash_spares_the_caller():
    crash = candidate("import os\nassert x.dtype == torch.bfloat16, 'not cast'\nos._exit(7)")
    result = eval_kernel_against_ref(RELU, crash, precision=torch.bfloat16)
    assert (result.compiled, result.correctness) == (True, False)
    assert "7" in result.metadata["runtime_error"]
    assert "not cast" not in result.metadata["runtime_error"]


def test_compiled_means_that_the_file_was_imported():
    failed_import = eval_kernel_against_ref(RELU, candidate("x", top="import absent_module"), device="cpu")
    assert not failed_import.compiled
    assert "absent_module" in failed_import.metadata["compilation_error"]
    triton_error = "type('CompilationError', (Exception,), {'__module__': 'triton.compiler.errors'})"
    in_a_call = eval_kernel_against_ref(RELU, candidate(f"x = x.relu()\nraise {triton_error}"), device="cpu")
    assert (in_a_call.compiled, in_a_call.metadata["runtime_error_name"]) == (True, "compile_error")


def test_an_error_that_mentions_a_block_is_a_result_that_json_can_hold(capsys):
    result = eval_kernel_against_ref(RELU, "if block:\n", device="cpu", verbose=True)
    assert not result.compiled
    assert "indented block" in json.loads(json.dumps(result.metadata))["compilation_error"]
    assert "does not compile" in capsys.readouterr().out


@pytest.mark.parametrize("option", [{"backend": "hip"}, {"precision": torch.float64}, {"device": "mps"}])
def test_what_cannot_be_judged_here_is_named(option):
    with pytest.raises(assay.UsageError, match=f"{next(iter(option))} must be"):
        eval_kernel_against_ref(RELU, ITSELF, **option)
