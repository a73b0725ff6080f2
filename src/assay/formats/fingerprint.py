"""Recognises a problem wherever its files are moved, and whatever options it is read with."""

import hashlib

from assay.problem import Problem


def fingerprint(problem: Problem) -> str:
    """Of its main file and its Python files. White space does not count, since editors change it."""
    modules = sorted(each for each in problem.source.companions.items() if each[0].endswith(".py"))
    words = [problem.source.text.split(), *(text.split() for _, text in modules)]
    return hashlib.sha256(ascii(words).encode()).hexdigest()
