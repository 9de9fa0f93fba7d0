"""The commands for plugins: `list`, `show`, `new`, `check` and `schema`."""

import shlex
from typing import Annotated

import typer

from swathbench.cli.common import DataFolder, Output, Overwrite, Plugins, deliver, emit, say
from swathbench.platform.errors import InputError


def list_names(
    kind: Annotated[str, typer.Argument(help="models, datasets, adapters, splits, corruptions or studies.")] = "models",
    plugins: Plugins = None,
) -> None:
    """List what is registered."""
    from swathbench.platform.listing import summaries

    names, broken = summaries(kind, plugins or [])
    width = max(map(len, names), default=0)
    emit("".join(f"{name:{width}}  {summary}".rstrip() + "\n" for name, summary in names.items()))
    for module, reason in broken.items():
        say(f"{module} could not be loaded: {reason}")


def show(name: Annotated[str, typer.Argument(help="Anything that `list` names.")], plugins: Plugins = None) -> None:
    """Print something's options, defaults and source."""
    from swathbench.api import authoring

    emit(authoring.show(name, plugins=plugins or []))


def new(
    kind: Annotated[str, typer.Argument(help="model, dataset or adapter.")],
    name: Annotated[str, typer.Argument(help="What studies will call it, such as my-model.")],
    spiking: Annotated[bool, typer.Option("--spiking", help="A spiking network.")] = False,
    sklearn: Annotated[bool, typer.Option("--sklearn", "--scikit-learn", help="A scikit-learn estimator.")] = False,
    saliency: Annotated[bool, typer.Option("--saliency", help="For saliency, not classification.")] = False,
) -> None:
    """Write a working plugin to start from."""
    from swathbench.api import authoring

    flavours = [flavour for flavour, on in {"spiking": spiking, "sklearn": sklearn, "saliency": saliency}.items() if on]
    if len(flavours) > 1:
        raise InputError(f"choose one of --{' and --'.join(flavours)}.")
    file = authoring.new(kind, name, *flavours)
    emit(f"{file}\n")
    say(f"Check it: swathbench check {shlex.quote(str(file))}")
    say(f"Use it in a study: plugins: [{file}] and {kind.casefold()}s: [{name}]")


def check(
    plugin: Annotated[str, typer.Argument(help="A plugin file, or a registered name.")],
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="OPTION=VALUE", help="Use this for an option. Repeatable.")
    ] = None,
    data: DataFolder = None,
) -> None:
    """Run the contract tests on a plugin."""
    from swathbench.platform.checking.suite import check_plugins
    from swathbench.platform.home import data_folder
    from swathbench.platform.study.loading import parse_overrides

    shown, failures = None, 0
    for finding in check_plugins(plugin, data_folder(data), parse_overrides(assignments or [])):
        heading, shown = f"{finding.plugin}\n" * (finding.plugin != shown), finding.plugin
        emit(f"{heading}  {finding.outcome:8}{finding.check}{': ' * bool(finding.detail)}{finding.detail}\n")
        failures += not finding.passed
    if failures:
        raise typer.Exit(1)


def schema(output: Output = None, overwrite: Overwrite = False, plugins: Plugins = None) -> None:
    """Print the JSON Schema of study files, for editors."""
    from swathbench.api import authoring

    deliver(authoring.schema(plugins=plugins or []), output, "schema", overwrite, reads=plugins or [])
