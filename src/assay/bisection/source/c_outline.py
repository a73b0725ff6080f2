"""Splits C, C++ and CUDA into top-level definitions, by counting brackets: macros defeat a parser."""

from collections.abc import Iterator
from dataclasses import dataclass

from assay.backports import possessive_re as re
from assay.bisection.source.outline import MOST_DEFINITIONS, TOO_MANY, Fragment, FragmentKind, SourceTooLarge

_COMMENT = r"//(?:\\\n|.)*+|/\*[\s\S]*?(?:\*/|\Z)"
_STRING = r'"(?:\\[\s\S]|[^"\\\n])*+"?'
_TOKEN = re.compile(
    rf"(?P<comment>{_COMMENT})"
    rf"|(?P<directive>^[ \t]*+#(?:{_COMMENT}|{_STRING}|\\\n|.)*+)"
    r'|(?:u8|[uUL])?R"(?P<fence>[^()\\\s]{0,16})\([\s\S]*?(?:\)(?P=fence)"|\Z)'
    rf"|{_STRING}|'(?:\\.|[^'\\\n]){{1,12}}'|\d(?:'?\w)*+|\w++|::|[=!<>]=|\S",
    re.MULTILINE,
)
_REST_OF_LINE = re.compile(r"[ \t]*+(?://.*)?\n?")
_CONDITIONALS: dict[str, FragmentKind] = {
    **dict.fromkeys(("if", "ifdef", "ifndef"), "opening"),
    **dict.fromkeys(("else", "elif", "elifdef", "elifndef"), "middle"),
    "endif": "closing",
}
_SCOPE = re.compile(r'(?:(?:inline|export) )*namespace\b ?(\w+(?: :: \w+)*)?.*|extern "C(?:\+\+)?"')
_TEMPLATE = re.compile(r"template <(?:[^<>]|<(?:[^<>]|<[^<>]*+>)*+>)*+>")
_ATTRIBUTE = re.compile(r"\b(?:__\w+|alignas|_Alignas|decltype) \( \)|\[ \]|\boperator [^\w(]+")
_TYPE = re.compile(r"\b(?:struct|class|union|enum(?: class| struct)?) (\w+)")
_MACRO_CALL = re.compile(r"[A-Z][A-Z0-9_]+ \( \)")
_BRACKETING_MACRO = re.compile(r"(?:[A-Z0-9]*_)*(?:BEGIN|END)(?:_[A-Z0-9_]*)?(?: \( \))?")
_LONGEST_HEAD = 200
_LONGEST_NAME = 200
_DEEPEST = 256


@dataclass
class _Span:
    kind: FragmentKind
    first: int
    end: int
    name: str


def fragments(text: str) -> Iterator[Fragment]:
    start = position = 0
    line = 1
    for span in _Scanner(text).spans():
        rest = _REST_OF_LINE.match(text, span.end)
        end = rest.end() if rest else span.end
        line, position = line + text.count("\n", position, span.first), span.first
        yield Fragment(span.kind, text[start:end], span.name, line)
        start = end
    yield Fragment("fixed", text[start:])


