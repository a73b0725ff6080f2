"""Shortens Python's tracebacks, and the stacks that it dumps at a crash, to what a kernel's author needs."""

import re

from assay.sandbox.mounts import PACKAGE_FOLDER
from assay.sandbox.namespaces import SCRATCH

# A frame's source lines are indented further than its first. An exception group puts a bar before each.
_FRAME = re.compile(r'^( +(?:\| +)?)File "([^"\n]*)", line \d+,? in .*\n(?:\1  .*\n)*', re.MULTILINE)
_HEADING = r"^.{0,80}\(most recent call (?P<innermost>last|first)\):\n"
_STACK = re.compile(
    rf'(?P<heading>{_HEADING})(?P<frames>(?:(?: +\|)? +(?:File "|\[Previous| ).*\n)+)', re.MULTILINE
)
# The verdict may come from another installation.
_PACKAGE = re.compile(r'File "([^"\n]*/assay)/(?:sandbox/server|judging/worker/main)\.py"')
_TORCH_OR_STDLIB = re.compile(r"-packages/torch/|/lib(?:64)?/python3\.\d+t?/(?!\w+-packages/)")
_IN_SCRATCH = re.compile(rf'(?<=File "){SCRATCH}/(problem/)?')
_LOADED_MODULES = re.compile(r"\n\nExtension modules: .*")


def without_judge_frames(text: str) -> str:
    """Of the frames of torch and of Python's own modules, only the innermost stays. Other text is kept."""
    hidden = ("<frozen", *(f"{folder}/" for folder in (PACKAGE_FOLDER, *set(_PACKAGE.findall(text)))))

    def shortened(stack: re.Match[str]) -> str:
        frames = [each for each in _FRAME.finditer(stack["frames"]) if not _is_hidden(each, hidden)]
        innermost = frames[-1:] if stack["innermost"] == "last" else frames[:1]
        kept = {each.start() for each in frames if each in innermost or not _TORCH_OR_STDLIB.search(each[2])}
        rest = _FRAME.sub(lambda each: each[0] if each.start() in kept else "", stack["frames"])
        return stack["heading"] + _IN_SCRATCH.sub("", rest) if rest else ""

    return _LOADED_MODULES.sub("", _STACK.sub(shortened, f"{text}\n").removesuffix("\n"))


def _is_hidden(frame: re.Match[str], folders: tuple[str, ...]) -> bool:
    starts_the_worker = frame[0].strip() == 'File "<string>", line 1 in <module>'
    return starts_the_worker or frame[2].startswith(folders)
