import json

import pytest

from support import command, run_here, saliency_study, save


@pytest.mark.slow
def test_two_workers_share_one_source_model_and_agree_with_one_process(photos, start):
    written = saliency_study("tent", {"name": "running-stats", "search": True}, corruptions=["contrast"])
    written |= {"search": {"trials": 2, "sampler": "random"}, "resources": {"cpus": 1, "gpus": 0}}
    assert start("run", save(written)).finish() == 0
    on_ray = json.loads(command("report", "s", "--format", "json").stdout)
    assert [run["metrics"]["test/s"] for run in on_ray] == list(run_here(written, home="here")["test/s"])
    assert all("cost/latency_ms" in run["metrics"] for run in on_ray)
