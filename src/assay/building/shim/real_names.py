"""Which names one of torch's real headers could declare. It errs towards finding too many."""

import re
from collections.abc import Iterable, Iterator

from pydantic import BaseModel

from assay.building.shim.scanning import Code, macros_defined, names_in

_DIRECTIVE = re.compile(r"^#.*\n", re.MULTILINE)
_PIECE = re.compile(r"([^(){};]*)([(){};])")
_KEEPS_SCOPE = re.compile(r'extern ?"" ?$|\bnamespace ?$|\binline namespace\b|\bunion ?$|\benum\b(?! class)')
_DECLARATOR = re.compile(r" ?[*&]? ?(\w+) ?")


class RealNames(BaseModel):
    anywhere: frozenset[str] = frozenset()
    at_top_level: frozenset[str] = frozenset()
    """Macros, and what an unqualified name could mean. Calls also look into their arguments' namespaces."""

    @classmethod
    def of(cls, preprocessed: str) -> "RealNames":
        """Macro definitions must have been kept."""
        code = Code(_DIRECTIVE.sub("", preprocessed))
        anywhere = names_in(" ".join(set(preprocessed.split())))
        outermost = " ".join(_outermost(code.bare))
        is_open = "using namespace" in outermost
        top_level = anywhere if is_open else names_in(outermost) | macros_defined(preprocessed)
        return cls(anywhere=anywhere, at_top_level=top_level)

    @classmethod
    def union(cls, parts: Iterable["RealNames"]) -> "RealNames":
        parts = list(parts)
        return cls.model_construct(
            anywhere=frozenset().union(*(each.anywhere for each in parts)),
            at_top_level=frozenset().union(*(each.at_top_level for each in parts)),
        )


def _outermost(bare: str) -> Iterator[str]:
    """The text outside all parameter lists, bodies and named namespaces."""
    hides: list[bool] = []
    for text, mark in _PIECE.findall(bare):
        if not any(hides) or (mark == ")" and not any(hides[:-1]) and _DECLARATOR.fullmatch(text)):
            yield text
        if mark in "({":
            hides.append(mark == "(" or not _KEEPS_SCOPE.search(text))
        elif mark != ";" and hides:
            hides.pop()
