"""/v1/problems"""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query

from assay.remote.contest import (
    ContestRules,
    HiddenVersion,
    ListedProblem,
    ListedProblemDetails,
    NewHiddenVersion,
    NewProblem,
    ProblemChange,
    ProblemList,
)
from assay.remote.protocol import Name, RequestOptions
from assay.service.contest import rules
from assay.service.errors import NotFound
from assay.service.http import openapi, parsing
from assay.service.http.openapi import errors
from assay.service.http.state import AdminDep, AppState, CallerDep, StateDep
from assay.service.problems.listing import Listing
from assay.text import one_line

router = APIRouter(prefix="/v1/problems", tags=["Problems"])

Entrant = Annotated[str, Query(max_length=200, description="Without keys, the name whose quota to show.")]


@router.get("", responses=errors())
def list_problems(state: StateDep, caller: CallerDep, entrant: Entrant = "") -> ProblemList:
    name = caller.name or one_line(entrant)
    return ProblemList(
        problems=[ListedProblem(**_facts(state, each, name)) for each in state.catalogue.all()]
    )


@router.post("", status_code=201, responses=errors(400, 403, 413, 422, more={409: "The name is taken"}))
def add_problem(
    new: Annotated[NewProblem, openapi.PROBLEM], state: StateDep, caller: AdminDep
) -> ListedProblemDetails:
    """For administrators. It is first run in a sandbox, as by `assay check`, and refused if it is broken."""
    parsing.digest(new)
    parsing.check_size("The problem", new.text, new.starter, new.statement)
    parsing.check_size("The hidden version", new.hidden_text or "")
    return _details(state, state.catalogue.add(new, state.scheduler), caller.name)


@router.get("/{name}", responses=errors(404))
def get_problem(
    name: Name, state: StateDep, caller: CallerDep, entrant: Entrant = ""
) -> ListedProblemDetails:
    return _details(state, state.catalogue.current(name), caller.name or one_line(entrant))


@router.patch("/{name}", responses=errors(400, 403, 404, 413, 422, more={409: "It lies in a folder"}))
def change_problem(
    name: Name, change: Annotated[ProblemChange, openapi.PROBLEM_CHANGE], state: StateDep, caller: AdminDep
) -> ListedProblemDetails:
    """For administrators. Its rules, its hidden version and its entries stay. A new text is checked first."""
    parsing.digest(change)
    parsing.check_size("The problem", *change.model_dump(exclude_none=True).values())
    return _details(state, state.catalogue.change(name, change, state.scheduler), caller.name)


@router.delete("/{name}", status_code=204, responses=errors(403, 404, more={409: "It lies in a folder"}))
def remove_problem(name: Name, state: StateDep, _: AdminDep) -> None:
    """For administrators. Its rules and its hidden version go too. Submissions keep their verdicts."""
    state.catalogue.remove(name)


@router.put("/{name}/rules", responses=errors(403, 404, 422))
def set_rules(
    name: Name, new: Annotated[ContestRules, openapi.RULES], state: StateDep, caller: AdminDep
) -> ListedProblemDetails:
    """For administrators. Replaces the deadline and the quota, which hold for every role."""
    listing = state.catalogue.find(name)
    rules.set_rules(state.database, name, new)
    return _details(state, listing, caller.name)


@router.get("/{name}/hidden", responses=errors(403, 404))
def get_hidden_version(name: Name, state: StateDep, _: AdminDep) -> HiddenVersion:
    """For administrators. The version of the problem that its final judging uses."""
    listing = state.catalogue.current(name)
    if not (hidden := listing.hidden):
        raise NotFound(f"{name} has no hidden version.")
    return HiddenVersion(
        text=hidden.template.problem.source.text,
        workloads=list(hidden.finding.workloads),
        health=hidden.finding.health,
        health_reason=hidden.finding.reason,
        removable=not listing.has_hidden_folder,
    )


@router.put("/{name}/hidden", responses=errors(400, 403, 404, 413, 422, more={409: "It lies in a folder"}))
def set_hidden_version(
    name: Name, new: Annotated[NewHiddenVersion, openapi.HIDDEN_VERSION], state: StateDep, caller: AdminDep
) -> HiddenVersion:
    """For administrators. It is checked like a new problem. The current board stays as it is."""
    parsing.digest(new)
    parsing.check_size("The hidden version", new.text)
    state.catalogue.set_hidden(name, new.text, state.scheduler)
    return get_hidden_version(name, state, caller)


@router.delete(
    "/{name}/hidden", status_code=204, responses=errors(403, 404, more={409: "It lies in a folder"})
)
def remove_hidden_version(name: Name, state: StateDep, _: AdminDep) -> None:
    """For administrators."""
    state.catalogue.set_hidden(name, None, state.scheduler)


def _facts(state: AppState, listing: Listing, entrant: str) -> dict[str, Any]:
    in_force, finding = rules.rules_of(state.database, listing.name), listing.public.finding
    return {
        "name": listing.name,
        "format": listing.public.problem.format,
        "summary": listing.description.summary,
        "health": finding.health,
        "health_reason": finding.reason,
        **dict(in_force),
        "is_open": rules.is_open(in_force),
        "quota_left": rules.quota_left(state.database, listing.name, in_force, entrant),
        "has_hidden": listing.hidden is not None,
        "removable": listing.is_added,
    }


def _details(state: AppState, listing: Listing, entrant: str) -> ListedProblemDetails:
    template = listing.public.template
    return ListedProblemDetails(
        **_facts(state, listing, entrant) | asdict(listing.description.on(state.scheduler.target)),
        text=template.problem.source.text,
        workloads=list(listing.public.finding.workloads),
        options=RequestOptions.of(template.options),
    )
