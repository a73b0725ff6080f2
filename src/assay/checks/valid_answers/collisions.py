"""Two writes to one place, of which torch leaves open which stays."""

from typing import Any

import torch

from assay.checks.observer import OperatorObserver

# Each counts the writes of the operator that it is named after.
_ADDING_FORMS: dict[str, Any] = {
    "index_put": lambda counts, indices, *_: torch.ops.aten.index_put_(
        counts, indices, counts.new_ones(()), True
    ),
    "scatter": lambda counts, dim, index, source: counts.scatter_add_(
        dim, index, counts.new_ones(index.shape)
    ),
    "index_copy": lambda counts, dim, index, source: counts.index_add_(
        dim, index, counts.new_ones(source.shape)
    ),
    "put": lambda counts, index, *_: counts.put_(index, counts.new_ones(index.shape), True),
}


class CollidingWrites(OperatorObserver):
    """Notices a scatter that writes twice to one place."""

    found = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name, kind = func.overloadpacket.__name__.strip("_"), func._overloadname
        accumulates = (kwargs or {}).get("accumulate") or (len(args) > 3 and args[3] is True)
        if name in _ADDING_FORMS and kind in ("default", "src") and not accumulates:
            counts = torch.zeros(args[0].shape, device=args[0].device)
            self.found |= bool((_ADDING_FORMS[name](counts, *args[1:]) > 1).any())
        return result
