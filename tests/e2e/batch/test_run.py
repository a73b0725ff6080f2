import json
import resource
import signal
import subprocess
import time

import pytest
from support.gates import Gate
from support.judging import ITSELF, RELU, candidate, descendants, problem, run_command, write_jobs
from support.servers import COMMAND, wait_until

import assay
from assay.batch.job_reader import JobReader
from assay.batch.results import read_results
from assay.judging.coordinator import executor

QUICK = {"target": "cpu", "time_budget": 0}
WRONG = candidate("-x")


def arguments(jobs, out, *flags):
    return ["run", jobs, "--out", out, "--target", "cpu", "--time-budget", "0", *flags]


def lines(out):
    path = out / "results.jsonl"
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []


def test_only_what_has_changed_is_judged_again(tmp_path):
    jobs, out = write_jobs(tmp_path, [(RELU, ITSELF), (RELU, WRONG)]), tmp_path / "out"

    def again(**options):
        summary = assay.run(jobs, out=out, **QUICK, **options)
        return summary.kept, summary.judged, [result.status for result in read_results(out)]

    assert again() == (0, 2, ["accepted", "wrong_answer"])
    first = lines(out)
    assert [json.loads(line)["candidate"] for line in first] == ["candidate0.py", "candidate1.py"]
    assert again() == (2, 0, ["accepted", "wrong_answer"])
    assert again(timeout=30)[:2] == (0, 2)
    assert again()[:2] == (2, 0)
    assert lines(out) == first
    (tmp_path / "candidate1.py").write_text(candidate("x.relu()"))
    assert again() == (1, 1, ["accepted", "accepted"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_an_interrupted_run_goes_on_and_a_second_one_is_kept_out(tmp_path, number):
    gate = Gate(tmp_path)
    pairs = [(RELU, WRONG)] * 2 + [(problem("x.relu()", top=gate.code), WRONG)] * 2
    jobs, out = write_jobs(tmp_path, pairs), tmp_path / "out"
    with subprocess.Popen(
        [*COMMAND, *arguments(jobs, out, "--workers", "1")], stderr=subprocess.PIPE
    ) as first:
        try:
            gate.await_referee()
            wait_until(lambda: len(lines(out)) == 2)
            with pytest.raises(assay.UsageError, match="Another run"):
                assay.run(jobs, out=out, **QUICK)
            processes = descendants(first.pid)
            first.send_signal(number)
            assert b"Traceback" not in first.communicate(timeout=60)[1]
        finally:
            first.kill()
    wait_until(lambda: not processes & descendants(1), 20)
    gate.open()
    finished = lines(out)
    with (out / "results.jsonl").open("ab") as file:
        file.write(finished[0][:100])
    summary = assay.run(jobs, out=out, **QUICK)
    assert (summary.kept, summary.judged) == (2, 2)
    assert set(finished) < set(lines(out))
    assert [warning.id for warning in summary.warnings] == ["damaged-line"]


def test_a_disk_that_fills_up_stops_the_run_and_the_same_command_goes_on(tmp_path):
    jobs, out = write_jobs(tmp_path, [(RELU, WRONG)] * 6), tmp_path / "out"
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_up(summary):
        if summary.judged >= 2:
            resource.setrlimit(
                resource.RLIMIT_FSIZE, ((out / "results.jsonl").stat().st_size + 99, limits[1])
            )

    try:
        with pytest.raises(assay.AssayError, match=r"Cannot write .*results\.jsonl"):
            assay.run(jobs, out=out, workers=1, progress=fill_up, **QUICK)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    summary = assay.run(jobs, out=out, **QUICK)
    assert summary.kept >= 2
    assert (summary.statuses, summary.warnings) == ({"wrong_answer": 6}, ())


def test_a_failure_of_the_machine_is_not_kept(tmp_path, monkeypatch):
    jobs, out = write_jobs(tmp_path, [(RELU, ITSELF)]), tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(executor, "launch_referee", lambda *_: (tmp_path / "absent").read_text())
        summary = assay.run(jobs, out=out, **QUICK)
    assert (summary.statuses, summary.machine_failures) == ({"unjudgeable": 1}, 1)
    assert assay.run(jobs, out=out, **QUICK).statuses == {"accepted": 1}


def test_a_missing_gpu_stops_the_run(tmp_path, no_gpu):
    with pytest.raises(assay.AssayError, match="no NVIDIA GPU"):
        assay.run(write_jobs(tmp_path, [(RELU, ITSELF)]), out=tmp_path / "out", target="cuda")


def test_bad_jobs_are_reported_by_line_and_the_others_run(tmp_path):
    jobs = write_jobs(tmp_path, [(RELU, WRONG)])
    jobs.write_text(
        'nonsense\n{"problem": "problem0.py", "candidate": "absent\\u001b[31m.py"}\n' + jobs.read_text()
    )
    finished = run_command(*arguments(jobs, tmp_path / "out", "--json"))
    assert finished.returncode == 2
    assert json.loads(finished.stdout)["statuses"] == {"wrong_answer": 1}
    assert "jobs.jsonl:1: Not JSON" in finished.stderr
    assert "jobs.jsonl:2: " in finished.stderr
    assert "\x1b" not in finished.stderr


def test_a_long_run_judges_new_jobs_before_it_has_read_all_files(tmp_path, monkeypatch):
    jobs, out = write_jobs(tmp_path, [(RELU, ITSELF), (RELU, WRONG)]), tmp_path / "out"
    old, new = jobs.read_text().splitlines(keepends=True)
    jobs.write_text(old)
    assay.run(jobs, out=out, **QUICK)
    jobs.write_text(old + new + "".join(new.replace("candidate1", f"absent{n}") for n in range(5000)))
    read, summaries = JobReader.read, []
    monkeypatch.setattr(JobReader, "read", lambda *given: time.sleep(0.05) or read(*given))

    def stop_at_a_verdict(summary):
        summaries.append(summary)
        if summary.judged:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        assay.run(jobs, out=out, progress=stop_at_a_verdict, **QUICK)
    assert 0 < len(summaries[-1].bad_jobs) < 5000
    assert [result.status for result in read_results(out)] == ["accepted", "wrong_answer"]


def test_a_kernelbench_folder_gets_kernelbenchs_own_result_files(tmp_path):
    level, generated = tmp_path / "KernelBench/level1", tmp_path / "generated"
    level.mkdir(parents=True)
    generated.mkdir()
    for name, text in {"19_ReLU": RELU, "2_Double": problem("x * 2"), "3_Unsolved": RELU}.items():
        (level / f"{name}.py").write_text(text)
    for (number, sample), text in {
        (19, 0): WRONG,
        (19, 1): ITSELF,
        (2, 0): "def broken(",
        (2, 1): WRONG,
    }.items():
        (generated / f"level_1_problem_{number}_sample_{sample}_kernel.py").write_text(text)
    finished = run_command(*arguments(generated, generated, "--problems", level.parent))
    assert finished.returncode == 0, finished.stderr
    evaluated = json.loads((generated / "eval_results.json").read_text())
    assert {
        number: [
            (each["sample_id"], each["compiled"], each["correctness"], each["runtime"] > 0)
            for each in samples
        ]
        for number, samples in evaluated.items()
    } == {
        "2": [(0, False, False, False), (1, True, False, False)],
        "19": [(0, True, False, False), (1, True, True, True)],
    }
    averages = json.loads((generated / "pass_at_k_results.json").read_text())["averages"]
    assert averages == {"avg_pass@1": 0.25, "avg_pass@2": 0.5}
    [scores] = assay.report(generated).runs
    assert (scores.problems, scores.missing, scores.pass_at_k[2]) == (3, 1, pytest.approx(1 / 3))


def test_kernelbenchs_own_results_are_not_overwritten(tmp_path):
    (tmp_path / "eval_results.json").write_text("{}")
    with pytest.raises(assay.UsageError, match="is not Assay's"):
        assay.run(write_jobs(tmp_path, [(RELU, ITSELF)]), out=tmp_path, **QUICK)
    assert (tmp_path / "eval_results.json").read_text() == "{}"
