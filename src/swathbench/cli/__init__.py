"""The commands. Results go to standard output, and progress and messages to standard error."""

import gc
import sys
from typing import Annotated

import typer

from swathbench.cli import authoring, data, results, running
from swathbench.platform.errors import DISK_ERRORS, InputError, StoreUnavailableError

_RARE_COLLECTIONS = 200_000

app = typer.Typer(
    help="Benchmark remote-sensing models. Start with: swathbench run quickstart",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    running.run,
    results.report,
    results.board,
    results.status,
    results.runs,
    results.export,
    results.winners,
    results.register,
    results.clean,
):
    app.command()(_command)
app.command()(data.predict)
app.command()(data.score)
app.add_typer(_data := typer.Typer(help="Download, describe and corrupt datasets.", no_args_is_help=True), name="data")
_data.command()(data.fetch)
_data.command()(data.inspect)
_data.command()(data.corrupt)
app.command("list")(authoring.list_names)
for _authoring in (authoring.show, authoring.new, authoring.check, authoring.schema):
    app.command()(_authoring)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"swathbench {version('swathbench')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Exits with 0 when done, 1 if some run failed, and 2 for bad input."""
    # PyTorch and MLflow import a million objects that never die. Scanning them, then and at exit, takes a second.
    gc.set_threshold(_RARE_COLLECTIONS)
    try:
        app(prog_name="swathbench")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except StoreUnavailableError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
    except OSError as error:
        if error.errno not in DISK_ERRORS:
            raise
        print(f"error: cannot use {error.filename or 'a file'}: {error.strerror}.", file=sys.stderr)
        sys.exit(1)
    finally:
        if "triton" not in sys.modules:  # whose bindings would report the frozen objects as leaks
            gc.freeze()
