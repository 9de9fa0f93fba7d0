import signal
from collections import Counter

import pytest

import swathbench
from swathbench.tune import deadlines

from support import mlflow_runs, run_here, study


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(deadlines, "_LEAST_PATIENCE_S", 0.5)


def test_a_time_limit_ends_a_run_and_no_other(home):
    frame = run_here(study({"name": "tiny", "pause": 1000}, "position", resources={"time_limit": "3s"}))
    assert list(frame["status"]) == ["failed", "finished"]
    assert frame["error"][0] == "TimeoutError: it ran past the time_limit of 3 s"
    assert (signal.getitimer(signal.ITIMER_REAL), signal.getsignal(signal.SIGALRM)) == ((0, 0), signal.SIG_DFL)


def test_a_time_budget_ends_a_trial_that_hangs_and_its_search(home):
    run_here(study("svm", name="warm"))  # so that no trial's time goes on imports
    models = [{"name": "tiny", "pause": 1000, "search": True}, {"name": "svm", "search": True}]
    frame = run_here(study(*models, search={"time_budget": "1s"}))
    assert list(frame["status"]) == ["missing", "finished"]
    assert Counter(it.data.tags["swathbench.state"] for it in mlflow_runs("trial")) == {"timed-out": 1, "complete": 1}
    assert "none of 1 trials (1 timed-out) finished" in swathbench.report("s")


@pytest.mark.slow
def test_a_trial_that_makes_progress_outlasts_the_budget(home):
    run_here(study("tiny", name="warm"))
    slow = {"name": "tiny", "pause": 0.1, "epochs": 25, "search": True}
    assert list(run_here(study(slow, search={"time_budget": "2s"}))["status"]) == ["finished"]
    assert len(mlflow_runs("trial")) == 1
