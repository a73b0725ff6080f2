"""Takes a language's steps for the workers, each in a new sandbox, and keeps the results for all.

A step sees only its argument, which is also the key. So no candidate can spoil another's result.
"""

import importlib.util
import os
import sys
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from assay.building.cache import Cache, CacheKey, sha256_of_files, sha256_text
from assay.building.request import MAX_REQUEST_BYTES, StepRequest
from assay.languages import Step, all_languages, import_ahead
from assay.sandbox import mounts
from assay.sandbox.channel import Channel, ChannelError
from assay.sandbox.pausing import wait_with_hook
from assay.sandbox.policy import Policy
from assay.sandbox.processes import ForkServer

_MOST_RESULT_BYTES = 64 << 20
_RESULT = "result"
_LANGUAGE_VARIABLE = "ASSAY_LANGUAGE"


@dataclass(frozen=True)
class StepKey(CacheKey):
    language: str
    step: str
    argument_sha256: str
    installation: str


def warm_up(language: str) -> None:
    """Its compiler is imported in the background."""
    _servers[language].start()


def take(request: StepRequest, cache: Cache, asker: Channel, timeout_s: float) -> bytes | None:
    """None if the step is unknown or fails, or once the `asker` has hung up."""
    if (step := _find(request)) is None:
        return None
    key = StepKey(request.language, request.step, sha256_text(request.argument), _installation(request, step))
    with cache.building(key):  # whoever asked first takes it for both
        with cache.lookup(key) as entry:
            if entry:
                return entry.read(_RESULT)
        if result := _run(request, asker, time.monotonic() + timeout_s):
            cache.publish(key, {_RESULT: result})
    return result


def _find(request: StepRequest) -> Step | None:
    language = all_languages().get(request.language)
    return (
        next((each for each in language.steps if each.__name__ == request.step), None) if language else None
    )


def _installation(request: StepRequest, step: Step) -> str:
    """Changes with the language's package, with Python, with the step's code and with the sandbox."""
    package = importlib.util.find_spec(all_languages()[request.language].package or "torch")
    installed = package and package.origin and (package.origin, Path(package.origin).stat().st_ctime_ns)
    code = sha256_of_files((Path(step.__code__.co_filename),))
    settings = {name: each for name, each in mounts.clean_environment().items() if "DEVICE" not in name}
    return sha256_text(repr((installed, sys.version, code, settings)))


def _run(request: StepRequest, asker: Channel, deadline: float) -> bytes | None:
    ours, theirs = Channel.pair()
    with closing(theirs):
        process = _servers[request.language].spawn(f"{__name__}:_serve", [theirs.fileno()], policy=Policy())
    try:
        with closing(ours), suppress(ChannelError):
            group = process.group
            ours.send(request.model_dump_json().encode(), deadline=deadline)
            ready, deadline = wait_with_hook([ours, asker], group, deadline)
            if ours in ready:
                with closing(ours.receive(limit=_MOST_RESULT_BYTES, deadline=deadline)) as frame:
                    return frame.payload
        return None
    finally:
        process.end()


def _serve(descriptor: int) -> None:
    owner = Channel(descriptor)
    request = StepRequest.model_validate_json(owner.receive(limit=2 * MAX_REQUEST_BYTES).payload)
    if step := _find(request):
        owner.send(step(request.argument))


def _preload() -> None:
    import_ahead(all_languages()[os.environ[_LANGUAGE_VARIABLE]].step_imports)


# One for each language, so that none waits for another's imports. Each starts when it is first needed.
_servers = {
    name: ForkServer(
        preload=f"{__name__}:_preload", environment={_LANGUAGE_VARIABLE: name, "CUDA_VISIBLE_DEVICES": ""}
    )
    for name, language in all_languages().items()
    if language.steps
}
