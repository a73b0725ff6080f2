"""The sandboxed process that runs a candidate, or the reference in just the same way.

Nothing here is trusted once the candidate's file has run: the referee checks and times from outside.
"""

import faulthandler
import functools
import gc
import json
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import torch

from assay import pytree
from assay.building import intercept
from assay.building.jit import watcher
from assay.building.request import BuildReport, BuildRequest
from assay.checks import randomness
from assay.checks.model_state import weights
from assay.checks.red_zones import RedZones
from assay.formats import load_program
from assay.formats.program import BadOutput, LoadContext
from assay.judging.protocol import codec
from assay.judging.protocol.worker import (
    BUILD_REPLY,
    MAX_CONSTANTS,
    MAX_REASON,
    REQUEST,
    Attach,
    Calibrate,
    Call,
    Constant,
    Construct,
    Constructed,
    Done,
    Finish,
    FreeMemory,
    Load,
    ModelInit,
    Reply,
    Request,
    Reset,
    ResetDone,
    Returned,
    Share,
    ShareGate,
    Weight,
)
from assay.judging.runtime import exceptions, model, views
from assay.judging.runtime.torch_state import TorchStateSnapshot
from assay.judging.worker.inspection import inspected
from assay.judging.worker.own_kernels import OwnKernelCalls
from assay.memory import blocks, native
from assay.memory.arena import Arena
from assay.memory.outputs import Exporter
from assay.memory.records import OutputLocation
from assay.own_kernels.trace import OwnFiles
from assay.sandbox.channel import Channel, PeerGone, wait_for_any
from assay.targets import open_target
from assay.timing import calibration, in_process
from assay.timing.gate import Gate
from assay.timing.spec import TimerSpec

_PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)
_DONE = Done().model_dump_json().encode()
_REHEARSAL_S = 0.003
_READY_BUILD_S = 0.1
_LAST_ARENA_BYTES, _EARLIER_ARENAS_BYTES = 2 << 30, 512 << 20


def serve(coordinator_descriptor: int, referee_descriptor: int) -> None:
    faulthandler.enable()  # a crash then names its line in the log
    faulthandler.register(signal.SIGUSR1)  # and so does a timeout
    with suppress(PeerGone):
        Worker(Channel(coordinator_descriptor), Channel(referee_descriptor)).run()


