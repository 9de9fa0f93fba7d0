import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from swathbench.tune.resources import this_machine

from support import command, mlflow_runs, run_here, save, study


def test_a_study_on_a_private_ray(project, start, network_diary, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("RAY_", "MLFLOW_"))]:
        monkeypatch.delenv(name)  # the command must make these settings by itself; the diary's hook guards the network
    for name in ("CI", "PYTEST_CURRENT_TEST"):
        monkeypatch.delenv(name, raising=False)  # under which MLflow would turn its telemetry off anyway
    monkeypatch.setenv("HOME", str(user_home := project / "home"))
    user_home.mkdir()
    Path("nosy.py").write_text("""
import os, swathbench
@swathbench.model("nosy")
def nosy():
    from helper import DummyClassifier
    print(os.path.expanduser("~"), os.getcwd())
    return DummyClassifier()
""")
    Path("helper.py").write_text("from sklearn.dummy import DummyClassifier")
    tiny = {"name": "tiny", "diary": str(project / "diary")}
    written = study(tiny | {"fault": "always"}, tiny, "nosy", seeds=2, plugins=["tiny.py", "nosy.py"])
    written["resources"] = {"cpus": this_machine().cpus, "gpus": 0}

    driver = start("run", save(written))

    assert driver.finish() == 1
    assert not driver.survivors()
    assert driver.listening
    assert driver.listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "dashboard" in network_diary.read_text()  # the process that would probe was watched
    assert not (user_home / ".ray").exists()
    assert not (user_home / "ray_bootstrap_config.yaml").exists()
    assert driver.output == command("report", "s").stdout
    assert "seed 0, 1 failed: RuntimeError: this model is broken" in driver.output
    expected = r"s: |\[\d/6\] | +tiny |Timing 2 |.* was not steady|Results are in |\w[\w ]+: swathbench |$"
    assert [line for line in driver.messages.splitlines() if not re.match(expected, line)] == []
    assert len({line.split()[0] for line in (project / "diary.txt").read_text().splitlines()}) == 1  # one reused actor
    runs = mlflow_runs()
    assert sorted(run.info.status for run in runs) == ["FAILED"] * 2 + ["FINISHED"] * 4
    assert {it.read_text() for it in project.glob("swathbench-runs/artifacts/*/artifacts/output.txt")} == {
        f"{user_home} {project}\n"
    }
    assert all(
        "tiny.py" in it.read_text() for it in project.glob("swathbench-runs/artifacts/*/artifacts/traceback.txt")
    )

    here = run_here(written, home="here").dropna(subset="test/oa")
    on_ray = json.loads(command("report", "s", "--format", "json").stdout)
    assert here["test/kappa"].tolist() == [run["metrics"]["test/kappa"] for run in on_ray]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "quickstart", "--set", "models=[svn]"], "Did you mean 'svm'?"),
        (["run", "quickstart", "--set", "resources.gpus=64"], "can never give"),
        (["report", "quickstart", "--format", "mardown"], "Did you mean 'markdown'?"),
        (["list", "model"], "Did you mean 'models'?"),
    ],
)
def test_bad_input_gets_one_line_and_starts_no_ray(home, network_diary, words, message):
    done = command(*words)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert len(network_diary.read_text().splitlines()) == 1


@pytest.mark.slow
def test_the_other_commands(home):
    run_here(save(study({"name": "tiny", "search": True}, search={"trials": 2})))
    assert command("report", "s", "-o", "out/table.md").returncode == 0
    assert Path("out/table.md").read_text().startswith("# s\n")
    assert "2 of 2" in command("status", "s").stdout
    assert "split_seed: 0" in command("winners", "s").stdout
    assert (Path(command("export", "s", "-o", "out").stdout.strip()) / "map.png").exists()
    assert "1 runs and 3 trials to do" in command("run", "study.yaml", "--dry-run", "--set", "search.trials=5").stdout
    run_id = command("runs", "s").stdout.splitlines()[-1].split()[0]
    assert command("predict", run_id, "image.npy", "-o", "map.tif").returncode == 0
    assert "GeoTIFF, uint8: 40 rows" in command("data", "inspect", "map.tif").stdout
    assert "put them in" in command("data", "fetch", "houston-2013", "--data", "data").stderr
    assert "tiny" in command("list", "models", "--plugin", "tiny.py").stdout
    assert "surrogate" in command("show", "frm-snn").stdout

    Path("tiny.py").write_text(Path("tiny.py").read_text().replace("Tanh", "ReLU"))
    run_here("study.yaml")
    assert "4 stale runs" in command("clean", input="n\n").stdout
    assert len(mlflow_runs()) == 2
    assert command("clean", input="y\n").returncode == 0
    assert len(mlflow_runs()) == 1


@pytest.mark.slow
def test_quickstart(start):
    first = start("run", "quickstart")
    assert first.finish() == 0
    runs = json.loads(command("report", "quickstart", "--format", "json").stdout)
    oa = {(run["model"], run["split"]): run["metrics"]["test/oa"] for run in runs}
    assert len(oa) == 6
    assert oa["frm-snn", "random"] >= 95
    assert all(oa[model, "blocks"] < oa[model, "random"] - 10 for model in ("frm-snn", "svm", "position"))

    second = start("run", "quickstart")
    assert second.finish() == 0
    assert second.output == first.output
    assert len(second.family) == 1
    assert len(mlflow_runs()) == 6


@pytest.mark.slow
def test_python_can_run_twice_after_importing_ray_and_mlflow_itself(project, network_diary, monkeypatch):
    monkeypatch.delenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
    script = """
import os, psutil, ray, mlflow, swathbench
from swathbench.tune import tuner
tuner._LEAST_ROUND, tuner._ROUND_PER_SLOT = 1, 0  # so that the second study takes two experiments
home = os.environ["HOME"]
for seeds in (1, 3):
    results = swathbench.run("study.yaml", {"seeds": seeds}, quiet=True)
    assert not [child for child in psutil.Process().children(recursive=True) if child.status() != "zombie"]
print(results["status"].tolist(), os.environ["HOME"] == home)
"""
    save(study("position"))
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("['finished', 'finished', 'finished'] True\n", "")
    assert "127.0.0.1" in network_diary.read_text()
