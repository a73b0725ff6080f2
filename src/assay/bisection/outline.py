"""A source as definitions, which can be left out, and the brackets around them, which stay."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

Part = Literal["definition", "opening", "middle", "closing", "fixed"]
MOST_DEFINITIONS = 100_000
TOO_MANY = f"has more than {MOST_DEFINITIONS:,} definitions"


class TooLarge(Exception):
    """Its text goes on from the file's name."""


@dataclass(frozen=True)
class Piece:
    part: Part
    text: str
    """With the comments before it. All pieces together are the source."""
    name: str = ""
    """Of a definition. For a bracket, its kind: only those of a kind match."""
    line: int = 0


class Outline:
    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._pieces = pieces
        self.definitions = [piece for piece in pieces if piece.part == "definition"]
        if len(self.definitions) > MOST_DEFINITIONS:
            raise TooLarge(TOO_MANY)

    def render(self, kept: Collection[int]) -> str:
        """With the definitions at these positions alone. Brackets that have lost their content go too."""
        wanted, shown, position = set(kept), list[Piece](), 0
        has_lost: list[bool] = []
        """For each piece shown, whether something after it was left out."""
        for piece in self._pieces:
            is_dropped = piece.part == "definition" and position not in wanted
            position += piece.part == "definition"
            if piece.part == "closing":
                start = len(shown) - 1
                while start > 0 and shown[start].part == "middle":
                    start -= 1
                opening = shown[start] if shown else piece
                if is_dropped := (opening.part, opening.name) == ("opening", piece.name) and any(
                    has_lost[start:]
                ):
                    del shown[start:], has_lost[start:]
            if not is_dropped:
                shown.append(piece)
                has_lost.append(False)
            elif shown:
                has_lost[-1] = True
        texts, before = list[str](), "\n"
        for piece, was_cut in zip(shown, has_lost, strict=True):
            # The line end that a directive needs may have gone with the piece before it.
            is_directive = piece.text.lstrip(" \t").startswith("#")
            texts.append("\n" * (is_directive and not before.endswith("\n")) + piece.text)
            before = piece.text if was_cut else "\n"
        return "".join(texts)
