"""How much training the default search (Optuna's TPE with ASHA) needs to match a 40-trial random search.

Both search a small network on Indian Pines. Compute is counted in epochs, since the searched options hardly change an
epoch's cost. Each search seed is one comparison; the default search gets at most the random search's compute.
"""

import argparse
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import swathbench
from swathbench.platform.home import Home
from swathbench.platform.results.store import Store
from swathbench.tune.halving import rung_epochs
from swathbench.tune.trial import Trial

EPOCHS, RANDOM_TRIALS, MORE_TRIALS = 27, 40, 20
RECIPE = {
    **{"optimizer": "adamw", "schedule": "cosine", "epochs": EPOCHS, "map": "labelled"},
    "lr": {"loguniform": [1e-4, 0.1]},
    "weight_decay": {"loguniform": [1e-5, 1]},
    "flips": {"choice": [False, True]},
}
MODELS = {
    "frm-snn": {
        **{"width": 32, "branches": 1, "kernels": "small", "steps": 2, "patch": 9},
        **{"decay": {"uniform": [0.1, 0.9]}, "threshold": {"loguniform": [0.25, 2]}, "gain": {"loguniform": [1, 10]}},
    },
    "small-cnn": {"patch": 7, "width": 32, "components": {"choice": [10, 20, 30, 40]}},
}
PLUGIN = Path(__file__).resolve().parents[1] / "examples/small_cnn.py"


def trials_of(model: str, home: str, name: str, **search: object) -> list[Trial]:
    study = {"name": name, "plugins": [PLUGIN], "datasets": ["indian-pines"], "splits": ["random"], "search": search}
    study |= {"models": [{"name": model, **RECIPE, **MODELS[model]}], "resources": {"cpus": 1}}
    swathbench.run(study, in_process=True, quiet=True, home=home)
    store = Store(Home.choose(home))
    return [Trial.recorded(run) for run in store.find([store.experiment(name)], "trial")]


def epochs_of(trial: Trial) -> int:
    stopped_at = {rung: epoch for epoch, rung in rung_epochs(EPOCHS).items()}
    return stopped_at[max(trial.rungs)] if trial.state == "stopped" else EPOCHS


def share_needed(model: str, seed: int) -> float:
    budget = RANDOM_TRIALS * EPOCHS
    with tempfile.TemporaryDirectory() as home:
        random = trials_of(
            model, home, "random", trials=RANDOM_TRIALS, sampler="random", early_stopping=False, seed=seed
        )
        target = max(trial.metrics.get("val/oa", 0) for trial in random)
        spent = best = done = 0
        while best < target and spent < budget:
            for trial in trials_of(model, home, "default", trials=done + MORE_TRIALS, seed=seed)[done:]:
                if best < target and spent < budget:
                    spent, best, done = spent + epochs_of(trial), max(best, trial.metrics.get("val/oa", 0)), done + 1
    print(
        f"seed {seed}: random {target:.2f}; default {best:.2f} after {done} trials, {spent / budget:.0%} as long",
        flush=True,
    )
    return spent / budget if best >= target else float("inf")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="frm-snn", help="small-cnn suits a CPU")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(7))
    parser.add_argument("--processes", type=int, default=1)
    given = parser.parse_args()
    with ProcessPoolExecutor(given.processes, get_context("spawn")) as pool:
        print(f"median: {statistics.median(pool.map(partial(share_needed, given.model), given.seeds)):.0%}")
