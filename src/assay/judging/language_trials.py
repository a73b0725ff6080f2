"""Small, right candidates, whose verdicts show whether a language works on this machine."""

import importlib.machinery
import importlib.util
import shutil

from assay.judging.job import Job
from assay.judging.options import Options, Procedure
from assay.languages import Language

PROBLEM = """
import torch

def inputs():
    return [torch.randn(64, 128)]

def reference(x):
    return x + x
"""


def trial_jobs(language: Language, target: str) -> list[Job]:
    """Empty if the language cannot run on this target."""
    if target != "cuda" and not language.runs_on_cpu:
        return []
    only_imports = [f"import {language.package}\ndef kernel(x): return x + x"] if language.package else []
    jobs = (
        Job.from_text(PROBLEM, text, Options().with_target(target))
        for text in language.trials or only_imports
    )
    return [job.model_copy(update={"procedure": Procedure.SINGLE_CALL}) for job in jobs]


def lacks(language: Language) -> str:
    """What is plainly absent. Nothing is imported, since a broken package may crash or take minutes."""
    if language.package and not _is_installed(language.package):
        return f"{language.package} is not installed"
    if (library := language.headers) and not library.has(library.headers[0]):
        return f"{library.headers[0]} is not in {library.include_dirs[0]}"
    return next((f"{name} is not on the path" for name in language.programs if not shutil.which(name)), "")


def _is_installed(package: str) -> bool:
    top, *parts = package.split(".")
    spec = importlib.util.find_spec(top)
    for part in parts:
        folders = list((spec and spec.submodule_search_locations) or ())
        spec = importlib.machinery.PathFinder.find_spec(part, folders) if folders else None
    return bool(spec and spec.origin)  # a plain folder, such as a checkout of CUTLASS, has none
