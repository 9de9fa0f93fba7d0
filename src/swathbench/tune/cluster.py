"""Starts a private Ray on this machine, or joins a cluster. Nothing else may import Ray before this has run."""

import logging
import os
import secrets
import shutil
import signal
import site
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from swathbench.platform.errors import InputError
from swathbench.tune.resources import Node

USER_HOME = "SWATHBENCH_USER_HOME"
"""Tells the workers of a private Ray the home folder to take back."""

LAUNCHER_FILE = "ray_bootstrap_config.yaml"
"""Where, in the head's home folder, `ray up` leaves the cluster's configuration."""

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the current folder
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # a plugin's relative paths then mean what they do with --in-process
}
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # despite the name, this works on Linux too
# At Ray's default of 15, a worker gets a few percent of a core that any other busy program wants.
_USUAL_PRIORITY = {"RAY_worker_niceness": "0"}
# A socket's path may have 107 bytes, and Ray appends up to 64 to its folder.
_LONGEST_FOLDER = 43
_CONNECT_S = 10
_EXIT_S = 5


@contextmanager
def private_ray(machine: Node) -> Iterator[None]:
    """Runs Ray for a while: on loopback, with a token of its own, no telemetry and no cloud-metadata probe."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(scratch_folder()))
        stack.enter_context(environment(_ALWAYS | _LOOPBACK_ONLY | _USUAL_PRIORITY))
        import ray

        _refuse_second_session()
        stack.enter_context(loopback_ray())
        others, started = set(psutil.Process().children()), set[psutil.Process]()
        stack.callback(_shut_down, started)
        try:
            with environment(decoy_home(folder)), _own_termination_handler():
                ray.init(
                    "local",
                    num_cpus=machine.cpus,
                    num_gpus=machine.gpus,
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.CRITICAL,
                    _temp_dir=str(folder),
                )
        finally:
            started |= set(psutil.Process().children()) - others
        yield


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    """Joins the cluster that this machine is a node of, and leaves it running."""
    if "://" in address:
        raise InputError(f"--address {address}: run on a node of the cluster, with --address auto or HOST:PORT.")
    if address != "auto":
        host, _, port = address.rpartition(":")
        try:  # Ray itself would retry for minutes
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S).close()
        except (OSError, ValueError, OverflowError):
            raise InputError(f"no Ray cluster answers at {address}. Give the head's HOST:PORT, or auto.") from None
    with environment(_ALWAYS):
        import ray

        _refuse_second_session()
        try:
            with _own_termination_handler():
                ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
        except Exception as error:
            ray.shutdown()
            raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None
        try:
            yield
        finally:
            ray.shutdown()


def decoy_home(folder: Path) -> dict[str, str]:
    """Ray's head asks the cloud-metadata addresses where it is running unless its home has this file."""
    (folder / LAUNCHER_FILE).write_text("{}\n")
    return {
        "HOME": str(folder),
        "USERPROFILE": str(folder),
        USER_HOME: str(Path.home()),
        "PYTHONUSERBASE": site.getuserbase(),
    }


@contextmanager
def loopback_ray() -> Iterator[None]:
    """Applies the settings that Ray reads once, for the case that the user's program imported it first."""
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    settings = {"ENABLE_RAY_CLUSTER": False, "RAY_ENABLE_UV_RUN_RUNTIME_ENV": False}
    before = {name: getattr(ray_constants, name) for name in settings}
    vars(ray_constants).update(settings)
    try:
        with environment({"RAY_AUTH_TOKEN": secrets.token_hex(32)}):
            AuthenticationTokenLoader.instance().reset_cache()
            yield
    finally:
        AuthenticationTokenLoader.instance().reset_cache()
        vars(ray_constants).update(before)


@contextmanager
def scratch_folder() -> Iterator[str]:
    """A private temporary folder whose path is short enough for Ray's sockets."""
    fits = len(os.fsencode(tempfile.gettempdir())) + len("/swathbench-12345678") <= _LONGEST_FOLDER
    folder = tempfile.mkdtemp(prefix="swathbench-", dir=None if fits or os.name == "nt" else "/tmp")
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def environment(settings: Mapping[str, str]) -> Iterator[None]:
    """Sets environment variables for a while."""
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


@contextmanager
def _own_termination_handler() -> Iterator[None]:
    """Puts back the program's handler for SIGTERM, which `ray.init` replaces."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    if callable(handler) and signal.getsignal(signal.SIGTERM) is not handler:
        signal.signal(signal.SIGTERM, handler)


def _refuse_second_session() -> None:
    import ray

    if ray.is_initialized():
        raise InputError(
            "this program has already started Ray. Call ray.shutdown() first, and pass address= to join one."
        )


def _shut_down(started: set[psutil.Process]) -> None:
    """Ends what Ray started. `ray.shutdown` alone leaves workers and agents to notice by themselves."""
    import ray

    for process in list(started):
        with suppress(psutil.Error):
            started.update(process.children(recursive=True))
    try:
        ray.shutdown()
    finally:
        for process in started:
            with suppress(psutil.Error):
                process.kill()
        deadline = time.monotonic() + _EXIT_S
        while any(map(_is_alive, started)) and time.monotonic() < deadline:
            time.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
