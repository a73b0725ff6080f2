"""`assay library`"""

import json
from typing import Annotated

from assay.cli.options import Json, argument
from assay.cli.output import print_json


def library(
    only: Annotated[str, argument("An id, or a pattern such as 'gemm-*'.", "GLOB")] = "*",
    *,
    as_json: Json = False,
) -> None:
    """List the AArch64 problems, or print the C source of one."""
    import assay

    found = assay.library(only)
    if as_json:
        print_json(json.dumps(found))
    else:
        print(found[only].rstrip() if only in found else "\n".join(found))
