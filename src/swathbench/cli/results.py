"""The commands that read the store, from `report` to `clean`."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import swathbench
from swathbench.cli.common import HomeFolder, Name, Output, Overwrite, Storage, TrackingUri, deliver, emit, say
from swathbench.platform.errors import InputError


def report(
    names: Annotated[list[str], typer.Argument(help="One study, or several to show together.", show_default=False)],
    format: Annotated[
        str | None,
        typer.Option("--format", "-f", help="text, markdown, latex, csv, parquet, json or html. [default: by -o]"),
    ] = None,
    output: Output = None,
    overwrite: Overwrite = False,
    figures: Annotated[Path | None, typer.Option(help="Save the figures in this folder, as PNG and PDF.")] = None,
    layout: Annotated[
        str | None, typer.Option(help="comparison, per-class, sweep, ablation, adaptation or significance.")
    ] = None,
    over: Annotated[list[str] | None, typer.Option(help="An option to sweep. Give it once or twice.")] = None,
    metric: Annotated[str | None, typer.Option(help="A metric to show or test, such as val/oa.")] = None,
    against: Annotated[str | None, typer.Option(help="Test each row against this one, with p-values.")] = None,
    rows: Annotated[
        list[str] | None, typer.Option("--row", metavar="LABEL[=NEW]", help="Show these rows, in order. Repeatable.")
    ] = None,
    prices: Annotated[str | None, typer.Option(help="For energy: fp32, fp16, int32 or int8. [default: fp32]")] = None,
    published: Annotated[bool | None, typer.Option(help="Show the papers' figures too.", show_default=False)] = None,
    also: Annotated[
        list[str] | None, typer.Option(help="Look in this results folder or store too. Repeatable.")
    ] = None,
    home: HomeFolder = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Write tables and figures, from MLflow alone."""
    from swathbench.platform.reports.formats import SUFFIXES

    chosen = format or SUFFIXES.get(output.suffix.lower() if output else "", "text")
    if chosen.casefold() == "parquet" and not output and sys.stdout.isatty():
        raise InputError("Parquet is not text. Name a file with -o.")
    given = {"layout": layout, "over": over, "metric": metric, "rows": rows, "prices": prices, "published": published}
    given["against"] = against
    options: dict[str, Any] = {name: value for name, value in given.items() if value not in (None, [])}
    places: dict[str, Any] = {"also": also or [], "home": home, "tracking_uri": tracking_uri}
    written = swathbench.report(names, chosen, figures=figures, overwrite=overwrite, **places, **options)
    deliver(written, output, "report", overwrite, home, tracking_uri)
    if figures:
        say(f"Wrote the figures in {figures}")


def board(
    name: Annotated[str | None, typer.Argument(help="The study; by default all.")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="[default: 5000, or any that is free]")] = None,
    home: HomeFolder = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Serve the leaderboard in MLflow's UI, until Ctrl-C."""

    def announce(study: str, link: str) -> None:
        say(f"The leaderboard of {study}, until Ctrl-C:")
        emit(f"{link}\n")

    for ending in {signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)}:  # so that the server ends too
        signal.signal(ending, signal.default_int_handler)
    swathbench.board(name, port, announce=announce, home=home, tracking_uri=tracking_uri)


def register(
    run_id: Annotated[str, typer.Argument(help="A finished run, from `swathbench runs NAME`.")],
    name: Annotated[str, typer.Argument(help="The model's name in the registry.")],
    home: HomeFolder = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Add a run's model to MLflow's model registry."""
    emit(swathbench.register(run_id, name, home=home, tracking_uri=tracking_uri) + "\n")


def status(name: Name, home: HomeFolder = None, tracking_uri: TrackingUri = None) -> None:
    """Tell what is done, running, failed and missing."""
    emit(swathbench.status(name, home=home, tracking_uri=tracking_uri))


def runs(name: Name, home: HomeFolder = None, tracking_uri: TrackingUri = None) -> None:
    """List each finished run with its id, for `predict`."""
    from swathbench.platform.home import Home
    from swathbench.platform.layout import plain_table
    from swathbench.platform.results.status import runs_table
    from swathbench.platform.results.store import Store

    emit(plain_table(runs_table(Store(Home.choose(home, tracking_uri)), name)) + "\n")


def export(
    name: Name,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to fill.")],
    overwrite: Overwrite = False,
    home: HomeFolder = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Copy out each run's maps, scores and model."""
    folders = swathbench.export(name, output, overwrite=overwrite, home=home, tracking_uri=tracking_uri)
    emit("".join(f"{folder}\n" for folder in folders))


def winners(
    name: Name,
    output: Output = None,
    overwrite: Overwrite = False,
    home: HomeFolder = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Print a searched study with the winners' values pinned."""
    written = swathbench.winners(name, folder=output.parent if output else ".", home=home, tracking_uri=tracking_uri)
    deliver(written, output, "winners", overwrite, home, tracking_uri)


def clean(
    name: Annotated[str | None, typer.Argument(help="The study; by default all.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    storage: Storage = None,
    home: HomeFolder = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Delete checkpoints and stale runs, after asking."""
    from swathbench.platform.home import Home
    from swathbench.platform.layout import plain_table
    from swathbench.platform.results.cleaning import find_leftovers, remove
    from swathbench.platform.results.store import Store

    store = Store(Home.choose(home, tracking_uri))
    if not (found := find_leftovers(store, name, storage)):
        say("Nothing to clean.")
        return
    emit("".join(f"{plain_table(leftovers.table())}\n" for leftovers in found))
    if not yes and not typer.confirm("Delete these for good?", err=True):
        say("Nothing was deleted.")
        return
    kept = sum(remove(store, leftovers) for leftovers in found)
    say(f"Deleted, but for {kept} runs that have come into use since they were listed." if kept else "Deleted.")
