"""Disassembles the instruction words that were executed. The candidate's listing is never trusted."""

import re
from collections.abc import Iterable

from assay.errors import MachineError
from assay.targets.aarch64.cores import Core
from assay.targets.aarch64.tools import Tools

_DECODED = re.compile(r"^\t([a-z].*?)(?://.*)?$", re.MULTILINE)
_SEPARATOR = 0x0000_ABCD
_SEPARATOR_TEXT = f"udf #{_SEPARATOR}"


def forbidden(word: int) -> str:
    """Why a kernel may not use this instruction. Empty if it may."""
    if word & 0xFFE0001C == 0xD4000000 and word & 3:  # svc, hvc and smc
        return "makes a system call"
    # With these it could tell a traced call from the others.
    if word & 0xFFFFF000 == 0xD53BE000:
        return "reads a clock"
    return "draws a random number" if word & 0xFFFFFFC0 == 0xD53B2400 else ""


class Disassembler:
    def __init__(self, tools: Tools, core: Core) -> None:
        self._tools = tools
        self._core = core
        self._known: dict[int, str | None] = {}

    def texts(self, words: Iterable[int]) -> dict[int, str | None]:
        """None for a word that is no instruction of this core."""
        wanted = set(words)
        if new := wanted - self._known.keys():
            self._known |= dict.fromkeys(new) | self._decode(new)
        return {word: self._known[word] for word in wanted}

    def _decode(self, words: set[int]) -> dict[int, str]:
        """llvm-mc prints nothing for an unknown word, so a known separator follows each."""
        asked = sorted(words - {_SEPARATOR})
        content = b"".join(each.to_bytes(4, "little") for word in asked for each in (word, _SEPARATOR))
        flags = "--disassemble", "-triple=aarch64", f"-mcpu={self._core.name}"
        command = [self._tools.mc, *flags, "words", "-o", "listing"]
        lines = (" ".join(map(hex, content[start : start + 4])) for start in range(0, len(content), 4))
        result = self._tools.run(command, files={"words": "\n".join(lines)}, outputs=["listing"])
        texts: list[str] = [""]
        for line in _DECODED.findall(result.outputs.get("listing", b"").decode()):
            if (text := " ".join(line.split())) == _SEPARATOR_TEXT:
                texts.append("")
            else:
                texts[-1] = text
        if len(texts) != len(asked) + 1:
            raise MachineError(f"llvm-mc failed: {result.log.strip()[-300:]}")
        return {word: text for word, text in zip(asked, texts, strict=False) if text}
