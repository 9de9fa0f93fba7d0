import json
import os
import signal
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest

import swathbench

from support import mlflow_runs, save, study, wait_until

pytestmark = pytest.mark.slow


def epochs_so_far():
    return len(Path("diary.txt").read_text().splitlines()) if Path("diary.txt").exists() else 0


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM], ids=lambda it: it.name)
def test_the_same_command_finishes_a_study_whose_driver_was_stopped(home, start, how):
    model = {"name": "tiny", "search": True, "epochs": 8, "pause": 0.15, "diary": str(Path("diary").resolve())}
    search = {"trials": 5, "early_stopping": False}
    words = "run", save(study(model, seeds=2, search=search, resources={"cpus": 2, "gpus": 0})), "--checkpoint-every", 0

    first = start(*words)
    wait_until(lambda: "[2/7]" in first.messages)
    assert "s is running" in swathbench.status("s")
    wait_until(lambda: epochs_so_far() % 8 == 4)
    first.observe()
    os.killpg(first.pid, how) if how == signal.SIGINT else first.send_signal(how)  # Ctrl-C reaches the whole group
    assert first.finish() == (-how if how == signal.SIGKILL else 130)
    wait_until(lambda: not first.survivors(), seconds=90 if how == signal.SIGKILL else 0)
    assert "Traceback" not in first.messages
    assert "s is incomplete" in swathbench.status("s")
    before = {trial.info.run_id for trial in mlflow_runs("trial")}

    second = start(*words)
    assert second.finish() == 0, second.messages

    trials = mlflow_runs("trial")
    assert len(before) >= 2
    assert before <= {trial.info.run_id for trial in trials}
    assert sorted(trial.data.params["trial"] for trial in trials) == list("01234")
    assert len({trial.data.params["lr"] for trial in trials}) == 5
    assert any("train/resumed_after" in trial.data.metrics for trial in trials)
    assert epochs_so_far() <= 7 * 8 + 2
    assert Counter(run.info.status for run in mlflow_runs(None)) == {
        "FINISHED": 5 + 2 + 2
    }  # and the search and the plan


def test_two_studies_started_at_once_on_a_new_home(project, start):
    drivers = [
        start("run", save(study("position", name=name, seeds=[at]), f"{name}.yaml")) for at, name in enumerate("ab")
    ]
    assert [driver.finish() for driver in drivers] == [0, 0]
    assert [len(json.loads(swathbench.report(name, "json"))) for name in "ab"] == [1, 1]


class Server:
    """A real `mlflow server` on a free loopback port."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.folder, self.uri, self.process = folder, f"http://127.0.0.1:{self.port}", None

    def start(self):
        words = [
            "server",
            "--host=127.0.0.1",
            f"--port={self.port}",
            "--workers=1",
            "--backend-store-uri=sqlite:///m.db",
        ]
        settings = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        self.process = psutil.Popen(
            [sys.executable, "-m", "mlflow", *words], cwd=self.folder, env=settings, stderr=subprocess.DEVNULL
        )
        wait_until(self.answers)

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        if self.process:
            for process in (*self.process.children(recursive=True), self.process):
                process.kill()
            self.process.wait()
            self.process = None


@pytest.fixture
def server(tmp_path_factory, network_diary):
    server = Server(tmp_path_factory.mktemp("server"))
    yield server
    server.kill()


def test_results_wait_for_a_server_that_is_away(project, start, server):
    words = (
        "run",
        save(study({"name": "tiny", "pause": 0.3}, seeds=6, resources={"cpus": 2})),
        "--tracking-uri",
        server.uri,
    )
    refused = start(*words)
    assert refused.finish() == 2
    assert "it does not answer" in refused.messages

    server.start()
    driver = start(*words)
    wait_until(lambda: "[1/6]" in driver.messages)
    server.kill()
    wait_until(lambda: "[5/6]" in driver.messages)
    server.start()

    assert driver.finish() == 0, driver.messages
    assert "MLflow is not taking results" in driver.messages
    assert sorted((it.data.params["seed"], it.info.status) for it in mlflow_runs(uri=server.uri)) == [
        (str(seed), "FINISHED") for seed in range(6)
    ]
    folders = swathbench.export("s", "out", tracking_uri=server.uri, home="another machine")
    assert [(folder / "map.png").exists() for folder in folders] == [True] * 6
