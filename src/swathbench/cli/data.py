"""The commands on scenes: `predict`, `data fetch` and `data inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from swathbench.cli.common import DataFolder, HomeFolder, Plugins, TrackingUri, emit, say


def predict(
    run_id: Annotated[str, typer.Argument(help="A finished run, from `swathbench runs NAME`.")],
    scene: Annotated[str, typer.Argument(help="An image file, or a dataset's name.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The GeoTIFF to write.")],
    key: Annotated[str | None, typer.Option(help="Which array of a .mat file.")] = None,
    bands_first: Annotated[bool, typer.Option("--bands-first", help="The array is bands × rows × columns.")] = False,
    plugin: Annotated[Path | None, typer.Option(help="The model's plugin file, if it has moved.")] = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")] = False,
    data: DataFolder = None,
    home: HomeFolder = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Classify every pixel of a scene with a trained run."""
    from swathbench import api

    api.predict(
        run_id,
        scene,
        output,
        key=key,
        bands_first=bands_first,
        plugin=plugin,
        quiet=quiet,
        data=data,
        home=home,
        tracking_uri=tracking_uri,
    )
    say(f"Wrote {output}")


def fetch(
    names: Annotated[list[str], typer.Argument(help="Datasets, from `swathbench list datasets`.")],
    mirrors: Annotated[
        list[str] | None, typer.Option("--mirror", help="Take the files from this address instead. Repeatable.")
    ] = None,
    data: DataFolder = None,
    plugins: Plugins = None,
) -> None:
    """Download a benchmark, or say where to get it."""
    from swathbench import api

    for name in names:
        emit("".join(f"{file}\n" for file in api.fetch(name, mirrors=mirrors or [], data=data, plugins=plugins or [])))


def inspect(
    target: Annotated[str, typer.Argument(help="A file, or a dataset's name.")],
    labels: Annotated[
        Path | None, typer.Argument(help="With an image: its labels, to see the two as a study would.")
    ] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A dataset option. Repeatable.")
    ] = None,
    data: DataFolder = None,
    plugins: Plugins = None,
) -> None:
    """Describe a file or dataset as the platform reads it."""
    from swathbench import api
    from swathbench.platform.study.loading import parse_overrides

    emit(api.inspect(target, labels, parse_overrides(assignments or []), data=data, plugins=plugins or []))
