"""/v1/problems"""

from fastapi import APIRouter

from assay.remote.protocol import Leaderboard, ListedProblemDetails, Name, NewProblem, ProblemList
from assay.service.catalogue import problem_version
from assay.service.errors import Forbidden
from assay.service.http import parsing
from assay.service.http.state import ERRORS, CallerDep, StateDep
from assay.service.keys import Caller
from assay.service.leaderboard import leaderboard

router = APIRouter(prefix="/v1/problems", tags=["Problems"], responses=ERRORS)


@router.get("")
def list_problems(state: StateDep, _: CallerDep) -> ProblemList:
    return ProblemList(problems=state.catalogue.listed())


@router.post("", status_code=201)
def add_problem(new: NewProblem, state: StateDep, caller: CallerDep) -> ListedProblemDetails:
    """For administrators. Its code runs in a sandbox, and first when a candidate comes."""
    _check_is_admin(caller)
    parsing.digest(new)
    parsing.check_size("The problem", new.text, new.starter)
    state.catalogue.add(new)
    return state.catalogue.details(new.name)


@router.get("/{name}")
def get_problem(name: Name, state: StateDep, _: CallerDep) -> ListedProblemDetails:
    return state.catalogue.details(name)


@router.delete("/{name}", status_code=204)
def remove_problem(name: Name, state: StateDep, caller: CallerDep) -> None:
    """For administrators. Submissions to it keep their verdicts."""
    _check_is_admin(caller)
    state.catalogue.remove(name)


@router.get("/{name}/leaderboard")
def get_leaderboard(name: Name, state: StateDep, _: CallerDep) -> Leaderboard:
    """Each entrant's best submission under the problem's present text and options, for each device."""
    return leaderboard(state.database, name, problem_version(state.catalogue.template(name).job()))


def _check_is_admin(caller: Caller) -> None:
    if caller.role != "admin":
        raise Forbidden("Only an administrator's key adds or removes problems.")
