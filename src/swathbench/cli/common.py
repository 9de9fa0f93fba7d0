"""The flags and the output that several commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from swathbench.platform.errors import InputError

Name = Annotated[str, typer.Argument(help="The study's name.", show_default=False)]
HomeFolder = Annotated[
    Path | None, typer.Option("--home", help="The results folder. [default: SWATHBENCH_HOME, or ./swathbench-runs]")
]
TrackingUri = Annotated[
    str | None, typer.Option("--tracking-uri", help="Another MLflow store. [default: MLFLOW_TRACKING_URI]")
]
Storage = Annotated[
    str | None,
    typer.Option(
        "--storage", help="A folder or bucket that every node sees, for checkpoints. [default: SWATHBENCH_STORAGE]"
    ),
]
DataFolder = Annotated[
    Path | None, typer.Option("--data", help="Where datasets are. [default: SWATHBENCH_DATA, or ~/.cache/swathbench]")
]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file instead of standard output.")]
Plugins = Annotated[list[Path] | None, typer.Option("--plugin", help="A plugin file to load too. Repeatable.")]


def say(message: str) -> None:
    """Prints a message that is not a result."""
    print(message, file=sys.stderr)


def emit(result: str | bytes, output: Path | None = None) -> None:
    """Prints a result, or saves it."""
    content = result.encode() if isinstance(result, str) else result
    if output is None:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}.") from None
    say(f"Wrote {output}")
