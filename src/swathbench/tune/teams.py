"""Gives a trial that asked for several GPUs a process on each.

The trial's own actor is rank 0, and starts the others in its placement group. Ray Train is not used: with the dashboard
off, its workers keep their resources after an early stop.
"""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import psutil
import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy
from torch import distributed
from torch._C._distributed_c10d import Store, TCPStore

from swathbench.platform.runner import run_job
from swathbench.platform.training.team import ALONE, Team
from swathbench.tune.parcel import Parcel, has_gpu
from swathbench.tune.worker_process import Output, prepare_process

_JOIN = timedelta(minutes=5)
_EXPLAIN_S = 5


class _Helper:
    """Ranks 1 and up. Collective operations keep them in step with rank 0."""

    def ready(self) -> None:
        """Returns once the process has started and imported PyTorch."""

    def run(self, parcel: Parcel, team: Team, host: str, port: int) -> str | None:
        """Returns the traceback if the job failed here."""
        prepare_process()
        with (
            Output().captured(),
            parcel.opened() as job,
            _process_group(TCPStore(host, port, team.size, timeout=_JOIN), team),
        ):
            return run_job(job, parcel.request.cpus, has_gpu(), team).error


@contextmanager
def led_team(parcel: Parcel) -> Iterator[tuple[Team, Callable[[str], str]]]:
    """Yields rank 0's place, and a function that adds the other ranks' part to its traceback. Leaving ends them."""
    request = parcel.request
    if request.processes == 1:
        yield ALONE, lambda error: error
        return
    group, host = ray.util.get_current_placement_group(), ray.util.get_node_ip_address()
    assert group
    helper: Any = ray.remote(num_cpus=request.cpus, num_gpus=request.gpus)(_Helper)
    ranks = range(1, request.processes)
    helpers = [
        helper.options(scheduling_strategy=PlacementGroupSchedulingStrategy(group, rank)).remote() for rank in ranks
    ]
    try:
        ray.get([actor.ready.remote() for actor in helpers])
        # Left to itself the store would listen on every interface.
        listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        port = listener.getsockname()[1]
        store = TCPStore(
            host, port, request.processes, True, _JOIN, wait_for_workers=False, master_listen_fd=listener.detach()
        )
        runs = [
            it.run.remote(parcel, Team(rank, request.processes), host, port)
            for rank, it in zip(ranks, helpers, strict=True)
        ]

        def explain(error: str) -> str:
            # Raises if a helper's process died, so that the trial is started again instead of recorded as failed.
            ended, _ = ray.wait(runs, num_returns=len(runs), timeout=_EXPLAIN_S)
            return "\n".join([error, *(f"In another process of the trial:\n{it}" for it in ray.get(ended) if it)])

        with _process_group(store, team := Team(0, request.processes)):
            yield team, explain
    finally:
        for actor in helpers:
            ray.kill(actor)


@contextmanager
def _process_group(store: Store, team: Team) -> Iterator[None]:
    host = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == host for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    distributed.init_process_group("nccl" if has_gpu() else "gloo", store=store, rank=team.rank, world_size=team.size)
    try:
        yield
    finally:
        with suppress(RuntimeError):
            # NCCL's orderly shutdown would wait for ranks that an early stop left inside a collective operation.
            distributed.distributed_c10d._abort_process_group() if has_gpu() else distributed.destroy_process_group()
