import copy
import csv
import io
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from mlflow import MlflowClient
from PIL import Image

import swathbench
from swathbench.tune.halving import rung_epochs, survives
from swathbench.tune.search import Search

from support import mlflow_runs, plan, run_here, save, study

SEARCHED = {"name": "tiny", "search": True}


def chosen(run):
    return {name: run.data.params[name] for name in ("lr", "width", "patch")}


def artifacts_of(home, run):
    return Path(MlflowClient(f"sqlite:///{home}/mlflow.db").download_artifacts(run.info.run_id, ""))


def test_the_validation_winner_runs_on_every_seed_of_one_split(home):
    written = study(SEARCHED | {"epochs": 9}, "position", seeds=2, search={"trials": 14})
    results = run_here(written)
    trials, (parent,) = mlflow_runs("trial"), mlflow_runs("search")
    complete = [trial for trial in trials if trial.data.tags["swathbench.state"] == "complete"]
    stopped = [trial for trial in trials if trial.data.tags["swathbench.state"] == "stopped"]
    winner = max(complete, key=lambda trial: trial.data.metrics["val/oa"])

    assert len(complete) + len(stopped) == 14
    assert stopped and all(it.info.status == "KILLED" and "val/oa" not in it.data.metrics for it in stopped)
    assert {trial.data.tags["mlflow.parentRunId"] for trial in trials} == {parent.info.run_id}
    assert not any(name.startswith("test/") for trial in trials for name in trial.data.metrics)
    assert not any(home.glob(f"artifacts/{winner.info.run_id}/artifacts/*"))
    assert [chosen(run) for run in mlflow_runs() if run.data.params["model"] == "tiny"] == [chosen(winner)] * 2
    assert results["split_hash"].nunique() == 1
    assert "on one split drawn with seed 0" in swathbench.report("s")
    assert parent.info.status == "FINISHED"
    for plot in ("history.png", "importance.png"):
        assert Image.open(artifacts_of(home, parent) / plot).width > 500

    everything = len(mlflow_runs(None))
    run_here(written)
    assert len(mlflow_runs(None)) == everything


def test_a_larger_budget_continues_the_search_as_if_it_had_never_paused(home):
    for trials in (5, 13):
        run_here(study(SEARCHED | {"epochs": 6}, search={"trials": trials}))
    run_here(study(SEARCHED | {"epochs": 6}, search={"trials": 13}), home="other")
    resumed, whole = (
        [(chosen(trial), trial.info.status) for trial in mlflow_runs("trial", uri)]
        for uri in (None, f"sqlite:///{Path('other/mlflow.db').resolve()}")
    )
    assert resumed == whole
    assert len(whole) == 13


def test_constraints_and_the_front(home):
    search = {"trials": 12, "objectives": ["val/oa", "cost/parameters"], "constraints": "cost/parameters < 900"}
    results = run_here(study(SEARCHED, search=search))
    points = [(trial.data.metrics["val/oa"], trial.data.metrics["cost/parameters"]) for trial in mlflow_runs("trial")]
    feasible = [point for point in points if point[1] < 900]
    front = {a for a in feasible if not any(b != a and b[0] >= a[0] and b[1] <= a[1] for b in feasible)}
    files = artifacts_of(home, mlflow_runs("search")[0])
    rows = csv.DictReader(io.StringIO((files / "trials.csv").read_text()))

    assert len(feasible) < len(points) == 12
    assert {(float(it["val/oa"]), float(it["cost/parameters"])) for it in rows if it["on_front"] == "True"} == front
    assert tuple(results.loc[0, ["val/oa", "cost/parameters"]]) == max(front)
    assert (files / "front.png").exists()
    assert "Pareto front" in swathbench.report("s")


def test_no_feasible_trial_means_no_winner(home):
    results = run_here(study(SEARCHED, search={"trials": 2, "constraints": ["cost/latency_ms < 1e-9"]}))
    assert results["status"].tolist() == ["missing"]
    assert "no winner" in swathbench.report("s")


