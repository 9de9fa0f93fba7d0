"""The flags and the output that several commands share."""

import sys
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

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
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that this command did not write.")]
Plugins = Annotated[list[Path] | None, typer.Option("--plugin", help="A plugin file to load too. Repeatable.")]


def say(message: str) -> None:
    """Prints a message that is not a result."""
    print(message, file=sys.stderr)


def emit(result: str | bytes) -> None:
    """Prints a result."""
    sys.stdout.buffer.write(result.encode() if isinstance(result, str) else result)
    sys.stdout.flush()


def deliver(
    result: str | bytes,
    output: Path | None,
    command: str,
    overwrite: bool,
    home: Path | None = None,
    tracking_uri: str | None = None,
    reads: Collection[Path] = (),
) -> None:
    """Prints a command's result, or saves it. `reads` are the command's own inputs."""
    if output is None:
        emit(result)
        return
    from swathbench.api.outputs import outputs_of
    from swathbench.platform.home import Home

    with outputs_of(command, overwrite, Home.choose(home, tracking_uri), reads) as outputs:
        outputs.write(output, result.encode() if isinstance(result, str) else result)
    say(f"Wrote {output}")
