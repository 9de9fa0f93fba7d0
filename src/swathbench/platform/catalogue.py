"""What is registered, in detail, for `show`."""

import inspect
from collections.abc import Iterable
from pathlib import Path

from swathbench.platform.classification.task import SPLITS, split_options
from swathbench.platform.errors import unknown
from swathbench.platform.layout import Table, plain_table
from swathbench.platform.listing import built_in_studies
from swathbench.platform.options import REQUIRED, Options, spell
from swathbench.platform.plugins import AdapterPlugin, DatasetPlugin, ModelPlugin, Plugin
from swathbench.platform.registry import Registry
from swathbench.platform.saliency.corruptions import KINDS, corruption_options
from swathbench.platform.study.components import Method, Model
from swathbench.platform.study.datasets import dataset_options


def describe(name: str, files: Iterable[Path] = ()) -> str:
    """Gives the options, defaults and source of whatever has a name."""
    folded, studies = name.casefold(), built_in_studies()
    registry = Registry(files)
    found = [_plugin(plugin) for plugin in registry.all(Plugin) if plugin.name.casefold() == folded]
    if folded in SPLITS:
        found.append(
            f"{folded} (split)\n{inspect.getdoc(SPLITS[folded])}\n\n{_options('Options', split_options(folded))}"
        )
    if folded in KINDS:
        found.append(
            f"{folded} (corruption)\n{KINDS[folded].summary}\n\n{_options('Options', corruption_options(folded))}"
        )
    if folded in studies:
        found.append(f"# Source: {studies[folded]}\n{studies[folded].read_text('utf-8').rstrip()}")
    if not found:
        raise unknown("name", name, [*(plugin.name for plugin in registry.all(Plugin)), *SPLITS, *KINDS, *studies])
    return "\n\n".join(found) + "\n"


def _plugin(plugin: Plugin) -> str:
    about, _, arguments = inspect.cleandoc(plugin.factory.__doc__ or "").partition("\nArgs:\n")
    meanings = dict(line.strip().split(": ", 1) for line in arguments.splitlines() if ": " in line)
    details = about.partition("\n")[2].strip()
    blocks = [f"{plugin.name} ({plugin.kind})\n{plugin.summary}".rstrip(), details, f"Source: {plugin.file}"]
    if isinstance(plugin, ModelPlugin | AdapterPlugin):
        model = Model(plugin) if isinstance(plugin, ModelPlugin) else Method(plugin)
        own = {name: option for name, option in model.options.items() if name in model.own}
        shared = {name: option for name, option in model.options.items() if name not in model.own}
        space = Table(
            "With search: true",
            ["Option", "Space"],
            [[key, spell(it)] for key, it in plugin.space.items()],
            text_columns=2,
        )
        blocks += [_options("Its own options", own, meanings), _options("The platform's options", shared)]
        blocks += [plain_table(space)] if plugin.space else []
    elif isinstance(plugin, DatasetPlugin):
        blocks.append(_options("Options", dataset_options(plugin), meanings))
    return "\n\n".join(filter(None, blocks))


def _options(title: str, options: Options, meanings: dict[str, str] | None = None) -> str:
    rows = []
    for name, option in options.items():
        meaning = option.description or (meanings or {}).get(name, "")
        choices = f"[{' | '.join(option.choices)}]" if len(option.choices) > 1 else ""
        rows.append(
            [
                name,
                "(required)" if option.default is REQUIRED else spell(option.default),
                f"{meaning} {choices}".strip(),
            ]
        )
    return plain_table(Table(title, ["Option", "Default", "Meaning"], rows, text_columns=3)) if rows else ""
