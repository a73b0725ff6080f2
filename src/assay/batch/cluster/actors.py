"""Keeps an actor on each usable node of a Ray cluster, as nodes come and go."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from assay.batch.cluster.node import BuildingNode, JudgingNode, NodeInfo
from assay.sandbox.policy import lacking_for_untrusted_problems
from assay.text import one_line, shortened
from assay.verdict import CHECKS_VERSION, Note

BUILD_ONLY = "assay_build_only"
"""A node that has this Ray resource never judges."""
_REFRESH_S = 2.0
_MOST_STARTS = 3

_Slot = tuple[str, int]
"""A node, and the number of one of its GPUs."""


@dataclass(eq=False)
class NodeActor:
    name: str
    judges: bool
    actor: Any
    pending_info: Any
    info: NodeInfo | None = None
    load: int = 0

    @property
    def spare_capacity(self) -> int:
        return self.info.max_in_flight - self.load if self.info else 0


def has_gpus() -> bool:
    return any(node["Alive"] and node["Resources"].get("GPU") for node in ray.nodes())


class NodeActors:
    def __init__(
        self, target: str, workers: int | None, warn: Callable[[Note], None], *, untrusted_problems: bool
    ) -> None:
        self._untrusted_problems = untrusted_problems
        self._target = target
        self._workers = workers
        self._warn = warn
        self._nodes: dict[_Slot, NodeActor] = {}
        self._starts: Counter[_Slot] = Counter()
        self._refreshed = -_REFRESH_S

    def judges(self) -> list[NodeActor]:
        """Also those that are starting, or wait for another job to free their GPU."""
        return [node for node in self._nodes.values() if node.judges]

    def builders(self) -> list[NodeActor]:
        return [node for node in self._nodes.values() if not node.judges]

    def refresh(self) -> None:
        if time.monotonic() - self._refreshed > _REFRESH_S:
            self._refreshed = time.monotonic()
            alive = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
            for (node_id, _), node in list(self._nodes.items()):
                if node_id not in alive:
                    self.drop(node, "Its node has left the cluster.")
            for machine in alive.values():
                self._start_actors(machine)
        for slot, node in list(self._nodes.items()):
            if node.info is None and ray.wait([node.pending_info], timeout=0)[0]:
                self._admit(slot, node)

    def drop(self, node: NodeActor, cause: object) -> None:
        for slot in [slot for slot, each in self._nodes.items() if each is node]:
            del self._nodes[slot]
            ray.kill(node.actor)
            last_line = shortened(one_line(str(cause).strip().rpartition("\n")[2]), 300)
            self._warn(Note(id="node-lost", message=f"{node.name} is not used: {last_line}"))

    def stop_all(self) -> None:
        while self._nodes:
            ray.kill(self._nodes.popitem()[1].actor)

    def _start_actors(self, node: dict[str, Any]) -> None:
        resources = node["Resources"]
        gpus = int(resources.get("GPU", 0)) if self._target == "cuda" else 0
        if not (gpus or resources.get("CPU")):  # a head that is to do no work
            return
        judges = bool(gpus or self._target != "cuda") and BUILD_ONLY not in resources
        for slot in ((node["NodeID"], number) for number in range(gpus if judges and gpus else 1)):
            if slot in self._nodes or self._starts[slot] >= _MOST_STARTS:
                continue
            self._starts[slot] += 1
            kind: Any = ray.remote(JudgingNode if judges else BuildingNode)
            here = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            placed = kind.options(num_cpus=0, num_gpus=int(judges and gpus > 0), scheduling_strategy=here)
            actor = placed.remote(self._target, *((self._workers, max(gpus, 1)) if judges else ()))
            name = f"Node {node['NodeID'][:8]} on {node['NodeManagerHostname']}"
            self._nodes[slot] = NodeActor(name, judges, actor, actor.describe.remote())

    def _admit(self, slot: _Slot, node: NodeActor) -> None:
        try:
            info: NodeInfo = ray.get(node.pending_info)
        except RayError as error:
            return self.drop(node, error)
        unsupported_reason = info.unsupported_reason
        if info.checks_version != CHECKS_VERSION:
            unsupported_reason = "It has another version of Assay."
        elif self._untrusted_problems and (lacking := lacking_for_untrusted_problems(info.layers)):
            unsupported_reason = f"Its sandbox lacks {lacking}."
        if unsupported_reason:
            self._starts[slot] = _MOST_STARTS
            return self.drop(node, unsupported_reason)
        node.info = info
        return None
