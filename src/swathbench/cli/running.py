"""`run`."""

import shlex
import signal
from typing import Annotated

import typer

import swathbench
from swathbench.cli.common import DataFolder, HomeFolder, Storage, TrackingUri, emit, say


def run(
    study: Annotated[str, typer.Argument(help="A study file, or a built-in study such as quickstart.")],
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Change the study: seeds=3, epochs=5, models.svm.C=10. Repeatable."
        ),
    ] = None,
    address: Annotated[str | None, typer.Option(help="Join this Ray cluster: HOST:PORT, or auto.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the study and list what would run.")] = False,
    in_process: Annotated[bool, typer.Option("--in-process", help="Use no Ray, for a debugger.")] = False,
    storage: Storage = None,
    checkpoint_every: Annotated[float, typer.Option(min=0, help="Seconds of training between checkpoints.")] = 60,
    retime: Annotated[
        bool, typer.Option("--retime", help="Time the stored models again, and recount those of 0.1.")
    ] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")] = False,
    data: DataFolder = None,
    home: HomeFolder = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Run what a study lacks, and print its tables."""
    from swathbench.platform.home import Home
    from swathbench.platform.reports.formats import writer
    from swathbench.platform.reports.selection import Report
    from swathbench.platform.results.study_results import StudyResults
    from swathbench.platform.study.loading import load_study, parse_overrides
    from swathbench.platform.study.planning import plan_study
    from swathbench.tune.progress import Progress
    from swathbench.tune.session import Execution, run_plan

    overrides = parse_overrides(assignments or [])
    if dry_run:
        emit(swathbench.dry_run(study, overrides, data=data, home=home, tracking_uri=tracking_uri))
        return
    execution = Execution(address, in_process, storage, checkpoint_every, retime)
    plan = plan_study(load_study(study, overrides, data), Home.choose(home, tracking_uri))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # which is how SLURM and `kill` ask for an end
    try:
        store = run_plan(plan, Home.choose(home, tracking_uri), execution, Progress(quiet))
    except KeyboardInterrupt:
        say("Interrupted. Finished runs are kept, and the same command goes on from here.")
        raise typer.Exit(130) from None
    results = StudyResults.load(store, plan.study.name)
    say("")
    emit(writer("text")(Report.of([results])))
    place = shlex.join([plan.study.name, *(["--home", str(home)] if home else [])])
    say(f"\nResults are in {store.location}.")
    say(f"Tables and figures: swathbench report {place} -o report.html\nLeaderboard: swathbench board {place}")
    if not results.complete:
        say(f"Tracebacks: swathbench export {place} -o FOLDER")
        raise typer.Exit(1)
