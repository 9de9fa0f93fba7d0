"""The commands on files: `predict`, `score` and `data`."""

from pathlib import Path
from typing import Annotated

import typer

import swathbench
from swathbench.cli.common import DataFolder, HomeFolder, Output, Overwrite, Plugins, TrackingUri, deliver, emit, say

Severity = Annotated[int | None, typer.Option(help="From 1 to 5. [default: 3]")]


def predict(
    run_id: Annotated[str, typer.Argument(help="A finished run, from `swathbench runs NAME`.")],
    source: Annotated[str, typer.Argument(help="A scene, a folder of scenes or of images, or a dataset's name.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The GeoTIFF to write, or the folder for the maps.")],
    confidence: Annotated[
        Path | None, typer.Option(help="Also write the probability of each pixel's class to this GeoTIFF or folder.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="Leave unclassified the pixels whose probability is below this.")
    ] = None,
    adapter: Annotated[str | None, typer.Option(help="Adapt with this method, or none. [default: the run's]")] = None,
    key: Annotated[
        list[str] | None, typer.Option(help="Which array or page, or which files of a folder of bands. Repeatable.")
    ] = None,
    bands_first: Annotated[bool, typer.Option("--bands-first", help="The array is bands × rows × columns.")] = False,
    band_axis: Annotated[int | None, typer.Option(help="Or the axis that has the bands, from 1 to 3.")] = None,
    scale: Annotated[float | None, typer.Option(help="Multiply stored numbers by this. [default: the file's]")] = None,
    offset: Annotated[float | None, typer.Option(help="Then add this. [default: the file's]")] = None,
    nodata: Annotated[str | None, typer.Option(help="The scene's no-data value, or none.")] = None,
    alpha: Annotated[
        bool | None, typer.Option("--alpha/--no-alpha", help="Whether a band that is tagged alpha is the mask.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Map a scene whose values look unlike the model's.")] = False,
    plugin: Annotated[
        list[Path] | None, typer.Option(help="The run's plugin file if it has moved, or a dataset's.")
    ] = None,
    overwrite: Overwrite = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")] = False,
    data: DataFolder = None,
    home: HomeFolder = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Apply a trained run to a scene or to images."""
    swathbench.predict(
        run_id,
        source,
        output,
        confidence=confidence,
        threshold=threshold,
        adapter=adapter,
        key=key or None,
        bands_first=bands_first,
        band_axis=band_axis,
        scale=scale,
        offset=offset,
        nodata=nodata,  # type: ignore[arg-type]  # checked there
        alpha=alpha,
        force=force,
        plugin=plugin,
        overwrite=overwrite,
        quiet=quiet,
        summary=emit,
        data=data,
        home=home,
        tracking_uri=tracking_uri,
    )
    say(f"Wrote {output} and {confidence}" if confidence else f"Wrote {output}")


def score(
    maps: Annotated[Path, typer.Argument(help="A folder of saliency maps.")],
    masks: Annotated[Path, typer.Argument(help="A folder of masks with the same names.")],
    format: Annotated[str, typer.Option("--format", "-f", help="text, markdown, latex, csv or json.")] = "text",
    output: Output = None,
    overwrite: Overwrite = False,
    study: Annotated[str | None, typer.Option(help="Also log the scores as a row of this study.")] = None,
    label: Annotated[str | None, typer.Option(help="That row's name. [default: the maps' folder]")] = None,
    corruption: Annotated[str, typer.Option(help="What was done to the images behind the maps.")] = "clean",
    severity: Severity = None,
    home: HomeFolder = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Score any method's saliency maps."""
    from swathbench.platform.saliency.score_formats import score_writer

    write = score_writer(format)
    metrics = swathbench.score(
        maps,
        masks,
        study=study,
        label=label,
        corruption=corruption,
        severity=severity,
        home=home,
        tracking_uri=tracking_uri,
    )
    deliver(write(metrics), output, "score", overwrite, home, tracking_uri, [maps, masks])


def corrupt(
    images: Annotated[str, typer.Argument(help="A folder of images, or a dataset's name for its test images.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to fill.")],
    corruption: Annotated[str, typer.Option(help="gaussian-noise, gaussian-blur or contrast.", show_default=False)],
    severity: Severity = None,
    white: Annotated[int | None, typer.Option(min=1, help="What means white in 16-bit images.")] = None,
    overwrite: Overwrite = False,
    data: DataFolder = None,
    plugins: Plugins = None,
) -> None:
    """Write corrupted images, exactly as a study's models get them."""
    files = swathbench.corrupt(
        images, output, corruption, severity, white=white, overwrite=overwrite, data=data, plugins=plugins or []
    )
    say(f"Wrote {len(files)} images in {output}")


def fetch(
    names: Annotated[list[str], typer.Argument(help="Datasets, from `swathbench list datasets`.")],
    mirrors: Annotated[
        list[str] | None, typer.Option("--mirror", help="Take the files from this address instead. Repeatable.")
    ] = None,
    overwrite: Overwrite = False,
    data: DataFolder = None,
    plugins: Plugins = None,
) -> None:
    """Download a benchmark, or say where to get it."""
    for name in names:
        files = swathbench.fetch(name, mirrors=mirrors or [], overwrite=overwrite, data=data, plugins=plugins or [])
        emit("".join(f"{file}\n" for file in files))


def inspect(
    target: Annotated[str, typer.Argument(help="A file, a folder of bands or of images and masks, or a dataset.")],
    labels: Annotated[
        Path | None, typer.Argument(help="With an image: its labels, to see the two as a study would.")
    ] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A dataset option. Repeatable.")
    ] = None,
    quicklook: Annotated[
        Path | None, typer.Option("--quicklook", "-o", help="Draw the scene under its labels in this PNG file.")
    ] = None,
    overwrite: Overwrite = False,
    data: DataFolder = None,
    plugins: Plugins = None,
) -> None:
    """Describe a file or dataset as the platform reads it."""
    from swathbench.platform.study.loading import parse_overrides

    options = parse_overrides(assignments or [])
    emit(
        swathbench.inspect(
            target, labels, options, quicklook=quicklook, overwrite=overwrite, data=data, plugins=plugins or []
        )
    )
    if quicklook:
        say(f"Wrote {quicklook}")
