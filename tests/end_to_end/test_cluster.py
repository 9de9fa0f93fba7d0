"""A head and two workers on this machine. Their GPUs are logical: trials compute on the CPU and talk through gloo."""

import os
import shutil
import signal
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
import safetensors.torch
import torch

import swathbench
from swathbench.tune.cluster import decoy_home, environment, loopback_ray, scratch_folder

from support import ROOT, mlflow_runs, run_here, save, study, wait_until

pytestmark = pytest.mark.slow


class Lab:
    def __init__(self, folder):
        from ray.cluster_utils import Cluster

        self.folder, self.cluster, self.nodes = folder, Cluster(), {}
        self.add("head", num_cpus=0, include_dashboard=False, temp_dir=str(folder))

    def add(self, name, **resources):
        with environment({**decoy_home(self.folder), "NODE_NAME": name, "CUDA_VISIBLE_DEVICES": "8,9"}):
            self.nodes[name] = self.cluster.add_node(object_store_memory=100 << 20, **resources)

    def driver_words(self, file):
        return "run", file, "--address", self.cluster.address


@pytest.fixture
def empty_lab(network_diary):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(scratch_folder()))
        stack.enter_context(loopback_ray())
        # A cluster that `ray.init` did not start sends one last report even with reports off; this port is closed.
        stack.enter_context(environment({"RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9"}))
        stack.enter_context(environment({"RAY_TMPDIR": str(folder)}))  # where it leaves its address
        (folder / "ray").mkdir()
        lab = Lab(folder)
        stack.callback(lab.cluster.shutdown)
        yield lab


@pytest.fixture
def lab(empty_lab):
    for name in ("a", "b"):
        empty_lab.add(name, num_cpus=1, num_gpus=1)
    return empty_lab


def diary_lines():
    return [line.split() for line in Path("diary.txt").read_text().splitlines()] if Path("diary.txt").exists() else []


def tiny(**options):
    return {"name": "tiny", "diary": str(Path("diary").resolve()), **options}


def test_a_search_uses_both_workers_which_have_neither_plugin_nor_data(home, lab, start):
    driver = start(*lab.driver_words(save(study(tiny(search=True, pause=0.3), seeds=2, search={"trials": 8}))))
    wait_until(lambda: "to do" in driver.messages)
    for name in ("tiny.py", "image.npy", "labels.npy"):
        Path(name).unlink()
    assert driver.finish() == 0, driver.messages
    assert {node for _, node in diary_lines()} == {"a", "b"}
    assert len({process for process, _ in diary_lines()}) == 2
    assert (len(mlflow_runs("trial")), len(mlflow_runs())) == (8, 2)
    assert all((folder / "model/weights.safetensors").exists() for folder in swathbench.export("s", "out"))


def test_two_processes_train_as_one(home, lab, start):
    written = study({"name": "tiny", "optimizer": "sgd", "batch_size": 15, "precision": "fp32"})
    driver = start(*lab.driver_words(save(written | {"resources": {"gpus": 2}})))
    assert driver.finish() == 0, driver.output
    run_here(written, home="alone")
    together, alone = (
        safetensors.torch.load_file(swathbench.export("s", f"out{at}", home=it)[0] / "model/weights.safetensors")
        for at, it in enumerate((home, "alone"))
    )
    assert "Hardware: 2 × " in driver.output
    torch.testing.assert_close(together, alone, rtol=1e-4, atol=1e-5)


def test_an_early_stop_frees_every_process_of_a_trial(home, lab, start):
    model = {"name": "tiny", "epochs": 6, "lr": {"loguniform": [1e-6, 0.1]}}
    driver = start(*lab.driver_words(save(study(model, search={"trials": 6}, resources={"gpus": 2}))))
    assert driver.finish() == 0, driver.output
    # A trial takes the whole cluster, so whatever followed a stopped one shows that nothing was still held.
    assert "stopped" in [trial.data.tags["swathbench.state"] for trial in mlflow_runs("trial")]
    assert "lost" not in driver.messages


@pytest.mark.parametrize("victim", ["process", "node"])
def test_a_training_resumes_when_its_worker_dies(home, lab, start, victim):
    written = study(tiny(epochs=12, pause=0.3, dropout=0.2), resources={"cpus": 1})
    driver = start(*lab.driver_words(save(written)), "--storage", "shared", "--checkpoint-every", 0)
    process, node = wait_until(lambda: diary_lines()[4:])[0]
    if victim == "process":
        os.kill(int(process), signal.SIGKILL)
    else:
        lab.cluster.remove_node(lab.nodes[node], allow_graceful=False)
    assert driver.finish() == 0, driver.messages

    (run,) = mlflow_runs()
    assert run.data.metrics["train/resumed_after"] >= 4
    assert len(diary_lines()) <= 13
    assert not list(Path("shared").glob("*/*"))
    undisturbed = run_here(written | {"resources": {"cpus": 1, "gpus": 0}}, {"pause": 0}, home="undisturbed")
    assert run.data.metrics["test/kappa"] == undisturbed["test/kappa"][0]


def test_a_run_that_kills_its_process_fails_alone(home, lab, start):
    driver = start(*lab.driver_words(save(study(tiny(fault="crash"), tiny(), seeds=1))))
    assert driver.finish() == 1
    assert Counter(run.info.status for run in mlflow_runs()) == {"FAILED": 1, "FINISHED": 1}
    assert "its process died 3 times" in driver.output


def test_a_request_that_a_fixed_cluster_can_never_meet_is_refused(home, lab, start):
    refused = start(*lab.driver_words(save(study(tiny(), resources={"gpus": 3}))))
    assert refused.finish() == 2
    assert "can never give" in refused.messages


@pytest.mark.parametrize("autoscaler", ["launcher", "other"])
def test_an_autoscaling_cluster_is_given_time_to_grow(home, empty_lab, start, monkeypatch, autoscaler):
    if autoscaler == "launcher":
        monkeypatch.setenv("HOME", str(home))
        shutil.copy(ROOT / "cluster.yaml", home / "ray_bootstrap_config.yaml")
    else:
        with environment({"RAY_CLOUD_INSTANCE_ID": "first"}):
            empty_lab.add("small", num_cpus=1)
    patient = start(*empty_lab.driver_words(save(study(tiny(), resources={"cpus": 2, "gpus": 1}))))
    wait_until(lambda: patient.messages)
    time.sleep(5)
    assert patient.poll() is None
    empty_lab.add("late", num_cpus=2, num_gpus=1)
    assert patient.finish() == 0, patient.messages
