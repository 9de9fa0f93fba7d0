from swathbench.platform.classification import evaluation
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


def test_a_search_can_aim_at_energy(home):
    search = {"trials": 3, "objectives": ["cost/energy_uj", "val/oa"]}
    assert list(run_here(study({"name": "tiny", "width": {"choice": [16, 2, 8]}}, search=search))["params.width"]) == [
        2
    ]


def test_which_requests_share_a_device():
    nodes = [Node(cpus=8, gpus=2)]
    requests = Request(1, 4, 0), Request(1, 8, 0), Request(1, 2, 0.5), Request(1, 2, 1)
    assert [request.shares_a_device(nodes) for request in requests] == [True, False, True, False]
