"""Finds the candidate in what a language model wrote."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from assay.backports import possessive_re as re
from assay.errors import UsageError

Completion = str | Sequence[Mapping[str, Any]]
"""Plain text, or chat messages."""

# Models also open a block at the end of a sentence, and close one at the end of a line of code.
_OPENING = re.compile(r"(?<!`)(`{3,}+)[ \t]*+[\w+#-]*+[ \t]*+$")
_DEFINITION = re.compile(
    r'^(?:class[ \t]+ModelNew\b|ModelNew[ \t]*=|(?:def|extern "C" void)[ \t]+(?:solution|kernel)\('
    r"|[ \t]*kernel:|\w++[ \t]+kernel\()",
    re.MULTILINE,
)


def candidate_in(completion: Completion) -> str:
    """The last code block that defines an entry point, or else the last block, or else all of the answer."""
    answer = _text_of(completion).rpartition("</think>")[2]
    blocks = list(_code_blocks(answer))
    return ([block for block in blocks if _DEFINITION.search(block)] or blocks or [answer])[-1]


def _text_of(completion: Completion) -> str:
    if isinstance(completion, str):
        return completion
    given: object = completion
    if not (isinstance(given, Sequence) and all(isinstance(each, Mapping) for each in given)):
        raise UsageError(f"A completion must be text or a list of chat messages, not {completion!r:.80}.")
    said = [each.get("content") for each in completion if each.get("role", "assistant") == "assistant"]
    last = next(filter(None, reversed(said)), "")
    parts = [{"text": last}] if isinstance(last, str) else last
    if not (isinstance(parts, Sequence) and all(isinstance(part, Mapping) for part in parts)):
        raise UsageError(f"A chat message's content must be text or a list of parts, not {last!r:.80}.")
    return "".join(str(part.get("text") or "") for part in parts)


def _code_blocks(text: str) -> Iterator[str]:
    opening, lines = "", list[str]()
    for line in text.replace("\r\n", "\n").split("\n"):
        if not opening:
            fence = _OPENING.search(line)
            opening, lines = fence[1] if fence else "", []
        elif line.rstrip().endswith(opening):
            yield textwrap.dedent("\n".join([*lines, line.rstrip().rstrip("`")])).rstrip()
            opening = ""
        else:
            lines.append(line)
    if opening:  # generation stopped before the closing fence
        yield textwrap.dedent("\n".join(lines))
