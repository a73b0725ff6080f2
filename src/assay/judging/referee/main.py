"""The referee's process: it owns the secret, the inputs, the answers and the clocks."""

import faulthandler
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

import torch

from assay.errors import MachineError, ProblemError
from assay.judging.protocol import codec, orders
from assay.judging.protocol.orders import Outcome
from assay.judging.referee.context import Court
from assay.judging.referee.errors import Crowded, FatalProbe, NeedsRoom, WorkerFault, WorkerVanished
from assay.judging.referee.procedures import mutants, single_call, strict, upstream
from assay.judging.referee.session import Chambers
from assay.judging.runtime import exceptions
from assay.sandbox.channel import Channel, PeerGone
from assay.targets.lease import Lease
from assay.timing.timer import GpuStaysBusy
from assay.verdict import Status

_CROWDED = Outcome(status=Status.UNJUDGEABLE, reason="Other verdicts disturb it.", crowded=True)
_HANG_SHARE = 0.5
_SCARCE_MEMORY = 0.05
_TEARDOWN_S = 10.0  # generous: a slow teardown would pass for another user of the GPU


def serve(coordinator_descriptor: int, lease_descriptor: int) -> None:
    faulthandler.register(signal.SIGUSR1)
    coordinator = Channel(coordinator_descriptor)
    chambers = None
    with suppress(PeerGone):
        while True:
            frame = coordinator.receive(limit=codec.LARGE_MESSAGE_BYTES)
            job = codec.parse(frame, orders.REFEREE_JOB)
            chambers = chambers or Chambers(job, coordinator, Lease(lease_descriptor))
            chambers.admit(job, frame.descriptors)
            codec.send(coordinator, _hear(job, chambers))


def _hear(job: orders.RefereeJob, chambers: Chambers) -> Outcome:
    court = Court(job, chambers)
    outcome = _conduct(court)
    findings, had_company = court.findings, court.manners.is_crowded()
    known = {
        "passes_source_rules": None if outcome.status is Status.UNJUDGEABLE else findings.passes_source_rules,
        "workloads": tuple(record.result() for record in findings.workloads),
        "workload_count": len(court.workloads),
        "own_kernels": findings.own_kernels,
        "warnings": tuple(findings.warnings.values()),
        "machine": findings.machine,
        "seconds": findings.seconds,
        "had_company": had_company,
        "crowded": had_company and _may_be_due_to_company(outcome, court),
    }
    if job.stays and (outcome.status is not Status.UNJUDGEABLE or outcome.needs_slots or outcome.crowded):
        with court.stage("rest"), suppress(RuntimeError, MachineError):  # then other processes take over
            while court.tables:
                court.tables.pop().release()
            known |= {"rested": chambers.rest(), "marked": chambers.marked}
    return outcome.model_copy(update=known)


def _may_be_due_to_company(outcome: Outcome, court: Court) -> bool:
    if outcome.status in (Status.ACCEPTED, Status.COMPILE_ERROR, Status.UNJUDGEABLE):
        return outcome.crowded
    if outcome.status is Status.TIMEOUT:  # one turn that takes it all is a hang, not a busy machine
        return court.candidate.longest_turn_s < _HANG_SHARE * court.candidate.limit_s
    if court.target.device.type == "cpu":  # each worker has a limit of its own there
        return False
    # A library, or a kernel's own allocation, fails in many ways for lack of memory.
    free, total = court.target.memory_bytes()
    return outcome.status is Status.OUT_OF_MEMORY or free < _SCARCE_MEMORY * total


def _conduct(court: Court) -> Outcome:
    try:
        with court.stage("start", "Reading the problem"):
            court.open()
        if court.options.extent == "one call":
            strict.call_once(court)
        elif court.options.extent == "sample":
            single_call.show(court)
        elif court.options.extent == "screening":
            mutants.screen(court)
        else:
            (strict.judge if court.options.rules == "strict" else upstream.judge)(court)
        figures = court.figures()
    except WorkerFault as fault:
        return _candidate_failed(fault) if fault.role == "candidate" else _trusted_worker_failed(fault)
    except FatalProbe as fatal:
        return Outcome(
            status=Status.UNJUDGEABLE, reason="The reference crashes on a probe.", fatal_probe=fatal.probe
        )
    except NeedsRoom as need:
        return Outcome(status=Status.UNJUDGEABLE, reason="The device has no room.", needs_slots=need.slots)
    except Crowded:
        return _CROWDED
    except GpuStaysBusy:
        return _find_who_keeps_the_gpu_busy(court)
    except ProblemError as error:
        return Outcome(status=Status.UNJUDGEABLE, reason=str(error))
    except MachineError as error:
        return Outcome(
            status=Status.UNJUDGEABLE, reason=str(error), suspect="disturbance", machine_failed=True
        )
    except (Exception, SystemExit) as error:  # noqa: BLE001 - the problem's code may raise anything
        return _referee_failed(court, error)
    return Outcome(status=Status.ACCEPTED, figures=figures)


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
    who = "The reference" if fault.role == "reference" else "The baseline"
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
    reason, detail = exceptions.explain(error, scratch)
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
    from assay.timing.device_timer import DeviceTimer

    if court.manners.is_crowded():
        return _CROWDED
    court.candidate.kill()
    if DeviceTimer(court.target, court.reference).is_quiet_within(_TEARDOWN_S):
        return Outcome(
            status=Status.RULE_VIOLATION, reason="It leaves a kernel running on the GPU between calls."
        )
    return Outcome(
        status=Status.UNJUDGEABLE, reason="Another process keeps the GPU busy.", gpu_is_shared=True
    )
