"""On a real Ray: plugins that hang, stop for a debugger, print without end or are pre-empted, and live code."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import swathbench

from support import mlflow_runs, save, study, write

pytestmark = pytest.mark.slow

PLUGIN = """
import ctypes, os, pdb, resource, signal, sys, time
import numpy as np
import swathbench

@swathbench.model("unruly", space={"alpha": {"uniform": [0, 1]}})
class Unruly:
    def __init__(self, how: str, alpha: float = 0):
        self.how = how

    def fit(self, x, y):
        if self.how == "hangs":
            ctypes.PyDLL(None).sleep(1000)  # holding the interpreter's lock
        if self.how == "breaks":
            breakpoint()
        if self.how == "traces":
            pdb.set_trace()
        if self.how == "pre-empted" and not os.path.exists("once"):
            open("once", "w").close()
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(5)
        if self.how == "floods":
            before = resource.getrusage(0).ru_maxrss
            for _ in range(3000):
                print("p" * 100_000)
                os.write(2, b"n" * 100_000)
            time.sleep(0.5)
            print(f"\\n{(resource.getrusage(0).ru_maxrss - before) >> 10} {os.fstat(2).st_size >> 20}")
        return self

    def predict(self, x):
        return np.zeros(len(x), int)
"""


def unruly(*hows, **keys):
    write({"unruly.py": PLUGIN})
    models = [{"name": "unruly", "label": how, "how": how, "search": "search" in keys} for how in hows]
    return save(study(*models, "position", plugins=["unruly.py"], **keys))


def test_no_plugin_holds_up_a_study(home, start):
    driver = start("run", unruly("hangs", "breaks", "traces", "pre-empted", "floods", resources={"time_limit": 15}))
    assert driver.finish() == 1
    frame = swathbench.results("s").set_index("label")
    assert "time_limit of 15 s" in frame["error"]["hangs"]
    assert all("--in-process" in frame["error"][label] for label in ("breaks", "traces"))
    assert set(frame["status"][["pre-empted", "floods", "position"]]) == {"finished"}
    assert "pre-empted · field · random · seed 0: its worker was lost" in driver.messages
    output = (swathbench.export("s", "out")[4] / "output.txt").read_bytes()
    memory_mib, disk_mib = map(int, output.splitlines()[-1].split())
    assert (len(output), memory_mib < 50, disk_mib <= 1) == (1 << 20, True, True)
    assert not driver.survivors()


def test_a_time_budget_ends_a_trial_that_hangs(home, start):
    driver = start("run", unruly("hangs", search={"time_budget": "2s"}))
    assert driver.finish() == 1
    assert {trial.data.tags["swathbench.state"] for trial in mlflow_runs("trial")} == {"timed-out"}
    assert list(swathbench.results("s")["status"]) == ["missing", "finished"]


NOTEBOOK = """
import pathlib, sys, swathbench
sys.path.insert(0, "far")
import helper

@swathbench.model("mine")
def mine():
    return helper.make()

helper.DEPTH = 6
pathlib.Path("far/helper.py").write_text("raise RuntimeError('this is not what was imported')")
study = {"name": "s", "datasets": [{"name": "f", "image": "image.npy", "labels": "labels.npy"}], "splits": ["random"]}
study |= {"models": [mine, "late"], "plugins": ["late.py"]}
for place, in_process in (("swathbench-runs", False), ("here", True)):
    print(swathbench.run(study, in_process=in_process, home=place, quiet=True)[["test/oa", "error"]].values.tolist())
"""


def test_a_worker_runs_the_code_that_was_hashed(home, network_diary):
    tree = "from sklearn.tree import DecisionTreeClassifier as Tree\nDEPTH = 1\n"
    tree += "def make():\n    return Tree(max_depth=DEPTH, random_state=0)\n"
    late = "import sys, swathbench\nsys.path.insert(0, 'further')\n@swathbench.model('late')\n"
    late += "def late():\n    from parts import stump\n    return stump.make()\n"
    write({"far/helper.py": tree, "further/parts/stump.py": tree, "late.py": late, "notebook.py": NOTEBOOK})
    done = subprocess.run([sys.executable, Path("notebook.py")], capture_output=True, text=True)
    on_ray, here = map(eval, done.stdout.splitlines())
    assert on_ray == here, done.stderr
    assert on_ray[0][0] != on_ray[1][0]  # the score of a stump, which the file would have given


def test_a_worker_does_not_give_way_to_other_busy_programs(home, start):
    plugin = "import os, swathbench\n@swathbench.model('m')\ndef m():\n    raise ValueError(f'nice {os.nice(0)}.')\n"
    write({"m.py": plugin})
    assert start("run", save(study("m", plugins=["m.py"]))).finish() == 1
    assert f"nice {os.nice(0)}." in swathbench.results("s")["error"][0]
