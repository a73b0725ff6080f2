"""What the API's page says besides the routes' own signatures: an introduction, examples and errors."""

from typing import Any

from fastapi import Body

from assay.remote.protocol import Error

Responses = dict[int | str, dict[str, Any]]

INTRODUCTION = """
Submit a candidate to a listed problem, and follow it until its verdict:

```sh
SERVER=http://127.0.0.1:8000
curl $SERVER/v1/submissions -H "Authorization: Bearer $ASSAY_API_KEY" \\
  -H 'Content-Type: application/json' -d '{"problem": "softmax",
  "candidates": [{"text": "def kernel(x):\\n    return x.softmax(-1)"}]}'
curl -N $SERVER/v1/submissions/ID/events -H "Authorization: Bearer $ASSAY_API_KEY"
```

`ID` is in the first answer, and `GET /v1/problems` names the problems. A server without keys needs no
`Authorization`. In the schemas, required fields have a star. An error's body is `{"error": "the cause"}`.
"""

_MEANINGS = {
    400: "A value is wrong, or a problem cannot be judged",
    401: "The key is missing or not valid",
    403: "The key's role does not allow it",
    404: "There is no such thing, or it is another client's",
    409: "It does not fit the present state",
    413: "The request is too large",
    422: "A required field is missing, or a field has the wrong type",
    429: "Too many requests, streams or unfinished submissions. Wait, and send it again",
    503: "The server cannot do it now, for instance on a full disk. Nothing was stored",
}
_ON_ANY_ROUTE = (401, 429, 503)
NOT_MODIFIED: Responses = {304: {"description": "The ETag in If-None-Match is still right"}}

_KERNEL = "def kernel(x):\n    return x.softmax(-1)\n"
_PROBLEM = """import torch

def inputs(rows=64):
    return (torch.randn(rows, 1000),)

def reference(x):
    return torch.softmax(x, -1)
"""


def errors(*statuses: int, more: dict[int, str] | None = None) -> Responses:
    """`more` has those whose meaning is the route's own."""
    meanings = {status: _MEANINGS[status] for status in (*statuses, *_ON_ANY_ROUTE)} | (more or {})
    described: Responses = {
        each: {"model": Error, "description": meanings[each]} for each in sorted(meanings)
    }
    return described | {"4XX": {"model": Error, "description": "Another error, with its cause"}}


def _examples(**values: dict[str, Any]) -> Any:
    """Swagger UI would otherwise make one up, with every field in it, which the server refuses."""
    return Body(
        openapi_examples={
            name: {"summary": name.replace("_", " "), "value": each} for name, each in values.items()
        }
    )


SUBMISSION = _examples(
    a_listed_problem={"problem": "softmax", "candidates": [{"name": "mine", "text": _KERNEL}]},
    a_problem_of_your_own={"problem_text": _PROBLEM, "candidates": [{"text": _KERNEL}]},
)
PROBLEM = _examples(a_problem={"name": "my_softmax", "text": _PROBLEM, "statement": "Softmax over each row."})
PROBLEM_CHANGE = _examples(a_new_statement={"statement": "Softmax over each row of `x`."})
HIDDEN_VERSION = _examples(
    more_workloads={"text": _PROBLEM + '\nWORKLOADS = [{"rows": 64}, {"rows": 777}]\n'}
)
RULES = _examples(ten_a_day={"deadline": "2099-01-31T18:00:00Z", "quota": 10, "quota_hours": 24})
