"""Each command from start to exit, beside a finished quickstart: python benchmarks/commands.py RESULTS_FOLDER."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import swathbench


def main() -> None:
    os.environ["SWATHBENCH_HOME"] = str(Path(sys.argv[1]).resolve())
    run_id = swathbench.results("quickstart")["run_id"][0]
    commands = ["--help", "list", "list datasets", "show frm-snn", "new model mine", "check mine.py", "check frm-snn"]
    commands += ["run quickstart --dry-run", "run quickstart", "status quickstart", "report quickstart"]
    commands += [
        "report quickstart -o page.html",
        "export quickstart -o files",
        f"predict {run_id} indian-pines -o map.tif",
    ]
    with tempfile.TemporaryDirectory() as folder:
        for command in commands:
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "swathbench", *command.split()], cwd=folder, capture_output=True, check=True
            )
            print(f"{time.perf_counter() - start:5.2f} s  {command.replace(run_id, 'RUN')}", flush=True)


if __name__ == "__main__":
    main()
