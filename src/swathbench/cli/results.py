"""The commands that read the store: `report`, `status`, `runs`, `export`, `winners` and `clean`."""

from pathlib import Path
from typing import Annotated

import typer

from swathbench.cli.common import HomeFolder, Name, Output, Storage, TrackingUri, emit, say
from swathbench.platform.errors import InputError


def report(
    name: Name,
    format: Annotated[
        str | None,
        typer.Option("--format", "-f", help="text, markdown, csv or json. [default: by -o's suffix, or text]"),
    ] = None,
    output: Output = None,
    home: HomeFolder = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Print a study's tables, from MLflow alone."""
    from swathbench import api
    from swathbench.platform.results.formats import SUFFIXES

    chosen = format or SUFFIXES.get(output.suffix.lower() if output else "", "text")
    emit(api.report(name, chosen, home=home, tracking_uri=tracking_uri), output)


def status(name: Name, home: HomeFolder = None, tracking_uri: TrackingUri = None) -> None:
    """Tell what is done, running, failed and missing."""
    from swathbench import api

    emit(api.status(name, home=home, tracking_uri=tracking_uri))


def runs(name: Name, home: HomeFolder = None, tracking_uri: TrackingUri = None) -> None:
    """List each finished run with its id, for `predict`."""
    from swathbench.platform.home import Home
    from swathbench.platform.results.layout import plain_table
    from swathbench.platform.results.status import runs_table
    from swathbench.platform.results.store import Store

    emit(plain_table(runs_table(Store(Home.choose(home, tracking_uri)), name)) + "\n")


def export(
    name: Name,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to fill.")],
    home: HomeFolder = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Copy out each run's map, masks, confusion matrix and model."""
    from swathbench import api

    try:
        emit("".join(f"{folder}\n" for folder in api.export(name, output, home=home, tracking_uri=tracking_uri)))
    except OSError as error:
        raise InputError(f"cannot write to {output}: {error.strerror}.") from None


def winners(name: Name, output: Output = None, home: HomeFolder = None, tracking_uri: TrackingUri = None) -> None:
    """Print a searched study with the winners' values pinned."""
    from swathbench import api

    emit(api.winners(name, folder=output.parent if output else ".", home=home, tracking_uri=tracking_uri), output)


def clean(
    name: Annotated[str | None, typer.Argument(help="The study; by default all.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    storage: Storage = None,
    home: HomeFolder = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Delete checkpoints and stale runs, after asking."""
    from swathbench.platform.home import Home
    from swathbench.platform.results.cleaning import find_leftovers, remove
    from swathbench.platform.results.store import Store

    store = Store(Home.choose(home, tracking_uri))
    if not (found := find_leftovers(store, name, storage)):
        say("Nothing to clean.")
        return
    emit("".join(f"{leftovers}\n" for leftovers in found))
    if not yes and not typer.confirm("Delete these for good?", err=True):
        say("Nothing was deleted.")
        return
    for leftovers in found:
        remove(store, leftovers)
    say("Deleted.")
