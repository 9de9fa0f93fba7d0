"""What is registered, for `list`. Built-in plugins are read, not imported, since PyTorch takes seconds to import."""

import ast
from collections.abc import Iterable, Iterator
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from swathbench.platform.errors import unknown
from swathbench.platform.summaries import summary_line, variant_text

ENTRY_POINT_GROUP = "swathbench.plugins"
KINDS = ("models", "datasets", "adapters", "splits", "corruptions", "studies")
_PACKAGE = Path(__file__).parents[1]
BUILT_IN_STUDIES = _PACKAGE / "studies"


def built_in_studies() -> dict[str, Path]:
    """The studies that ship in the package, by name."""
    return {file.stem: file for file in sorted(BUILT_IN_STUDIES.glob("*.yaml"), key=lambda file: file.stem)}


def summaries(kind: str, files: Iterable[Path] = ()) -> tuple[dict[str, str], dict[str, str]]:
    """Returns a line about each name of a kind, and the reason for each module that could not be loaded."""
    if (kind := kind.casefold()) not in KINDS:
        raise unknown("kind", kind, KINDS)
    if kind == "studies":
        first_lines = {name: file.read_text("utf-8").partition("\n")[0] for name, file in built_in_studies().items()}
        return {name: line.lstrip("# ") for name, line in first_lines.items()}, {}
    if kind == "splits":
        from swathbench.platform.classification.task import SPLITS

        return {name: summary_line(rule.__doc__) for name, rule in SPLITS.items()}, {}
    if kind == "corruptions":
        from swathbench.platform.saliency.corruptions import KINDS as CORRUPTIONS

        return {name: corruption.summary for name, corruption in CORRUPTIONS.items()}, {}
    if not (files := list(files)) and all(map(_is_ours, entry_points(group=ENTRY_POINT_GROUP))):
        return built_in_summaries(kind), {}
    from swathbench.platform.plugins import Plugin
    from swathbench.platform.registry import Registry

    registry = Registry(files)
    return {it.name: it.summary for it in registry.all(Plugin) if f"{it.kind}s" == kind}, registry.broken


def built_in_summaries(kind: str) -> dict[str, str]:
    """Reads the decorators in the modules that this package's entry point for a kind names."""
    modules = (it.module for it in entry_points(group=ENTRY_POINT_GROUP, name=kind) if _is_ours(it))
    files = [file for module in modules for file in _PACKAGE.joinpath(*module.split(".")[1:]).glob("[!_]*.py")]
    return dict(sorted(pair for file in files for pair in _declared(ast.parse(file.read_bytes()), kind[:-1])))


def _is_ours(entry_point: EntryPoint) -> bool:
    return entry_point.module.startswith("swathbench.")


def _declared(module: ast.Module, decorator: str) -> Iterator[tuple[str, str]]:
    for definition in (node for node in module.body if isinstance(node, ast.ClassDef | ast.FunctionDef)):
        for call in definition.decorator_list:
            if isinstance(call, ast.Call) and ast.unparse(call.func) == decorator:
                name = ast.literal_eval(call.args[0])
                given = {
                    it.arg: ast.literal_eval(it.value)
                    for it in call.keywords
                    if it.arg in ("variants", "reconstruction")
                }
                texts = {name: ast.get_docstring(definition)}
                texts |= {variant: variant_text(name, it) for variant, it in given.get("variants", {}).items()}
                yield from (
                    (key, summary_line(text, given.get("reconstruction", False))) for key, text in texts.items()
                )