def test_trials_that_diverge_or_run_out_of_memory_are_recorded_and_the_search_goes_on(home):
    space = {"lr": {"choice": [0.02, 1e38]}, "width": {"choice": [8, 16]}}
    results = run_here(study({"name": "tiny", "fault": "wide", "optimizer": "sgd", **space}))
    errors = Counter(it.data.tags.get("swathbench.error", "").partition(":")[0] for it in mlflow_runs("trial"))
    assert errors == {"": 1, "FloatingPointError": 1, "RuntimeError": 2}
    assert results.loc[0, ["status", "params.lr", "params.width"]].tolist() == ["finished", 0.02, 8]


def test_a_search_that_only_failed_is_retried(home, monkeypatch):
    written = study(SEARCHED | {"fault": "unless-fixed"}, search={"trials": 2})
    assert run_here(written)["status"].tolist() == ["missing"]
    monkeypatch.setenv("FIXED", "1")
    assert run_here(written)["status"].tolist() == ["finished"]


def test_a_time_budget_leaves_every_model_with_as_many_trials(home):
    models = [{"name": "svm", "search": True}, SEARCHED | {"pause": 0.02, "width": {"grid": [4, 8]}}]
    written = study(*models, search={"trials": 1000, "time_budget": "1s"})
    run_here(written)
    counts = Counter(trial.data.params["label"] for trial in mlflow_runs("trial"))
    assert len(counts) == 3
    assert len(set(counts.values())) == 1
    run_here(written)
    assert len(mlflow_runs("trial")) == counts.total() < 3000


@pytest.mark.parametrize("per_split", [False, True])
def test_exported_winners_are_the_same_runs(home, per_split):
    splits = [{"name": "random", "per_class": 40}, {"name": "blocks", "gap": 2}]
    file = save(study(SEARCHED, "position", seeds=2, splits=splits, search={"trials": 2, "per_split": per_split}))
    searched = run_here(file)
    assert len(mlflow_runs("search")) == (4 if per_split else 2)
    Path("elsewhere").mkdir()
    Path("elsewhere/best.yaml").write_text(swathbench.winners("s", folder="elsewhere"))
    assert sorted(run_here("elsewhere/best.yaml")["run_id"]) == sorted(searched["run_id"])


def test_halving_keeps_about_a_third():
    assert rung_epochs(100) == {4: 0, 11: 1, 33: 2}
    assert rung_epochs(3) == {}
    assert [survives(score, range(8)) for score in (7.5, 5.5, 4.5)] == [True, True, False]
    assert survives(0, [1])


@pytest.mark.parametrize("ahead", [0, 1], ids=["in process", "with one trial waiting, as on Ray"])
def test_a_search_rebuilt_at_any_point_goes_on_as_an_uninterrupted_one(project, ahead):
    (spec,) = plan(study(SEARCHED, search={"trials": 16, "constraints": "val/oa > 1"})).searches

    def values_with(interrupt_at):
        folder, recorded = Path(tempfile.mkdtemp(dir=project)), []
        search, waiting = Search(spec, [], folder), []
        while search.remaining:
            if len(recorded) == interrupt_at:
                search, waiting, interrupt_at = Search(spec, copy.deepcopy(recorded), folder), [], None
            while search.can_ask and len(waiting) <= ahead:
                waiting.append(search.ask())
            trial = waiting.pop(0)
            state = "failed" if trial.number in (0, 11) else "complete"
            search.close(trial, state, {"val/oa": trial.chosen["width"] - 100 * trial.chosen["lr"]})
            search.forget_open(trial)
            recorded.append(trial)
        return {trial.number: trial.chosen for trial in recorded}

    whole = values_with(None)
    assert all(values_with(interrupt_at) == whole for interrupt_at in (1, 5, 11, 12, 14))
