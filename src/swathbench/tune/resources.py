"""What each trial gets, and whether a cluster can ever give it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from swathbench.platform.errors import InputError
from swathbench.platform.study.schema import Resources
from swathbench.platform.threads import thread_limit

MOST_THREADS = 4


@dataclass(frozen=True)
class Node:
    """A machine that a cluster has, or can start `count` of. `most_threads` is what `OMP_NUM_THREADS` allows there."""

    cpus: int
    gpus: int
    count: int = 1
    most_threads: int | None = None


@dataclass(frozen=True)
class Request:
    """A trial: `processes` of them, each with so many CPU threads and such a share of a GPU."""

    processes: int
    cpus: int
    gpus: float

    def slots(self, nodes: Sequence[Node]) -> int:
        """How many such trials the nodes hold at once."""

        def held(node: Node) -> int:
            return min(node.cpus // self.cpus, node.gpus * int(1 / self.gpus + 1e-9) if self.gpus else node.cpus)

        return sum(held(node) * node.count for node in nodes) // self.processes

    def shares_a_device(self, nodes: Sequence[Node]) -> bool:
        """Whether two such trials can be on one GPU or, if they use none, on one machine."""
        return self.gpus < 1 if self.gpus else any(node.cpus >= 2 * self.cpus * self.processes for node in nodes)


def choose_request(asked: Resources, nodes: Sequence[Node], network: bool) -> Request:
    """Fills in what the study left out, or refuses what the nodes can never give.

    By default a network gets a GPU to itself, so that its times mean something, and the cores are shared out evenly, up
    to four a process. The thread count changes a sum's rounding, so it depends on the machine and never on how many
    runs there are: the same seed gives the same result alone, in a study, and with `--in-process`.
    """
    gpus = asked.gpus if asked.gpus is not None else float(any(node.gpus for node in nodes))
    gpus = gpus if network else 0
    processes, share = (int(gpus), 1.0) if gpus > 1 else (1, gpus)
    hosts = [node for node in nodes if node.cpus and (node.gpus or not share)]
    cpus = max(1, asked.cpus // processes) if asked.cpus else min((_threads(node, share) for node in hosts), default=1)
    request = Request(processes, cpus, share)
    if not request.slots(nodes):
        have = ", ".join(f"{node.count} × ({node.cpus} CPUs, {node.gpus} GPUs)" for node in nodes)
        raise InputError(
            f"resources: a trial needs {cpus * processes} CPUs and {gpus:g} GPUs, which these machines can never give: "
            f"{have}. Ask for less, or leave resources out."
        )
    return request


def _threads(node: Node, gpu_share: float) -> int:
    most = min(MOST_THREADS, node.most_threads or MOST_THREADS)
    if gpu_share:
        return max(1, min(most, int(node.cpus * gpu_share / node.gpus)))
    return node.cpus // math.ceil(node.cpus / most)


def this_machine() -> Node:
    """The cores that this process may use, within a container's quota, and the GPUs that PyTorch can."""
    import torch
    from joblib import cpu_count

    return Node(cpu_count(), torch.cuda.device_count(), most_threads=thread_limit())
