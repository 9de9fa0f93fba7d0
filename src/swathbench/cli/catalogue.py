"""`list` and `show`."""

from typing import Annotated

import typer

from swathbench.cli.common import Plugins, emit, say


def list_names(
    kind: Annotated[str, typer.Argument(help="models, datasets, splits or studies.")] = "models",
    plugins: Plugins = None,
) -> None:
    """List what is registered."""
    from swathbench.platform.catalogue import summaries

    names, broken = summaries(kind, plugins or [])
    width = max(map(len, names), default=0)
    emit("".join(f"{name:{width}}  {summary}".rstrip() + "\n" for name, summary in names.items()))
    if not names:
        say(f"No {kind} are registered.")
    for module, reason in broken.items():
        say(f"{module} could not be loaded: {reason}")


def show(
    name: Annotated[str, typer.Argument(help="A model, dataset, split or built-in study.")], plugins: Plugins = None
) -> None:
    """Print something's options, defaults and source."""
    from swathbench.platform.catalogue import describe

    emit(describe(name, plugins or []))
