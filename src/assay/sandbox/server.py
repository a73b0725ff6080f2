"""The fork server's own process: imports once, then forks a supervised worker for each request.

It never sees a job, a secret or a GPU, and it starts no thread, so a fork inherits none of them.
"""

import gc
import json
import os
import pkgutil
import signal
import socket
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

from assay.sandbox import linux, namespaces
from assay.sandbox.channel import Channel, Frame, PeerGone
from assay.sandbox.confine import HostSupport, confine
from assay.sandbox.policy import Policy
from assay.sandbox.supervisor import Supervisor


def serve(requests: Channel, preload: str) -> None:
    host = HostSupport.detect()  # before the imports, while forks are cheap
    gc.disable()  # imports leave little garbage, and looking for it is a seventh of torch's import
    if preload and callable(loaded := pkgutil.resolve_name(preload)):
        loaded()
    gc.freeze()  # or every fork would copy the pages that its collector visits
    gc.enable()
    linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with suppress(PeerGone):
        while True:
            request = requests.receive()
            if os.fork() == 0:
                _run_to_exit(_start, host, request)
            request.close()


def _run_to_exit(function: Callable[..., object], *arguments: object) -> NoReturn:
    status = 1
    try:
        function(*arguments)
        status = 0
    except BaseException:  # noqa: BLE001 - a fork must never return into its parent's code
        traceback.print_exc()
    finally:
        os._exit(status)


def _start(host: HostSupport, request: Frame) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    linux.close_descriptors_except(set(request.descriptors))
    fields = json.loads(request.payload)
    policy = Policy(**fields["policy"]) if fields["policy"] else None
    if policy:
        namespaces.enter(host.layers)
        if "pid-namespace" in host.layers and os.fork() != 0:
            return
    _supervise(host, policy, fields["entry"], request.descriptors)


def _supervise(host: HostSupport, policy: Policy | None, entry: str, descriptors: Sequence[int]) -> None:
    control, handshake, proxy, *passed_on = descriptors
    linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
    plan = host.plan(policy) if policy else None
    scratch_on_host = None
    if plan and host.has_own_root:
        os.umask(0o022)
        namespaces.replace_root(plan)
    else:
        scratch_on_host = Path(tempfile.mkdtemp(prefix="assay-"))
    output, worker_output = os.pipe()

    def work() -> None:
        os.setsid()
        os.dup2(worker_output, 1)
        os.dup2(worker_output, 2)
        linux.close_descriptors_except({handshake, *passed_on})
        scratch = scratch_on_host or namespaces.SCRATCH
        with socket.socket(fileno=handshake) as connection:
            layers = confine(host, policy, plan, scratch) if policy and plan else []
            connection.send(json.dumps(layers).encode())  # SO_PASSCRED adds our PID as the owner sees it
        os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)
        pkgutil.resolve_name(entry)(*passed_on)

    worker = os.fork()
    if worker == 0:
        _run_to_exit(work)
    linux.close_descriptors_except({control, proxy, output})
    owner = Channel(control)
    exit_info = Supervisor(worker, output, policy, scratch_on_host).run(owner, socket.socket(fileno=proxy))
    with suppress(PeerGone):
        owner.send(json.dumps(asdict(exit_info)).encode())


def main() -> None:
    serve(Channel(int(sys.argv[1])), sys.argv[2])
    os._exit(0)  # tearing torch down takes a second that nobody needs
