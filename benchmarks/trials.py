"""The platform's cost for each trial: swathbench against Ray Tune with its stock MLflow callback and actor reuse.

Both run the same trivial trial, 20 epochs of one step of a linear model, one trial a core, sampled at random, into
SQLite. Times run from start to exit, in a process of their own.
"""

import argparse
from pathlib import Path
from typing import Any

from watching import in_new_folder, watch

EPOCHS = 20


def stock_trial(config: dict[str, Any]) -> None:
    import torch
    from ray import tune

    model, inputs, targets = torch.nn.Linear(4, 2), torch.rand(64, 4), torch.arange(64) % 2
    optimizer = torch.optim.SGD(model.parameters(), config["lr"])
    for _ in range(EPOCHS):
        optimizer.zero_grad()
        (loss := torch.nn.functional.cross_entropy(model(inputs[:24]), targets[:24])).backward()
        optimizer.step()
        tune.report(
            {"loss": loss.item(), "oa": (model(inputs[24:32]).argmax(1) == targets[24:32]).float().mean().item()}
        )


def run_stock(trials: int) -> None:
    from swathbench.platform.home import Home
    from swathbench.platform.results.store import Store
    from swathbench.tune.cluster import private_ray
    from swathbench.tune.resources import this_machine

    Store(home := Home.choose(), create=True)  # for the settings that keep MLflow off the network
    with private_ray(this_machine()):
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback

        callback = MLflowLoggerCallback(home.tracking_uri, experiment_name="stock")
        results = tune.Tuner(
            stock_trial,
            param_space={"lr": tune.loguniform(1e-4, 0.1)},
            tune_config=tune.TuneConfig(num_samples=trials, reuse_actors=True),
            run_config=tune.RunConfig(storage_path=str(home.folder), callbacks=[callback], verbose=0),
        ).fit()
    assert not results.num_errors


PLUGIN = f"""
import numpy as np
import swathbench
from torch import nn

@swathbench.dataset("trivial")
def trivial() -> swathbench.Scene:
    return swathbench.Scene(np.random.RandomState(0).rand(8, 8, 4), np.arange(64).reshape(8, 8) % 2 + 1)

@swathbench.model("linear", recipe={{"patch": 1, "epochs": {EPOCHS}, "optimizer": "sgd"}})
def linear(bands: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(bands, classes))
"""
STUDY = """
plugins: [trivial.py]
datasets: [trivial]
splits: [{{name: random, per_class: 16}}]
models: [{{name: linear, lr: {{loguniform: [1e-4, 0.1]}}}}]
search: {{trials: {trials}, sampler: {sampler}, early_stopping: false}}
resources: {{cpus: 1, gpus: 0}}
"""


def measure(name: str, trials: int, sampler: str) -> float:
    with in_new_folder():
        Path("trivial.py").write_text(PLUGIN)
        Path("study.yaml").write_text(STUDY.format(trials=trials, sampler=sampler))
        stock = [__file__, "--child", f"--trials={trials}"]
        seconds, memory = watch(*(stock if name == "stock" else ["-m", "swathbench", "run", "study.yaml", "--quiet"]))
    along = " / ".join(f"{memory[round(share * len(memory))]:.0f}" for share in (0.4, 0.6, 0.8))
    print(
        f"{name:11} {seconds:6.1f} s, {seconds / trials:.3f} s a trial; driver {along} MiB at 40/60/80% of the time",
        flush=True,
    )
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--sampler", choices=["random", "tpe"], default="random", help="swathbench's")
    parser.add_argument("--skip-stock", action="store_true")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        run_stock(given.trials)
    else:
        ours = measure("swathbench", given.trials, given.sampler)
        if not given.skip_stock:
            print(f"{measure('stock', given.trials, given.sampler) / ours:.1f} times the throughput")
