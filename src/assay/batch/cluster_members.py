"""Keeps an actor on each usable node of a Ray cluster, as nodes come and go."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from assay.batch.cluster_node import BuildingNode, Greeting, JudgingNode
from assay.sandbox.policy import lacking_for_untrusted_problems
from assay.text import one_line, shortened
from assay.verdict import CHECKS_VERSION, Note

BUILD_ONLY = "assay_build_only"
"""A node that has this Ray resource never judges."""
_LOOK_EVERY_S = 2.0
_MOST_STARTS = 3

_Post = tuple[str, int]
"""A node, and the number of one of its GPUs."""


@dataclass(eq=False)
class Member:
    name: str
    judges: bool
    actor: Any
    greeting_to_come: Any
    greeting: Greeting | None = None
    load: int = 0

    @property
    def room(self) -> int:
        return self.greeting.max_in_flight - self.load if self.greeting else 0


def has_gpus() -> bool:
    return any(node["Alive"] and node["Resources"].get("GPU") for node in ray.nodes())


class Members:
    def __init__(
        self, target: str, workers: int | None, warn: Callable[[Note], None], *, untrusted_problems: bool
    ) -> None:
        self._for_strangers = untrusted_problems
        self._target = target
        self._workers = workers
        self._warn = warn
        self._members: dict[_Post, Member] = {}
        self._starts: Counter[_Post] = Counter()
        self._looked = -_LOOK_EVERY_S

    def judges(self) -> list[Member]:
        """Also those that are starting, or wait for another job to free their GPU."""
        return [member for member in self._members.values() if member.judges]

    def builders(self) -> list[Member]:
        return [member for member in self._members.values() if not member.judges]

    def refresh(self) -> None:
        if time.monotonic() - self._looked > _LOOK_EVERY_S:
            self._looked = time.monotonic()
            alive = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
            for (node_id, _), member in list(self._members.items()):
                if node_id not in alive:
                    self.lose(member, "Its node has left the cluster.")
            for node in alive.values():
                self._man(node)
        for post, member in list(self._members.items()):
            if member.greeting is None and ray.wait([member.greeting_to_come], timeout=0)[0]:
                self._welcome(post, member)

    def lose(self, member: Member, cause: object) -> None:
        for post in [post for post, each in self._members.items() if each is member]:
            del self._members[post]
            ray.kill(member.actor)
            last_line = shortened(one_line(str(cause).strip().rpartition("\n")[2]), 300)
            self._warn(Note(id="node-lost", message=f"{member.name} is not used: {last_line}"))

    def dismiss_all(self) -> None:
        while self._members:
            ray.kill(self._members.popitem()[1].actor)

    def _man(self, node: dict[str, Any]) -> None:
        resources = node["Resources"]
        gpus = int(resources.get("GPU", 0)) if self._target == "cuda" else 0
        if not (gpus or resources.get("CPU")):  # a head that is to do no work
            return
        judges = bool(gpus or self._target != "cuda") and BUILD_ONLY not in resources
        for post in ((node["NodeID"], number) for number in range(gpus if judges and gpus else 1)):
            if post in self._members or self._starts[post] >= _MOST_STARTS:
                continue
            self._starts[post] += 1
            kind: Any = ray.remote(JudgingNode if judges else BuildingNode)
            here = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            placed = kind.options(num_cpus=0, num_gpus=int(judges and gpus > 0), scheduling_strategy=here)
            actor = placed.remote(self._target, *((self._workers, max(gpus, 1)) if judges else ()))
            name = f"Node {node['NodeID'][:8]} on {node['NodeManagerHostname']}"
            self._members[post] = Member(name, judges, actor, actor.greet.remote())

    def _welcome(self, post: _Post, member: Member) -> None:
        try:
            greeting: Greeting = ray.get(member.greeting_to_come)
        except RayError as error:
            return self.lose(member, error)
        obstacle = greeting.obstacle
        if greeting.checks_version != CHECKS_VERSION:
            obstacle = "It has another version of Assay."
        elif self._for_strangers and (lacking := lacking_for_untrusted_problems(greeting.layers)):
            obstacle = f"Its sandbox lacks {lacking}."
        if obstacle:
            self._starts[post] = _MOST_STARTS
            return self.lose(member, obstacle)
        member.greeting = greeting
        return None
