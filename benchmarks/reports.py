"""How long `report` takes, from start to exit, on a store of 5,000 runs.

One short real run is copied 4,999 times under the other runs' identities, so the table's figures mean nothing.
"""

import csv
import io
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import swathbench
from swathbench.platform.home import Home
from swathbench.platform.jobs import Result
from swathbench.platform.results.manifest import Manifest
from swathbench.platform.results.recording import run_record
from swathbench.platform.results.store import Store
from swathbench.platform.study.loading import load_study
from swathbench.platform.study.planning import plan_study

ROWS, SEEDS = 100, 50
MODEL = {"name": "frm-snn", "width": 4, "patch": 5, "steps": 1, "epochs": 1}
STUDY = {"name": "many", "datasets": ["indian-pines"], "splits": ["random"]}


def fill(home: Path) -> None:
    first = swathbench.run(STUDY | {"name": "one", "models": [MODEL]}, in_process=True, quiet=True, home=home)
    store = Store(Home(home))
    real, experiment = store.run(first["run_id"][0]), store.open_experiment("many")
    swept = MODEL | {"decay": {"grid": [row / ROWS / 2 for row in range(ROWS)]}}
    plan = plan_study(load_study(STUDY | {"models": [swept], "seeds": SEEDS}))
    result = Result(
        real.metrics,
        precision=real.params["precision"],
        tags={k: v for k, v in real.tags.items() if "." not in k or k.startswith(("split", "version", "timing"))},
    )
    for number, run in enumerate(plan.runs):
        varied = replace(result, metrics=real.metrics | {"test/oa": 50 + number % 47})
        store.write(experiment, run_record(run, plan, varied, run.row.title, real.start, real.end)[0], None, False)
    store.write_whole(experiment, *Manifest.of(plan, {}).record())


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder))
        for format in ("text", "latex", "json", "csv"):
            start = time.perf_counter()
            words = [sys.executable, "-m", "swathbench", "report", "many", "--format", format, "--home", folder]
            output = subprocess.run(words, capture_output=True, text=True, check=True).stdout
            print(f"{format:6} {time.perf_counter() - start:.1f} s")
        print(f"{sum(int(row['seeds']) for row in csv.DictReader(io.StringIO(output))):,} runs are in the table.")


if __name__ == "__main__":
    main()
