"""/v1/problems"""

from fastapi import APIRouter

from assay.remote.protocol import Leaderboard, Name, NewProblem, ProblemDetails, ProblemList
from assay.service import intake
from assay.service.catalogue import edition
from assay.service.keys import Caller
from assay.service.leaderboard import leaderboard
from assay.service.office import ERRORS, TheCaller, TheOffice
from assay.service.refusals import Forbidden

router = APIRouter(prefix="/v1/problems", tags=["Problems"], responses=ERRORS)


@router.get("")
def list_problems(office: TheOffice, _: TheCaller) -> ProblemList:
    return ProblemList(problems=office.catalogue.listed())


@router.post("", status_code=201)
def add_problem(new: NewProblem, office: TheOffice, caller: TheCaller) -> ProblemDetails:
    """For administrators. Its code runs in a sandbox, and first when a candidate comes."""
    _check_is_admin(caller)
    intake.digest(new)
    intake.check_size("The problem", new.text, new.starter)
    office.catalogue.add(new)
    return office.catalogue.details(new.name)


@router.get("/{name}")
def get_problem(name: Name, office: TheOffice, _: TheCaller) -> ProblemDetails:
    return office.catalogue.details(name)


@router.delete("/{name}", status_code=204)
def remove_problem(name: Name, office: TheOffice, caller: TheCaller) -> None:
    """For administrators. Submissions to it keep their verdicts."""
    _check_is_admin(caller)
    office.catalogue.remove(name)


@router.get("/{name}/leaderboard")
def get_leaderboard(name: Name, office: TheOffice, _: TheCaller) -> Leaderboard:
    """Each entrant's best submission under the problem's present text and options, for each device."""
    return leaderboard(office.database, name, edition(office.catalogue.offer(name).job()))


def _check_is_admin(caller: Caller) -> None:
    if caller.role != "admin":
        raise Forbidden("Only an administrator's key adds or removes problems.")
