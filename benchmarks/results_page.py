"""Rewrites the tables of docs/reproduction.md from the stored runs: python benchmarks/results_page.py RESULTS_FOLDER...

Each table sits between a comment that holds the arguments of `swathbench report` and `<!-- end -->`. The page keeps the
tables of scores with their notes, and leaves out times.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "reproduction.md"
TIMES = ("Train s", "Test s", "ms/image")


def without_times(section: str) -> str:
    lines = section.splitlines()
    header = next(line for line in lines if line.startswith("|")).split("|")
    kept = [at for at, cell in enumerate(header) if cell.strip() not in TIMES]
    return "\n".join("|".join(line.split("|")[at] for at in kept) if line.startswith("|") else line for line in lines)


def tables(found: re.Match[str]) -> str:
    words = [
        sys.executable,
        "-m",
        "swathbench",
        "report",
        *shlex.split(found[1]),
        "-f",
        "markdown",
        "--home",
        sys.argv[1],
    ]
    words += [f"--also={folder}" for folder in sys.argv[2:]]
    _, *sections, _ = subprocess.run(words, capture_output=True, text=True, check=True).stdout.split("\n## ")
    shown = [f"#### {without_times(section).strip()}" for section in sections if not section.startswith("Cost on")]
    return "\n\n".join([f"<!-- report {found[1]} -->", *shown, "<!-- end -->"])


if __name__ == "__main__":
    PAGE.write_text(
        re.sub(r"<!-- report (.*?) -->.*?<!-- end -->", tables, PAGE.read_text("utf-8"), flags=re.DOTALL), "utf-8"
    )
