"""Puts many mutants into one source, so that one build serves them all.

A kernel or device function gets a renamed copy for each mutant, which compiles just as it would alone. A host
function gets a copy of its body, behind a test of a variable that the worker sets.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from assay.mutation.generation.c_code import Function, Snippet, ancestors, walk
from assay.mutation.generation.generate import Site
from assay.mutation.generation.mutant import Edit, edited, files_of, with_file
from assay.problem import Source

_SELECTOR = "mutation_selector"
_SCOPES = ("translation_unit", "declaration_list", "namespace_definition", "linkage_specification")
_IN_MUTANT = re.compile(r"\bmutant(\d+)\.src[:(]\d+[\d:)]*: +(?:fatal |catastrophic )?error")


def fits_in_schema(site: Site, source: Source) -> bool:
    snippet = site.snippet
    if "\0" in snippet.text or _has_state(snippet):
        return False
    copied, callers = _affected(site)
    functions = [*copied, *callers]
    if any(each.node.has_error or not _stands_alone(each) for each in functions) or not callers:
        return False
    # A copy has another name, so every use of the original must be in a function that is copied too.
    everything = "\n".join(files_of(source).values())
    return all(
        _uses(name, _without_comments(snippet, functions)) == 0
        and _calls(name, everything) == _calls(name, snippet.text)
        for name in {each.name for each in copied}
    )


def mutant_schema(source: Source, sites: Sequence[Site]) -> Source:
    """The sites lie in one snippet. They become the variants 1, 2 and so on, and 0 is the original."""
    snippet = sites[0].snippet
    added: dict[int, list[str]] = defaultdict(list)
    bodies: dict[Function, list[str]] = defaultdict(list)
    for variant, site in enumerate(sites, 1):
        copied, callers = _affected(site)
        names = {each.name: f"{each.name}_mutant{variant}" for each in copied}
        for function in copied:
            added[function.whole.end_byte].append(_marked(_copy(site, function, names, whole=True), variant))
        for function in callers:
            branch = _marked(_copy(site, function, names, whole=False), variant)
            bodies[function].append(f"if ({_SELECTOR} == {variant}){branch}else ")
    edits = [Edit(offset, offset, "".join(copies)) for offset, copies in added.items()]
    for function, copies in bodies.items():
        body = function.body
        edits.append(Edit(body.start_byte, body.end_byte, f"{{{''.join(copies)}{snippet.of(body)}}}"))
    first = min(bodies, key=lambda each: each.node.start_byte).whole
    start = [first, *ancestors(first)][-2].start_byte
    edits.append(Edit(start, start, f"\nextern int {_SELECTOR} __attribute__((weak));\n"))
    text = edited(snippet.text, edits)
    if snippet.literal:
        text = edited(files_of(source)[snippet.file], [Edit(*snippet.literal.span, repr(text))])
    return with_file(source, snippet.file, text)


def blamed_variants(log: str) -> set[int]:
    return {int(number) for number in _IN_MUTANT.findall(log)} - {0}


def _affected(site: Site) -> tuple[list[Function], list[Function]]:
    """The functions that need a renamed copy, and those that need a copy of their body."""
    snippet, copied, callers = site.snippet, list[Function](), list[Function]()
    pending = [site.function]
    while pending:
        function = pending.pop()
        if function in copied or function in callers:
            continue
        if function.is_on_device or "constexpr" in function.head:
            copied.append(function)
            pending += [each for each in snippet.functions if _uses(function.name, snippet.of(each.node))]
        else:
            callers.append(function)
    return copied, callers


def _copy(site: Site, function: Function, names: Mapping[str, str], *, whole: bool) -> str:
    node = function.whole if whole else function.body
    edits = site.edits if function is site.function else ()
    moved = (Edit(start - node.start_byte, end - node.start_byte, text) for start, end, text in edits)
    text = edited(site.snippet.of(node), moved)
    return re.sub(r"(?<![.\w])\w+", lambda word: names.get(word[0], word[0]), text)


def _marked(text: str, variant: int) -> str:
    """So that a compiler's error names the mutant."""
    return f'\n#line 1 "mutant{variant}.src"\n{text}\n#line 1 "mutant0.src"\n'


def _uses(name: str, text: str) -> int:
    return len(re.findall(rf"\b{re.escape(name)}\b", text))


def _calls(name: str, text: str) -> int:
    """Declarations too, but not a Python variable or a module of that name."""
    return len(re.findall(rf"(?<![.\w]){re.escape(name)}\s*[(<]|&\s*{re.escape(name)}\b", text))


def _without_comments(snippet: Snippet, functions: Sequence[Function]) -> str:
    """And without these functions."""
    nodes = [each.node for each in functions]
    nodes += [each for each in walk(snippet.root, stop_at=("function_definition",)) if each.type == "comment"]
    return edited(snippet.text, (Edit(node.start_byte, node.end_byte, " ") for node in nodes))


def _stands_alone(function: Function) -> bool:
    """It is no member of a class, and no conditional hides the variable's declaration."""
    return function.name.isidentifier() and all(each.type in _SCOPES for each in ancestors(function.whole))


def _has_state(snippet: Snippet) -> bool:
    """A variable outside all functions would carry one mutant's doings over to the next."""
    return any(
        node.type == "declaration"
        and not re.search(r"\b(const|constexpr|__shared__)\b", snippet.of(node))
        and not any(each.type == "function_declarator" for each in walk(node))
        for node in walk(snippet.root, stop_at=("function_definition", "declaration"))
    )