class Worker:
    def __init__(self, coordinator: Channel, referee: Channel) -> None:
        self._coordinator = coordinator
        self._referee = referee
        self._scratch = Path.cwd()
        self._shared: list[blocks.Block] = []
        self._arenas: list[Arena] = []
        self._descriptors: list[int] = []
        self._results: list[model.Results] = []
        self._torch_state: TorchStateSnapshot | None = None

    def run(self) -> None:
        while True:
            if request := self._next_request():
                self._reply(request)

    def _next_request(self) -> Request | None:
        frame = self._referee.receive(limit=codec.JOB_MESSAGE_BYTES)
        request = codec.parse(frame, REQUEST)
        if isinstance(request, ShareGate):
            self._gate = Gate(blocks.HostBlock.receive(frame.descriptors[0], request.size))
        elif isinstance(request, Share):
            for descriptor, size in zip(frame.descriptors, request.sizes, strict=True):
                self._shared.append(blocks.receive(self._target.device, descriptor, size))
        else:
            return request
        frame.close()
        return None

    def _reply(self, request: Request) -> None:
        try:
            reply = self._handle(request)
        except BaseException as error:  # noqa: BLE001 - the code being judged may raise anything
            reply = exceptions.describe(error, self._target.lasting_fault(), self._scratch)
        with suppress(Exception):
            sys.stdout.flush()
        descriptors, self._descriptors = self._descriptors, []
        codec.send(self._referee, reply, descriptors)
        for descriptor in descriptors:
            os.close(descriptor)

    def _handle(self, request: Request) -> Reply:
        match request:
            case Call():
                return self._call(request)
            case Load():
                return self._load(request)
            case Reset():
                return self._reset()
            case Construct():
                return self._construct(request.init)
            case Attach():
                return self._attach(request)
            case FreeMemory():
                return self._free_memory()
            case Finish():
                self._target.synchronize()
                return Done()
            case Calibrate():
                with self._gate.holding_stream(request.ticket) if request.kind == "gated" else nullcontext():
                    return Done(samples_ns=calibration.run(request.kind, request.count))
        raise AssertionError(request)

    def _load(self, request: Load) -> Reply:
        self._loaded = request
        if self._torch_state is None:
            self._set_up(request)
        torch.set_grad_enabled(True)
        if request.tf32 and self._target.device.type == "cuda":
            torch.backends.cuda.matmul.allow_tf32 = True
        native.select_variant(request.variant)
        randomness.dropout_functions().suppressed = False
        self._program = load_program(
            request.problem, LoadContext(request.target, request.strict, request.build_only)
        )
        if request.candidate:
            self._program.load_candidate(request.candidate)
        return self._construct(request.init)

    def _set_up(self, request: Load) -> None:
        views.enter(request.view)
        self._target = open_target(request.target)
        if request.build_only:
            torch.set_num_threads(1)
        else:
            on_host = self._target.device.type == "cpu" and self._next_request() is None
            self._exporter = Exporter(self._target.device, self._shared.pop() if on_host else None)
        intercept.install(
            self._build, candidate_file=self._scratch / (request.candidate or request.problem.source).name
        )
        watcher.install(functools.partial(codec.send, self._coordinator))
        self._own_kernels = OwnKernelCalls(self._target.device, OwnFiles(self._scratch, request.view.own))
        self._torch_state = TorchStateSnapshot()

    def _reset(self) -> ResetDone:
        assert self._torch_state
        self._results = []
        vars(self).pop("_instance", None)
        if self._loaded.compiled:
            torch.compiler.reset()
        gc.collect()
        while self._arenas:
            self._arenas.pop().release()
        self._exporter.forget()
        self._target.release_workspaces()
        self._target.release_cached_memory()
        self._torch_state.restore_threads()
        if self._loaded.tf32 and self._target.device.type == "cuda":
            torch.backends.cuda.matmul.allow_tf32 = False
        return ResetDone(dirty=self._torch_state.has_changed(), reserved_bytes=self._target.reserved_bytes())

    def _build(self, request: BuildRequest) -> tuple[BuildReport, list[Path]]:
        codec.send(self._coordinator, request)
        if not wait_for_any([self._coordinator], time.monotonic() + _READY_BUILD_S):
            self._target.start()  # while the compiler runs
        frame = self._coordinator.receive()
        reply = codec.parse(frame, BUILD_REPLY)
        paths = [self._scratch / ".built" / name for name in reply.libraries]
        for path, descriptor in zip(paths, frame.descriptors, strict=True):
            path.parent.mkdir(exist_ok=True)
            with os.fdopen(descriptor, "rb") as library:
                if not path.exists():  # writing over a loaded library would crash the process
                    with path.open("wb") as copy:
                        shutil.copyfileobj(library, copy)
        return reply.report, paths

    def _construct(self, init: ModelInit) -> Constructed:
        self._results = []
        vars(self).pop("_instance", None)  # two large models may not fit
        self._init, self._instance = init, model.construct(self._program, init, self._target.device)
        if self._loaded.compiled:
            self._instance.forward = torch.compile(self._instance.forward)
        self._target.start()
        torch.set_grad_enabled(False)
        found = (
            each._replace(name=each.name[:MAX_REASON]) for each in self._instance.constants[:MAX_CONSTANTS]
        )
        constants = tuple(Constant(**each._asdict()) for each in found)
        described = weights.describe(self._instance.module)[:MAX_CONSTANTS]
        return Constructed(
            has_dropout=self._instance.has_dropout,
            constants=constants,
            weights=tuple(
                Weight(**each._replace(name=each.name[:MAX_REASON])._asdict()) for each in described
            ),
            weight_bytes=weights.size(self._instance.module),
        )

    def _free_memory(self) -> Done:
        self._leave_arena()
        self._exporter.forget()
        self._target.release_cached_memory()
        return Done()

    def _leave_arena(self) -> None:
        """The latest arenas stay mapped, since the model may still hold tensors in them."""
        self._results = []
        while sum(block.size for arena in self._arenas for block in arena.blocks) > (
            _EARLIER_ARENAS_BYTES if self._arenas[1:] else _LAST_ARENA_BYTES
        ):
            self._arenas.pop(0).release()
            self._target.release_cached_memory()

    def _attach(self, request: Attach) -> Done:
        self._leave_arena()
        self._arena, self._shared = Arena(request.plan, self._shared), []
        self._arenas.append(self._arena)
        self._tree_spec, self._backward = json.loads(request.tree_spec), request.backward
        return Done()

    def _call(self, request: Call) -> Returned:
        self._results = []
        if request.shifts:
            self._arena.move(request.shifts)
        if request.timer:
            return self._call_with_own_timer(request, request.timer)
        if request.mode == "plain":
            return self._returned([self._locate(n, self._invoke(request, n)) for n in range(request.count)])
        if request.mode == "gated":
            return self._gated_call(request)
        if request.mode == "prepared":
            return self._prepared_call(request)
        results, found = self._observed_call(request)
        return self._returned([self._locate(0, results)], **found)

    def _gated_call(self, request: Call) -> Returned:
        launches = self._prepare(request)
        launch = functools.partial(self._gate.launching, request.ticket, launches)
        with self._gate.holding_stream(request.ticket):
            calls, peak = self._target.with_peak_memory(launch) if request.measures_memory else (launch(), 0)
            places = [self._locate(*each) for each in enumerate(calls)]
        return self._returned(places, waits=False, peak_bytes=peak)

    def _prepared_call(self, request: Call) -> Returned:
        """The clock runs from the gate's opening to the end of the calls, so all else happens outside."""
        launches, is_gpu = self._prepare(request), self._target.device.type == "cuda"

        def timed() -> list[model.Results]:
            self._referee.send(_DONE)
            self._gate.wait(request.ticket)
            if is_gpu:  # the switch to this process would otherwise overlap the launches of some models only
                calibration.run("kernels", 1)
            calls = [launch() for launch in launches]
            self._target.synchronize()
            self._gate.report_end(request.ticket)
            self._referee.send(_DONE)
            self._next_request()
            return calls

        calls, peak_bytes = self._target.with_peak_memory(timed)
        return self._returned([self._locate(*each) for each in enumerate(calls)], peak_bytes=peak_bytes)

    def _prepare(self, request: Call) -> list[Callable[[], model.Results]]:
        """Each makes one call, and does little else."""

        def prepared() -> list[Callable[[], model.Results]]:
            self._results = []
            return [
                functools.partial(self._launch, request, n, self._arguments(n, request.tree_specs.get(n)))
                for n in range(request.count)
            ]

        end = time.monotonic() + _REHEARSAL_S
        while request.rehearses and time.monotonic() < end:
            for launch in prepared():
                launch()
            self._target.synchronize()
        return prepared()

    def _launch(self, request: Call, number: int, arguments: list[object]) -> model.Results:
        _seed(request, number)
        results = self._instance.call(arguments, backward=self._backward)
        if self._exporter.has_copies:
            results = self._shared_results(number, results)
        self._results.append(results)
        return results

    def _shared_results(self, number: int, results: model.Results) -> model.Results:
        self._results.append(results)
        return [
            (name, self._exporter.shared(number, name, self._dense(name, tensor), self._arena))
            for name, tensor in results
        ]

    def _observed_call(self, request: Call) -> tuple[model.Results, dict[str, Any]]:
        """Also returns fields for the reply."""
        call = functools.partial(self._invoke, request, 0)
        if request.mode == "measured":
            results, peak_bytes = self._target.with_peak_memory(call)
            return results, {"peak_bytes": peak_bytes}
        if request.mode == "guarded":
            with RedZones() as red_zones:
                results = call()
            return results, {"overruns": red_zones.breaches()[:8]}
        if request.mode in ("inspected", "with_buffers"):
            _seed(request, 0)  # or the call's own seeding would look like a draw
            return inspected(
                call, self._instance.module, self._arena.slots[0], with_operators=request.mode == "inspected"
            )
        if request.mode == "without_own_kernels":
            results, trace = self._own_kernels.disabled(
                call, self._instance, self._arena.slots[0], self._load_again
            )
        else:
            results, trace = self._own_kernels.profiled(call, in_full=request.mode == "profiled_in_full")
        return results, {"kernels": trace}

    def _load_again(self) -> Callable[[], model.Instance]:
        if self._loaded.candidate:
            self._program.load_candidate(self._loaded.candidate)
        return functools.partial(model.construct, self._program, self._init, self._target.device)

    def _invoke(self, request: Call, number: int, instance: model.Instance | None = None) -> model.Results:
        arguments = self._arguments(number, request.tree_specs.get(number))
        _seed(request, number)
        results = (instance or self._instance).call(arguments, backward=self._backward)
        self._results.append(results)  # they must outlive the reply
        return results

    def _arguments(self, number: int, tree_spec: str | None = None) -> list[object]:
        # New objects at a new version, as after any write that torch knows of.
        tensors = [tensor.detach() for tensor in self._arena.slots[number]]
        torch.autograd.graph.increment_version(tensors)
        arguments: list[object] = pytree.unflatten(
            json.loads(tree_spec) if tree_spec else self._tree_spec, tensors
        )
        return arguments

    def _locate(self, number: int, results: model.Results) -> tuple[OutputLocation, ...]:
        if len(results) > pytree.MAX_TENSORS:
            raise BadOutput(f"The result holds more than {pytree.MAX_TENSORS} tensors.")
        return tuple(
            self._exporter.place(number, name, self._dense(name, tensor), self._arena)
            for name, tensor in results
        )

    def _dense(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        if type(tensor) not in _PLAIN_TENSORS:
            kind = type(tensor).__name__
            raise BadOutput(
                f"{name} is a {kind}. A subclass of Tensor could put off its work.", deceptive=True
            )
        if (
            tensor.layout != torch.strided
            or tensor.is_conj()
            or tensor.is_neg()
            or tensor.device != self._target.device
        ):
            tensor = tensor.to_dense().resolve_conj().resolve_neg().to(self._target.device)
            self._results.insert(0, [(name, tensor)])
        return tensor

    def _returned(
        self, calls: list[tuple[OutputLocation, ...]], *, waits: bool = True, **found: Any
    ) -> Returned:
        if waits:
            self._target.synchronize()
        mappings, self._descriptors = self._exporter.take_mappings()
        skipped = randomness.dropout_functions().suppressed
        return Returned(calls=tuple(calls), mappings=mappings, skipped_dropout=skipped, **found)

    def _call_with_own_timer(self, request: Call, timer: TimerSpec) -> Returned:
        arguments = self._arguments(0, request.tree_specs.get(0))
        buffers = [tensor for each in arguments if isinstance(each, pytree.Buffers) for tensor in each]
        returned: list[object] = []

        def reset() -> None:
            returned.clear()
            for tensor in buffers if timer.fill is not None else ():
                tensor.fill_(timer.fill or 0)

        def call() -> None:
            returned.append(self._instance.forward(*arguments))

        samples = in_process.samples_ns(timer, self._target.device, reset, call)
        self._results.append(list(pytree.named_results(returned[0])))
        return self._returned([self._locate(0, self._results[0])], samples_ns=tuple(samples))


def _seed(request: Call, number: int) -> None:
    if request.seeds:
        randomness.seed_torch(request.seeds[number])
