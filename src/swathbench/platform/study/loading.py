"""Reads a study from a file, a built-in name or a mapping, and applies `--set`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from swathbench.platform.errors import InputError, existing_file, suggest, unknown
from swathbench.platform.hashing import digest
from swathbench.platform.home import data_folder
from swathbench.platform.listing import BUILT_IN_STUDIES, built_in_studies
from swathbench.platform.plugins import plugins_of
from swathbench.platform.study.entries import Entry, as_list
from swathbench.platform.study.limits import MOST_LEVELS, refuse_oversized
from swathbench.platform.study.schema import DEFAULT_SPLITS, ENTRY_LISTS, KEYS, Study
from swathbench.platform.study.typed_text import keep_text

_LARGEST_FILE = 1 << 20

StudySource = str | Path | Mapping[str, Any]


def load_study(
    source: StudySource, overrides: Mapping[str, Any] | None = None, data: str | Path | None = None
) -> Study:
    """Loads a study. Paths in a mapping or a built-in study start at the current folder."""
    folder, file = Path.cwd(), None
    refuse_oversized([source, overrides], "the study")
    if isinstance(source, Mapping):
        written = _copied(source)
        _name_objects(written)
    else:
        file = _find(source)
        if file.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{file} is over 1 MiB, the limit for a study file.")
        written = _parse(file.read_bytes(), str(file))
        if not isinstance(written, dict):
            raise InputError(f"{file} is not a study. It needs at least the keys datasets and models.")
        written.setdefault("name", file.stem)
        folder = folder if file.parent == BUILT_IN_STUDIES else file.parent.absolute()
    content = digest(repr(written)) if file else ""
    forced: dict[str, Any] = {}
    names_before = {key: _names(written, key) for key in ENTRY_LISTS if key in (overrides or {})}
    for key, value in (overrides or {}).items():
        _override(written, forced, key, value)
    study = Study.parse(written, folder, forced, data_folder(data))
    file, overrides = file and file.resolve(), dict(overrides or {})
    return replace(study, file=file, content=content, overrides=overrides, names_before=names_before)


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Reads `KEY=VALUE` words, each value as YAML."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write KEY=VALUE, such as seeds=3 or models.frm-snn.epochs=5.")
        parts = key.strip().split(".")
        path = [parts[0], parts[-1]] if parts[0] in ENTRY_LISTS and len(parts) > 2 else parts
        overrides[key.strip()] = _parse(value, f"--set {assignment}", path)
    return overrides


def _copied(value: Any) -> Any:
    """Copies the containers, which overrides change. An object among the options stays the very one that was given."""
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value


def _name_objects(written: dict[str, Any]) -> None:
    """In Python, a decorated class or function may stand where its name would."""
    objects = []

    def named(entry: Any) -> Any:
        if isinstance(entry, Mapping) and "name" in entry:
            return {**entry, "name": named(entry["name"])}
        if not callable(entry):
            return entry
        objects.append(entry)
        return next((plugin.name for plugin in plugins_of(entry)), entry.__name__)

    written.update({key: list(map(named, as_list(written[key]))) for key in ENTRY_LISTS if written.get(key)})
    if objects:
        written["plugins"] = [*as_list(written.get("plugins") or []), *objects]


def _find(source: str | Path) -> Path:
    path, built_in = Path(source).expanduser(), built_in_studies()
    if path.is_file() or path.suffix or len(path.parts) > 1:
        return existing_file(path, "study file")
    if path.name.casefold() not in built_in:
        nearby = [file.name for file in Path.cwd().glob("*.y*ml")]
        raise InputError(f"'{source}' is no study file or built-in study. {suggest(source, [*built_in, *nearby])}")
    return built_in[path.name.casefold()]


def _parse(text: str | bytes, where: str, path: Sequence[str] = ()) -> Any:
    try:
        # YAML 1.2, in which 1e-4 is a number, `no` is a word and a repeated key is an error.
        yaml = YAML(typ="safe", pure=True)
        refuse_oversized(tree := yaml.compose(text), where)
        return None if tree is None else yaml.constructor.construct_document(keep_text(tree, path))
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"{where} is nested more than {MOST_LEVELS} deep.") from None
    except (ValueError, TypeError) as error:  # such as a date that does not exist
        raise InputError(f"{where}: {str(error)[:200]}. Put the value in quotes if it is text.") from None
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise InputError(f"{where}{line}: {error.problem}.{hint}") from None
    except YAMLError as error:
        raise InputError(f"{where}: {str(error).splitlines()[0]}. Save it as UTF-8.") from None


def _override(written: dict[str, Any], forced: dict[str, Any], key: str, value: Any) -> None:
    head, _, rest = key.partition(".")
    if head not in KEYS:
        if rest:
            raise unknown("key", head, KEYS, f"--set {key}")
        forced[key] = value
    elif head in ENTRY_LISTS:
        entries = as_list(written.get(head) or [])
        written[head] = _set_option(entries, head, rest, value) if rest else _narrow(entries, head, as_list(value))
    elif rest:
        if not isinstance(section := written.get(head) or {}, Mapping) or head not in ("search", "resources", "report"):
            raise InputError(f"--set {key}: {head} has no keys of its own.")
        written[head] = {**section, rest: value}
    else:
        written[head] = value


def _names(written: Mapping[str, Any], key: str) -> list[str]:
    default = DEFAULT_SPLITS if key == "splits" else []
    entries = [Entry.parse(entry, key) for entry in as_list(written.get(key) or default)]
    return [name for entry in entries for name in (entry.name, entry.label) if name]


def _named(entries: list[Any], where: str, name: str) -> list[int]:
    parsed = [Entry.parse(entry, where) for entry in entries]
    return [
        at
        for at, entry in enumerate(parsed)
        if name.casefold() in (entry.name.casefold(), (entry.label or "").casefold())
    ]


def _narrow(entries: list[Any], where: str, wanted: list[Any]) -> list[Any]:
    """A bare name keeps the options that the study gives it."""
    return [
        entry
        for item in wanted
        for entry in (isinstance(item, str) and [entries[at] for at in _named(entries, where, item)]) or [item]
    ]


def _set_option(entries: list[Any], where: str, path: str, value: Any) -> list[Any]:
    name, _, option = path.rpartition(".")
    if not name:
        raise InputError(f"--set {where}.{path}: write {where}.NAME.OPTION=VALUE.")
    if where == "splits" and not entries:
        entries = list(DEFAULT_SPLITS)
    if not (positions := _named(entries, where, name)):
        raise unknown("entry", name, [Entry.parse(entry, where).name for entry in entries], f"--set {where}.{path}")
    for at in positions:
        entry = {"name": entries[at]} if isinstance(entries[at], str) else entries[at]
        entries[at] = {**entry, option: value}
        if option != "per_dataset" and isinstance(per_dataset := entry.get("per_dataset"), Mapping):
            entries[at]["per_dataset"] = {
                dataset: {**options, option: value} if isinstance(options, Mapping) else options
                for dataset, options in per_dataset.items()
            }
    return entries
