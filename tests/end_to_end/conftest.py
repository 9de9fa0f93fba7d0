import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from support import COMMAND


def _allow_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a test run in the background inherits it ignored


class Driver(subprocess.Popen):
    """A command in the background, whose descendants are noted while it is waited for."""

    def __init__(self, number, *words):
        self.files = Path(f"driver{number}.out").resolve(), Path(f"driver{number}.err").resolve()
        with self.files[0].open("w") as out, self.files[1].open("w") as err:
            super().__init__(
                [*COMMAND, *map(str, words)], stdout=out, stderr=err, start_new_session=True, preexec_fn=_allow_ctrl_c
            )
        self.family, self.listening = {psutil.Process(self.pid)}, set()

    def observe(self):
        with suppress(psutil.Error):
            self.family.update(psutil.Process(self.pid).children(recursive=True))
        for process in self.family:
            with suppress(psutil.Error):
                self.listening.update(it.laddr.ip for it in process.net_connections() if it.status == "LISTEN")

    def finish(self):
        for _ in range(1200):
            self.observe()
            with suppress(subprocess.TimeoutExpired):
                return self.wait(0.5)
        raise AssertionError(f"the command did not end:\n{self.messages}")

    @property
    def output(self):
        return self.files[0].read_text()

    @property
    def messages(self):
        return self.files[1].read_text()

    def survivors(self):
        alive = []
        for process in self.family:
            with suppress(psutil.Error):
                alive += [process] * (process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
        return alive


@pytest.fixture
def network_diary(tmp_path, monkeypatch):
    diary = tmp_path / "network.txt"
    diary.touch()
    paths = [str(Path(__file__).parent / "watch"), *filter(None, [os.environ.get("PYTHONPATH")])]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    monkeypatch.setenv("NETWORK_DIARY", str(diary))
    yield diary
    assert "outside" not in diary.read_text()


@pytest.fixture
def start(project, network_diary):
    drivers = []

    def start(*words):
        drivers.append(Driver(len(drivers), *words))
        return drivers[-1]

    yield start
    for driver in drivers:
        driver.observe()
        for process in driver.survivors():
            with suppress(psutil.Error):
                process.kill()
        driver.wait()
