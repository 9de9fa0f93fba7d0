import os
import re
import subprocess
import sys
from itertools import chain, cycle, repeat
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import swathbench
from swathbench.platform.classification import evaluation
from swathbench.platform.cost import contention, inference, timing
from swathbench.platform.cost.timing import Timing
from swathbench.tune.resources import Node, Request

from support import mlflow_runs, run_here, study


def test_each_configuration_is_timed_once_after_all_training_and_again_on_request(home, monkeypatch):
    trained_by_then, time_inference = [], evaluation.time_inference
    monkeypatch.setattr(
        evaluation, "time_inference", lambda *it: trained_by_then.append(len(mlflow_runs())) or time_inference(*it)
    )
    written = study({"name": "tiny", "width": {"grid": [4, 8]}}, seeds=2)
    frame = run_here(written)
    assert len(trained_by_then) == 2
    assert trained_by_then[1] == 4
    assert list(frame.groupby("label")["cost/latency_ms"].nunique()) == [1, 1]
    assert (frame[["cost/samples_per_s", "cost/memory_mib", "cost/energy_uj"]] > 0).all(axis=None)
    assert list(frame["cost/macs"]) == [36 * 4 + 4 * 3] * 2 + [36 * 8 + 8 * 3] * 2

    assert list(run_here(written)["cost/latency_ms"]) == list(frame["cost/latency_ms"])
    again = run_here(written, retime=True)
    assert list(again["run_id"]) == list(frame["run_id"])
    assert (again["cost/latency_ms"] != frame["cost/latency_ms"]).all()
    assert "cost/measured_uj" not in again


def test_every_model_is_timed_on_the_same_work(home):
    frame = run_here(study({"name": "tiny", "batch_size": {"grid": [4, 32]}}, "svm", resources={"gpus": 0}))
    assert set(zip(frame["timing/samples"], frame["timing/batch"], strict=True)) == {(256, 64)}
    assert "at batch" in swathbench.report("s")


def test_an_unsteady_timing_is_marked_and_done_again_by_the_next_run(home, monkeypatch):
    with monkeypatch.context() as busy:
        busy.setattr(inference, "time_call", lambda call, device: Timing(0.2561, False))
        run_here(study("svm"))
    assert re.search(r"svm +≈260 +≈1,000 ", swathbench.report("s"))
    assert run_here(study("svm"))["cost/latency_ms"][0] != 256.1
    assert "≈" not in swathbench.report("s")


def timed_as(monkeypatch, seconds):
    """Times a call that takes each of some seconds in turn, on a clock that nothing else moves."""
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now, sleep=lambda _: None)
    monkeypatch.setattr(timing, "time", clock)
    monkeypatch.setattr(contention, "_seconds_waited", dict)

    def call():
        clock.now += next(seconds)

    return timing.time_call(call, torch.device("cpu"))


def test_a_disturbance_is_waited_out_and_a_lasting_one_is_noticed(real_clock, monkeypatch):
    assert timed_as(monkeypatch, chain([0.256] * 3, repeat(0.0019))) == (pytest.approx(0.0019), True)
    assert not timed_as(monkeypatch, cycle([0.06, 0.18])).steady
    assert not timed_as(monkeypatch, chain([0.05] * 2, repeat(0.1))).steady


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="needs Linux's account of waiting")
def test_a_program_on_the_same_core_is_noticed(real_clock):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    rival = subprocess.Popen([sys.executable, "-c", "print(flush=True)\nwhile True: pass"], stdout=subprocess.PIPE)
    try:
        rival.stdout.readline()
        assert not timing.time_call(lambda: sum(range(20_000)), torch.device("cpu")).steady
    finally:
        rival.kill()
        rival.communicate()
        os.sched_setaffinity(0, cores)


def test_a_search_can_aim_at_energy(home):
    search = {"trials": 3, "objectives": ["cost/energy_uj", "val/oa"]}
    assert list(run_here(study({"name": "tiny", "width": {"choice": [16, 2, 8]}}, search=search))["params.width"]) == [
        2
    ]


def test_which_requests_share_a_device():
    nodes = [Node(cpus=8, gpus=2)]
    requests = Request(1, 4, 0), Request(1, 8, 0), Request(1, 2, 0.5), Request(1, 2, 1)
    assert [request.shares_a_device(nodes) for request in requests] == [True, False, True, False]
