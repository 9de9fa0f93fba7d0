"""A JSON Schema of the study file, from which editors complete keys, names and options."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from swathbench.platform.classification.task import SPLITS, split_options
from swathbench.platform.options import Option, Options, options_of
from swathbench.platform.plugins import AdapterPlugin, DatasetPlugin, ModelPlugin
from swathbench.platform.registry import Registry
from swathbench.platform.reports.options import ReportOptions
from swathbench.platform.saliency.corruptions import KINDS, corruption_options
from swathbench.platform.study.components import Method, Model
from swathbench.platform.study.datasets import OWN_FILES, OWN_FOLDERS, dataset_options
from swathbench.platform.study.schema import KEYS, Resources
from swathbench.platform.study.searching import SEARCH_KEYS

_VARIED = {
    "type": "object",
    "properties": {form: {"type": "array"} for form in ("grid", "choice", "uniform", "loguniform")},
    "additionalProperties": False,
}
_PLACING = {"search": {"type": "boolean"}, "per_dataset": {"type": "object"}, "only": {"type": "object"}}


def study_schema(registry: Registry) -> dict[str, Any]:
    """Describes the plugins that a registry has. Other names pass, since a study can bring its own."""
    datasets = {plugin.name: dataset_options(plugin) for plugin in registry.all(DatasetPlugin)}
    own_data = {**datasets[OWN_FILES], **datasets[OWN_FOLDERS]}
    models = {plugin.name: Model(plugin).options for plugin in registry.all(ModelPlugin)}
    properties = {name: option.json_schema for name, option in KEYS.items() if name != "plugins"} | {
        "plugins": _one_or_many({"type": "string"}),
        "datasets": _entries({name: {**own_data, **it} for name, it in datasets.items()}, _properties(own_data)),
        "splits": _entries({name: split_options(name) for name in SPLITS}),
        "models": _entries(models, {**_PLACING, "from_run": {"type": "string"}}),
        "adapters": _entries({plugin.name: Method(plugin).options for plugin in registry.all(AdapterPlugin)}, _PLACING),
        "corruptions": _entries({name: corruption_options(name) for name in KINDS}),
        "search": _closed(_properties({name: _loosened(option) for name, option in SEARCH_KEYS.items()})),
        "resources": _closed(_properties({name: _loosened(it) for name, it in options_of(Resources).items()})),
        "report": _closed(_properties({name: _loosened(it) for name, it in options_of(ReportOptions).items()})),
    }
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "swathbench study"}
    return header | _closed(properties) | {"required": ["datasets", "models"]}


def _loosened(option: Option) -> Option:
    """Where a study may write one item for a list, or a time as text."""
    takes_text = "list[" in str(option.annotation) or option.name in ("time_budget", "time_limit")
    return replace(option, annotation=option.annotation | str) if takes_text else option


def _entries(options_by_name: Mapping[str, Options], common: Mapping[str, Any] | None = None) -> dict[str, Any]:
    name = {"anyOf": [{"enum": list(options_by_name)}, {"type": "string"}]}
    shared = {"name": name, "label": {"type": ["string", "number"]}, **(common or {})}
    cases = [
        {
            "if": {"properties": {"name": {"const": known}}},
            "then": _closed(
                dict.fromkeys(shared, True) | {key: {"anyOf": [it.json_schema, _VARIED]} for key, it in options.items()}
            ),
        }
        for known, options in options_by_name.items()
    ]
    return _one_or_many(
        {"anyOf": [name, {"type": "object", "required": ["name"], "properties": shared, "allOf": cases}]}
    )


def _one_or_many(item: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [{"type": "array", "items": item}, item]}


def _closed(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _properties(options: Options) -> dict[str, Any]:
    return {name: option.json_schema for name, option in options.items()}