class _Scanner:
    def __init__(self, text: str) -> None:
        self._tokens = (token for token in _TOKEN.finditer(text) if not token["comment"])
        self._length = len(text)
        self._spans: list[_Span] = []
        self._scopes: list[str] = []
        self._conditionals: list[tuple[int, int, list[str]]] = []
        """For each open `#if`: its offset, and the bracket depth and open namespaces at that point."""
        self._straddling: set[int] = set()
        """Offsets of the `#if`s with a branch that starts or ends inside a definition."""
        self._first: int | None = None
        self._head: list[str] = []
        """The current definition's tokens that lie outside its brackets."""
        self._depth = 0

    def spans(self) -> list[_Span]:
        token = next(self._tokens, None)
        while token:
            following = next(self._tokens, None)
            if token["directive"]:
                self._directive(token)
            else:
                self._code(token, following)
            if len(self._scopes) + len(self._conditionals) > _DEEPEST:
                raise SourceTooLarge(f"nests namespaces and #if more than {_DEEPEST} deep")
            if len(self._spans) > MOST_DEFINITIONS:
                raise SourceTooLarge(TOO_MANY)
            token = following
        self._finish(self._length)
        return self._spans

    def _directive(self, token: re.Match[str]) -> None:
        word, _, rest = " ".join(token[0].strip()[1:200].replace("(", " (").split()).partition(" ")
        kind = _CONDITIONALS.get(word) if self._conditionals or word.startswith("if") else None
        if kind == "opening":
            self._conditionals.append((token.start(), self._depth, self._scopes.copy()))
        start = self._conditionals[-1][0] if kind else -1
        if kind and self._first is not None:
            self._straddling.add(start)
        if kind == "middle":  # each branch may open the same bracket
            self._depth, self._scopes = self._conditionals[-1][1], self._conditionals[-1][2].copy()
        if kind == "closing":
            self._conditionals.pop()
        if kind == "closing" and start in self._straddling:
            self._merge_from(start, token.end())
        elif self._first is None:
            name = "#if" if kind else rest.partition(" ")[0] if word == "define" else f"#{word} {rest}"
            self._spans.append(_Span(kind or "definition", token.start(), token.end(), name.strip()))

    def _merge_from(self, start: int, end: int) -> None:
        """Merges everything from offset `start` on into one definition."""
        first, name = start if self._first is None else min(start, self._first), ""
        while self._spans and self._spans[-1].end > first:
            span = self._spans.pop()
            first, name = min(first, span.first), span.name if span.kind == "definition" else name
        if self._first is None:
            self._spans.append(_Span("definition", first, end, name))
        else:
            self._first = first

    def _code(self, token: re.Match[str], following: re.Match[str] | None) -> None:
        word = token[0]
        if word == "}" and not self._depth and self._scopes:
            self._finish(token.start())
            self._scopes.pop()
            self._spans.append(_Span("closing", token.start(), token.end(), "{"))
            return
        if self._first is None:
            self._first = token.start()
        if word == "{" and not self._depth and (scope := _SCOPE.fullmatch(" ".join(self._head))):
            self._scopes.append(self._qualified((scope[1] or "").replace(" ", "")))
            self._spans.append(_Span("opening", self._first, token.end(), "{"))
            self._first, self._head = None, []
            return
        self._depth = max(0, self._depth - (word in ")]}"))
        if not self._depth and len(self._head) < _LONGEST_HEAD:
            self._head.append(word[:100])
        self._depth += word in "([{"
        if self._depth:
            return
        is_last_on_line = not following or "\n" in token.string[token.end() : following.start()]
        if is_last_on_line and len(self._head) <= 3 and _BRACKETING_MACRO.fullmatch(" ".join(self._head)):
            # Such as CUB_NAMESPACE_BEGIN: every prefix needs both of the pair.
            self._spans.append(_Span("fixed", self._first, token.end(), ""))
            self._first, self._head = None, []
        elif self._ends_with(token, following, is_last_on_line):
            self._finish(token.end())

    def _ends_with(
        self, token: re.Match[str], following: re.Match[str] | None, is_last_on_line: bool
    ) -> bool:
        if token[0] not in (")", "}"):
            return token[0] == ";"
        if following and (following[0] == "catch" or not re.match(r"\s*[\w#}[~]|::", following[0][:200])):
            return False
        if token[0] == ")":
            return is_last_on_line and bool(_MACRO_CALL.fullmatch(" ".join(self._head)))
        head = _plain(self._head).partition("{")[0]
        return "=" not in head.split() and ("(" in head or not re.search("struct|class|union|enum", head))

    def _finish(self, end: int) -> None:
        if self._first is None:
            return
        if self._head == [";"] and self._spans:
            self._spans[-1].end = end
        else:
            self._spans.append(_Span("definition", self._first, end, self._qualified(_name(self._head))))
        self._first, self._head = None, []

    def _qualified(self, name: str) -> str:
        return "::".join(filter(None, [*self._scopes[-1:], name]))[-_LONGEST_NAME:]


def _plain(head: list[str]) -> str:
    def emptied(found: re.Match[str]) -> str:
        return "operator " if found[0].startswith("operator") else ""

    return _ATTRIBUTE.sub(emptied, _TEMPLATE.sub("", " ".join(head)))


def _name(head: list[str]) -> str:
    plain = _plain(head).replace(" :: ", "::")
    if plain.startswith("typedef") and "{" in plain:
        plain = plain.rpartition("}")[2]
    before = re.split(r"[(={;]", plain)[0]
    if (found := _TYPE.search(before)) and not plain[len(before) :].startswith(("(", "=")):
        return found[1]
    names = re.findall(r"[\w:]+", re.sub(r"<[^<>]*+>", "", before).replace(" ::", "::"))
    return str(names[-1]) if names else " ".join(head[:5])
