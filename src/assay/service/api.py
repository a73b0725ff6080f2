"""`assay.serve`: checks that it is safe to serve, and starts the service's parts."""

import fcntl
import importlib.util
import ipaddress
import itertools
import logging
import math
import os
import resource
import shlex
import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from assay.backports import Unpack
from assay.batch.machines import check_machines, open_scheduler
from assay.errors import MachineError, UsageError
from assay.judging.job import FilePath
from assay.judging.options import Choices, Options
from assay.remote.protocol import Limits
from assay.sandbox.commands import layers_in_force
from assay.sandbox.policy import lacking_for_untrusted_problems
from assay.service.database import Database, data_folder
from assay.service.keys import Keys
from assay.service.problems.catalogue import Catalogue
from assay.storage.locks import locked

_LOG = logging.getLogger("assay")
_EXTRA = ("fastapi", "fastapi_offline", "uvicorn", "prometheus_client", "exceptiongroup")
_OPEN_FILES = 1 << 16
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")


def serve(
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    data: FilePath | None = None,
    problems: Sequence[FilePath] = (),
    allow_hosts: Sequence[str] = (),
    workers: int | None = None,
    ray: str | None = None,
    max_queue: int = Limits().queue,
    max_queue_per_client: int = Limits().queue_per_client,
    max_rate: float = Limits().requests_per_second,
    ready: Callable[[str], None] | None = None,
    **choices: Unpack[Choices],
) -> None:
    """Serve until SIGINT or SIGTERM. `ready` is told the address. docs/serve.md describes each option.

    Raises UsageError for a wrong or unsafe option, and another AssayError if the machine cannot go on.
    """
    if missing := [name for name in _EXTRA if importlib.util.find_spec(name) is None]:
        raise UsageError(
            f"{missing[0]} is not installed. Install it with `pip install 'kernel-assay[serve]'`."
        )
    from assay.service.http.app import make_app
    from assay.service.http.server import run_server
    from assay.service.http.state import AppState

    options, folder = Options.of(**choices), data_folder(data)
    _check_included(options, [folder, *map(Path, problems)])
    limits = _limits(max_queue, max_queue_per_client, max_rate)
    check_machines(workers, ray)
    with ExitStack() as stack:
        database = stack.enter_context(closing(Database(folder, verify=True)))
        if not stack.enter_context(locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)):
            raise UsageError(f"Another server is using {folder}. Give this one its own with --data.")
        bound = stack.enter_context(_bind(host, port))
        address, port = bound.getsockname()[:2]
        name = f"[{address}]" if ":" in address else address
        is_local = ipaddress.ip_address(address).is_loopback
        untrusted_problems = not is_local or bool(allow_hosts)
        _check_safety(Keys(database), folder, untrusted_problems=untrusted_problems)
        catalogue = Catalogue(database, list(map(Path, _listed(problems))), options)
        _raise_file_limit()
        scheduler = open_scheduler(
            options.target,
            workers,
            ray,
            lambda note: _LOG.warning("%s", note.message),
            untrusted_problems=untrusted_problems,
        )
        stack.callback(scheduler.close)
        state = AppState(database, catalogue, scheduler, limits)
        hosts = {*_LOOPBACK_NAMES, name, *(str(each).lower() for each in _listed(allow_hosts))}
        announce = ready or (lambda _: None)
        app = make_app(state, hosts if is_local else None)
        run_server(app, state, bound, lambda: announce(f"http://{name}:{port}"))
        if state.failure:
            raise state.failure


def _listed(given: FilePath | Sequence[FilePath]) -> Sequence[FilePath]:
    return [given] if isinstance(given, str | os.PathLike) else given


def _check_included(options: Options, private: Sequence[Path]) -> None:
    for included, folder in itertools.product(options.include, private):
        if folder.resolve().is_relative_to(Path(included).resolve()):
            raise UsageError(
                f"--include {included} would show {folder} to every submission. Move one of them."
            )


def _limits(queue: int, per_client: int, rate: float) -> Limits:
    for name, value in (("max_queue", queue), ("max_queue_per_client", per_client)):
        if type(value) is not int or value < 1:
            raise UsageError(f"{name} must be a whole number from 1 up, not {value!r}.")
    if not (isinstance(rate, int | float) and 0 < rate < math.inf):
        raise UsageError(f"max_rate must be a number above 0, not {rate!r}.")
    return Limits(queue=queue, queue_per_client=per_client, requests_per_second=rate)


def _bind(host: str, port: int) -> socket.socket:
    if type(port) is not int or not 0 <= port < 1 << 16:
        raise UsageError(f"port must be a whole number from 0 to 65535, not {port!r}.")
    try:
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        with ExitStack() as stack:
            bound = stack.enter_context(socket.socket(family, kind, protocol))
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            bound.bind(address)
            bound.listen()
            stack.pop_all()
    except (OSError, UnicodeError) as error:
        raise UsageError(
            f"Cannot serve on {host}, port {port}: {getattr(error, 'strerror', error)}."
        ) from None
    return bound


def _check_safety(keys: Keys, folder: Path, *, untrusted_problems: bool) -> None:
    if untrusted_problems and not keys.in_use():
        raise UsageError(
            "Whoever reaches this server can run code on it, so beyond loopback it needs API keys. "
            f"Make one with `assay keys add NAME --data {shlex.quote(str(folder))}`."
        )
    if not keys.exist():
        _LOG.warning("%s holds no key, so every caller is an administrator.", folder.absolute())
    if lacking := lacking_for_untrusted_problems(layers_in_force()):
        message = f"This host's sandbox lacks {lacking}, so candidates are not contained. See `assay doctor`."
        if untrusted_problems:
            raise MachineError(f"{message} It serves on loopback only.")
        _LOG.warning("%s", message)


def _raise_file_limit() -> None:
    """Each stream holds a descriptor."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
