"""Keep as many actors as the cluster has room for. Those that wait for room make an autoscaler add nodes."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import ray

from reelseek.errors import ReelseekError

FALSE_STARTS = 3  # per actor, before any has started
MAX_CPU_CORES = 4  # per actor, which has one copy of the model
# A CPU actor holds nearly all of its cores. What is left over never adds up to another actor, so tasks always fit.
HELD, TOKEN_CPUS = 0.995, 0.001
RESIZE_EVERY_S = 1.0
IDLE_S = 20.0
EMPTY_S = 1800.0


@dataclass(eq=False)
class Member:
    actor: Any
    call: Any  # the answer that it owes, if any
    on_gpu: bool
    started: bool = False
    leaving: bool = False
    held: dict[Any, Any] = field(default_factory=dict)  # its work
    busy_at: float = field(default_factory=time.monotonic)


class ActorPool:
    """Keeps one actor per GPU, or CPU actors while there is none.

    `spawn` gets Ray's options and the cores, or None for a share of the node's, and gives an actor and its first call.
    """

    def __init__(
        self, spawn: Callable[[dict[str, Any], int | None], tuple[Any, Any]], elastic: bool, one_per_node: bool = False
    ) -> None:
        """Start empty. With `one_per_node`, a CPU actor uses all of a node's cores, which tasks get while it rests."""
        self.members: list[Member] = []
        self._spawn, self._elastic, self._one_per_node = spawn, elastic, one_per_node
        self._resized_at, self._served_at = -math.inf, time.monotonic()
        self.cpus = self._false_starts = 0

    def answered(self, wait_s: float, also: Iterable[Any] = ()) -> list[Member]:
        """Return the members whose calls have returned, after waiting for one of those or one of `also`."""
        calls = {member.call: member for member in self.members if member.call is not None}
        if not (awaited := [*calls, *also]):
            time.sleep(wait_s)
        ray.wait(awaited, timeout=wait_s)
        return [calls[call] for call in ray.wait(list(calls), num_returns=len(calls), timeout=0)[0]] if calls else []

    def on_death(self, member: Member, error: Exception) -> list[Any]:
        """Drop a dead member, and return the work that it held."""
        self.dismiss(member)
        self._false_starts = 0 if member.started or any(m.started for m in self.members) else self._false_starts + 1
        if self._false_starts > FALSE_STARTS * (len(self.members) + 1):
            raise ReelseekError(f"no worker could start: {error}")
        return list(member.held.values())

    def resize(self, waiting: int, hurry: bool) -> None:
        """Add and drop actors. `waiting` more could be given work. With `hurry`, ask for more than the cluster has."""
        if (now := time.monotonic()) < self._resized_at + RESIZE_EVERY_S:
            return
        self._resized_at = now
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        sizes, gpus = [int(node.get("CPU", 0)) for node in nodes], sum(int(node.get("GPU", 0)) for node in nodes)
        self.cpus = sum(sizes)
        cores = next(n for n in range(MAX_CPU_CORES, 0, -1) if (math.gcd(*sizes) or 1) % n == 0)
        started = [member for member in self.members if member.started]
        self._served_at = now if started or not waiting else self._served_at
        if now > self._served_at + EMPTY_S:
            raise ReelseekError(f"Ray has had no free GPU or cores for this job for {EMPTY_S / 60:.0f} minutes")
        for member in started:
            member.busy_at = now if member.held or waiting else member.busy_at
            member.leaving = not member.on_gpu and any(other.on_gpu for other in started)
            if not member.held and (member.leaving or now > member.busy_at + IDLE_S):
                self.dismiss(member)
        spare = max(len(started), 1) if self._elastic and (hurry or not started) else 0
        self._keep(True, gpus + (spare if gpus else min(spare, 1)), waiting, None)
        if self._one_per_node:  # a spare one would start beside another, and not on a new node
            self._keep(False, 0 if gpus else sum(map(bool, sizes)) or spare, waiting, None)
        else:
            self._keep(False, 0 if gpus else self.cpus // cores + spare, waiting, cores)

    def _keep(self, on_gpu: bool, wanted: int, waiting: int, cores: int | None) -> None:
        own = [member for member in self.members if member.on_gpu == on_gpu]
        pending = [member for member in own if not member.started]
        more = max(min(wanted - len(own) + len(pending), waiting), 0)
        for member in pending[more:]:
            self.dismiss(member)
        held = HELD * cores if cores else TOKEN_CPUS
        options = {"num_gpus": int(on_gpu), "num_cpus": held, "scheduling_strategy": "SPREAD"}
        self.members += [Member(*self._spawn(options, cores), on_gpu) for _ in range(more - len(pending))]

    def dismiss(self, member: Member) -> None:
        self.members.remove(member)
        ray.kill(member.actor)

    def close(self) -> None:
        for member in list(self.members):
            self.dismiss(member)


def share_of_cores() -> int:
    """Return the cores of this worker's node, divided among the node's GPUs."""
    here = ray.get_runtime_context().get_node_id()
    resources = next(node["Resources"] for node in ray.nodes() if node["NodeID"] == here)
    return max(int(resources.get("CPU", 1) // resources.get("GPU", 1)), 1)


def cluster_cpus() -> int:
    return int(ray.cluster_resources().get("CPU", 0))
