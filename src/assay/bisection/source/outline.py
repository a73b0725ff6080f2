"""A source as a list of definitions, which can be left out, and the scopes around them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

FragmentKind = Literal["definition", "opening", "middle", "closing", "fixed"]
MOST_DEFINITIONS = 100_000
TOO_MANY = f"has more than {MOST_DEFINITIONS:,} definitions"


class SourceTooLarge(Exception):
    """The message completes a sentence that starts with the file's name."""


@dataclass(frozen=True)
class Fragment:
    kind: FragmentKind
    text: str
    """Includes the comments before it. Joined, all fragments give the source."""
    name: str = ""
    """A definition's name. An opening and a closing fragment match only if they have the same one."""
    line: int = 0


class Outline:
    def __init__(self, fragments: Sequence[Fragment]) -> None:
        self._fragments = fragments
        self.definitions = [fragment for fragment in fragments if fragment.kind == "definition"]
        if len(self.definitions) > MOST_DEFINITIONS:
            raise SourceTooLarge(TOO_MANY)

    def render(self, kept: Collection[int]) -> str:
        """The source with only the definitions at these positions. Scopes that become empty are dropped."""
        wanted, shown, position = set(kept), list[Fragment](), 0
        dropped_after: list[bool] = []
        """For each fragment shown, whether something after it was left out."""
        for fragment in self._fragments:
            is_dropped = fragment.kind == "definition" and position not in wanted
            position += fragment.kind == "definition"
            if fragment.kind == "closing":
                start = len(shown) - 1
                while start > 0 and shown[start].kind == "middle":
                    start -= 1
                opening = shown[start] if shown else fragment
                is_empty = (opening.kind, opening.name) == ("opening", fragment.name)
                if is_dropped := is_empty and any(dropped_after[start:]):
                    del shown[start:], dropped_after[start:]
            if not is_dropped:
                shown.append(fragment)
                dropped_after.append(False)
            elif shown:
                dropped_after[-1] = True
        texts, before = list[str](), "\n"
        for fragment, was_cut in zip(shown, dropped_after, strict=True):
            # The newline that a directive needs may have been dropped with the fragment before it.
            is_directive = fragment.text.lstrip(" \t").startswith("#")
            texts.append("\n" * (is_directive and not before.endswith("\n")) + fragment.text)
            before = fragment.text if was_cut else "\n"
        return "".join(texts)
