"""The referee's process: it owns the secret, the inputs, the answers and the clocks."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

import torch

from assay.errors import MachineError, ProblemError
from assay.judging import blame, orders, source_rules, strict, wire
from assay.judging.court import Court
from assay.judging.faults import FatalProbe, WorkerFault, WorkerVanished
from assay.judging.orders import Outcome
from assay.sandbox.channel import Channel, PeerGone
from assay.timing.stopwatch import GpuStaysBusy
from assay.verdict import Status

_TEARDOWN_S = 10.0  # generous: a slow teardown would pass for another user of the GPU


def serve(coordinator_descriptor: int, *worker_descriptors: int) -> None:
    coordinator = Channel(coordinator_descriptor)
    with suppress(PeerGone):
        job = wire.receive(coordinator, orders.REFEREE_JOB)
        os.environ.update(job.environment)
        torch.set_grad_enabled(False)
        court = Court(job, coordinator, [Channel(descriptor) for descriptor in worker_descriptors])
        outcome = _conduct(court)
        findings = court.findings
        known = {
            "passes_source_rules": None
            if outcome.status is Status.UNJUDGEABLE
            else findings.passes_source_rules,
            "workloads": tuple(record.result() for record in findings.workloads),
            "own_kernels": findings.own_kernels,
            "warnings": tuple(findings.warnings.values()),
            "machine": findings.machine,
            "seconds": findings.seconds,
        }
        wire.send(coordinator, outcome.model_copy(update=known))


def _conduct(court: Court) -> Outcome:
    try:
        with court.stage("start", "Reading the problem"):
            court.open()
        (strict.judge if court.options.rules == "strict" else source_rules.judge)(court)
    except WorkerFault as fault:
        return _candidate_failed(fault) if fault.role == "candidate" else _trusted_worker_failed(fault)
    except FatalProbe as fatal:
        return Outcome(
            status=Status.UNJUDGEABLE, reason="The reference crashes on a probe.", fatal_probe=fatal.probe
        )
    except GpuStaysBusy:
        return _find_who_keeps_the_gpu_busy(court)
    except ProblemError as error:
        return Outcome(status=Status.UNJUDGEABLE, reason=str(error))
    except MachineError as error:
        return Outcome(status=Status.UNJUDGEABLE, reason=str(error), suspect="disturbance")
    except (Exception, SystemExit) as error:  # noqa: BLE001 - the problem's code may raise anything
        return _referee_failed(court, error)
    return Outcome(status=Status.ACCEPTED)


def _candidate_failed(fault: WorkerFault) -> Outcome:
    return Outcome(
        status=fault.status,
        reason=str(fault),
        detail=fault.detail,
        evidence=fault.evidence,
        vanished="candidate" if isinstance(fault, WorkerVanished) else None,
        wanted_gpu=fault.wanted_gpu,
    )


def _trusted_worker_failed(fault: WorkerFault) -> Outcome:
    who = "The reference" if fault.role == "reference" else "The compiled baseline"
    starved = fault.status is Status.OUT_OF_MEMORY
    return Outcome(
        status=Status.UNJUDGEABLE,
        reason=f"{who} fails. {fault}",
        detail=fault.detail,
        vanished=fault.role if isinstance(fault, WorkerVanished) else None,
        suspect="out_of_memory" if starved else "disturbance",
    )


def _referee_failed(court: Court, error: BaseException) -> Outcome:
    scratch = Path(tempfile.gettempdir())
    reason, detail = blame.explain(error, scratch)
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return Outcome(
            status=Status.UNJUDGEABLE,
            reason=f"The problem does not fit in memory. {reason}",
            suspect="out_of_memory",
        )
    suspect = court.findings.candidate_has_run
    return Outcome(
        status=Status.UNJUDGEABLE,
        reason=f"The problem fails. {reason}",
        detail=detail,
        suspect="disturbance" if suspect else None,
    )


def _find_who_keeps_the_gpu_busy(court: Court) -> Outcome:
    from assay.timing.device_stopwatch import DeviceStopwatch

    court.candidate.kill()
    if DeviceStopwatch(court.target, court.reference).is_quiet_within(_TEARDOWN_S):
        return Outcome(
            status=Status.RULE_VIOLATION, reason="It leaves a kernel running on the GPU between calls."
        )
    return Outcome(
        status=Status.UNJUDGEABLE, reason="Another process keeps the GPU busy.", gpu_is_shared=True
    )
