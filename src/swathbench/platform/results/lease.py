"""Lets a study have one driver at a time, however the store is named and from whichever machine.

MLflow has no locks. So a driver sets a tag of its own on the experiment, and then reads all such tags: of two that
start at once, at least one sees the other and steps back. A tag counts while it is renewed and its process lives.
"""

import json
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace

import psutil

from swathbench.platform.errors import InputError
from swathbench.platform.results.records import Tag
from swathbench.platform.results.store import Store

_RENEW_EVERY_S = 20
_EXPIRES_AFTER_S = 120
_TRIES = 3


@dataclass(frozen=True)
class Driver:
    """A process that runs a study. `database` tells a results folder from a copy that was made meanwhile."""

    host: str
    pid: int
    started: float
    database: str | None
    renewed: float

    def is_alive(self, store: Store) -> bool:
        """On another machine, only the renewals tell."""
        if time.time() - self.renewed > _EXPIRES_AFTER_S:
            return False
        if self.host != socket.gethostname():
            return True
        if self.database and store.home.database and self.database != _file_id(store):
            return False
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            return abs(process.create_time() - self.started) < _RENEW_EVERY_S and process.status() != "zombie"
        return False


def running_driver(store: Store, experiment: str) -> Driver | None:
    """The study's driver, if it has one."""
    return next((driver for driver in _drivers(store, experiment).values() if driver and driver.is_alive(store)), None)


@contextmanager
def only_driver(store: Store, experiment: str, study: str) -> Iterator[None]:
    """Refuses a study that has a driver, and keeps others from starting meanwhile."""
    tag, process = f"{Tag.DRIVER}{uuid.uuid4().hex}", psutil.Process()
    driver = Driver(socket.gethostname(), process.pid, process.create_time(), _file_id(store), 0)
    ended = threading.Event()

    def renew() -> None:
        store.tag_experiment(experiment, tag, json.dumps(asdict(replace(driver, renewed=time.time()))))

    def keep_renewing() -> None:
        while not ended.wait(_RENEW_EVERY_S):
            with suppress(Exception):  # a store that is away; the outbox says so
                renew()

    def withdraw(name: str) -> None:
        with suppress(Exception):  # it expires by itself
            store.tag_experiment(experiment, name, None)

    renewer = threading.Thread(target=keep_renewing, daemon=True)
    try:
        for tries_left in reversed(range(_TRIES)):
            renew()
            others = {name: other for name, other in _drivers(store, experiment).items() if name != tag}
            if not (rival := next((other for other in others.values() if other and other.is_alive(store)), None)):
                break
            withdraw(tag)
            if not tries_left:
                raise InputError(_already_running(study, rival))
            time.sleep(random.SystemRandom().uniform(0, 0.5))  # the other may be stepping back too
        for name in others:
            withdraw(name)
        renewer.start()
        yield
    finally:
        ended.set()
        if renewer.is_alive():
            renewer.join()
        withdraw(tag)


def _drivers(store: Store, experiment: str) -> dict[str, Driver | None]:
    drivers: dict[str, Driver | None] = {}
    for name, value in store.experiment_tags(experiment).items():
        if name.startswith(Tag.DRIVER):
            drivers[name] = None
            with suppress(ValueError, TypeError):
                drivers[name] = Driver(**json.loads(value))
    return drivers


def _file_id(store: Store) -> str | None:
    if not store.home.database:
        return None
    status = store.home.database.stat()
    return f"{status.st_dev}:{status.st_ino}"


def _already_running(study: str, driver: Driver) -> str:
    message = f"the study '{study}' is already running, as process {driver.pid} on {driver.host}."
    if driver.host != socket.gethostname():
        message += f" If that was killed, its claim ends within {_EXPIRES_AFTER_S} seconds."
    return f"{message} Follow it with: swathbench status"
