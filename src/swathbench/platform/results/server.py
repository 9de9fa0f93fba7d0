"""MLflow's UI for a store, on loopback only."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from swathbench.platform.errors import InputError
from swathbench.platform.home import Home
from swathbench.platform.results.connection import shown_uri

_HOST = "127.0.0.1"
_FIRST_PORT = 5000


@contextmanager
def served_ui(home: Home, port: int | None) -> Iterator[tuple[str, Callable[[], bool]]]:
    """Yields the UI's address and a test of whether it is still up. A store that is a server has its own."""
    if home.tracking_uri.startswith("http"):
        yield shown_uri(home.tracking_uri).rstrip("/"), lambda: True
        return
    port = _free_port(port)
    # Opening the store has put the settings that stop telemetry in the environment. The address goes there too, since
    # a password on a command line would show to other users.
    settings = {"MLFLOW_BACKEND_STORE_URI": home.tracking_uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    # MLflow's assistant runs shell commands for whoever can reach the port. This keeps them off the host.
    settings |= {"MLFLOW_ENABLE_ASSISTANT_SANDBOX": "true", "MLFLOW_ENABLE_AI_GATEWAY": "false"}
    command = [sys.executable, "-m", "mlflow", "server", "--host", _HOST, "--port", str(port), "--workers", "1"]
    command += ["--no-serve-artifacts", "--default-artifact-root", home.artifacts.as_uri()]
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log, cwd=tempfile.gettempdir())
        try:
            while not _answers(port):
                if server.poll() is not None:
                    log.seek(0)
                    raise InputError(f"MLflow's server did not start:\n{log.read()[-1000:]}")
                time.sleep(0.1)
            yield f"http://{_HOST}:{port}", lambda: server.poll() is None
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in (*psutil.Process(server.pid).children(recursive=True), server):
                    with suppress(psutil.NoSuchProcess):
                        process.terminate()
            server.wait()


def _free_port(asked: int | None) -> int:
    for port in [asked] if asked else [_FIRST_PORT, 0]:
        with suppress(OSError), socket.create_server((_HOST, port)) as probe:
            return probe.getsockname()[1]
    raise InputError(f"port {asked} is in use. Choose another with --port, or leave it out.")


def _answers(port: int) -> bool:
    with suppress(OSError), socket.create_connection((_HOST, port), timeout=1):
        return True
    return False
