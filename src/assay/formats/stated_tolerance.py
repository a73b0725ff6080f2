"""A tolerance as a problem's author writes it: one number for both parts, or `atol` and `rtol`."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, model_validator

from assay.formats.documents import Document

_Bound = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class StatedTolerance(Document):
    model_config = Document.model_config | {"extra": "forbid"}

    atol: _Bound = 0.0
    rtol: _Bound = 0.0

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, given: Any) -> Any:
        if isinstance(given, bool) or not isinstance(given, Mapping | int | float | str | cls) or given == {}:
            raise ValueError(f"it must be a number, or have the keys atol and rtol, and is {given!r}")
        return {"atol": given, "rtol": given} if isinstance(given, int | float | str) else given
