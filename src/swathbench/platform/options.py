"""Typed options, read from a signature. Plugins, recipes, splits and the study file all declare theirs this way."""

import inspect
import json
import reprlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import ConfigDict, PydanticInvalidForJsonSchema, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from swathbench.platform.errors import InputError, suggest, unknown

REQUIRED: Any = inspect.Parameter.empty


@dataclass(frozen=True)
class Option:
    """One named, typed setting."""

    name: str
    annotation: Any
    default: Any

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, arbitrary_types_allowed=True)
        return TypeAdapter(self.annotation, config=config)

    @property
    def description(self) -> str:
        """The text of a pydantic `Field(description=...)` in the annotation, if any."""
        return FieldInfo.from_annotation(self.annotation).description or ""

    @property
    def json_schema(self) -> dict[str, Any]:
        """The type and default, for editors. A type that JSON cannot express allows anything."""
        try:
            schema = self._adapter.json_schema()
        except PydanticInvalidForJsonSchema:
            schema = {}
        return ({} if "$defs" in schema else schema) | (
            {} if self.default is REQUIRED else {"default": plain(self.default)}
        )

    @property
    def choices(self) -> list[str]:
        """The words that the annotation allows."""
        return list(_literal_words(self.annotation))

    def check(self, value: Any, where: str, folder: Path | None = None) -> Any:
        """Converts a value to the option's type, or refuses it. A path is taken relative to `folder`."""
        if value is None and self.default is None:  # also where the type is written `int = None`
            return None
        if isinstance(value, str):
            value = {choice.casefold(): choice for choice in self.choices}.get(value.casefold(), value)
        problem = f"{where}: {self.name} cannot be {reprlib.repr(value)}"
        try:
            checked = self._adapter.validate_python(value)
        except ValidationError as error:
            reasons = dict.fromkeys(_reason(detail["msg"]) for detail in error.errors())
            hint = suggest(value, self.choices) if self.choices and isinstance(value, str) else ""
            raise InputError(f"{problem}: it {', or '.join(reasons)}. {hint if '?' in hint else ''}".strip()) from None
        if isinstance(value, bool) and not isinstance(checked, bool):
            raise InputError(f"{problem}: it is not a switch.")
        return _within(folder, checked) if folder else checked


Options = Mapping[str, Option]


def options_of(target: Callable[..., Any], skip: Collection[str] = ()) -> dict[str, Option]:
    """Reads the options of a function, class or dataclass. An argument without a type takes that of its default."""
    options = {}
    for name, parameter in inspect.signature(target).parameters.items():
        if name in skip or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        annotation = evaluate(parameter.annotation, target)
        if annotation is REQUIRED:
            annotation = type(parameter.default) if type(parameter.default) in (bool, int, float, str) else Any
        options[name] = Option(name, annotation, parameter.default)
    return options


def evaluate(annotation: Any, owner: Any) -> Any:
    """Evaluates an annotation that `from __future__ import annotations` left as text."""
    if not isinstance(annotation, str):
        return annotation
    function = owner.__init__ if inspect.isclass(owner) else owner
    return eval(annotation, function.__globals__)


def resolve(options: Options, given: Mapping[str, Any], where: str, folder: Path | None = None) -> dict[str, Any]:
    """Checks the given values and fills in the defaults."""
    refuse_unknown(options, given, where)
    resolved = {}
    for name, option in options.items():
        if name not in given and option.default is REQUIRED:
            raise InputError(f"{where}: '{name}' is missing. Give it a value.")
        resolved[name] = option.check(given.get(name, option.default), where, folder)
    return resolved


def refuse_unknown(valid: Collection[str], given: Collection[str], where: str) -> None:
    """Refuses the first given key that is not a valid one."""
    for name in given:
        if name not in valid:
            raise unknown("key", name, valid, where)


def plain(value: Any) -> Any:
    """Turns checked values into JSON data. Sets are sorted, since their order differs between processes."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted((plain(item) for item in value), key=json.dumps)
    # NumPy's values have `tolist`. Anything else is a plugin's default, such as a class.
    return to_jsonable_python(value, fallback=lambda it: it.tolist() if hasattr(it, "tolist") else _name_of(it))


def _within(folder: Path, value: Any) -> Any:
    """Makes a path, or each one in a list or mapping, relative to a folder."""
    if isinstance(value, Path):
        return folder / value.expanduser()
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(_within(folder, item) for item in value)
    if type(value) is dict:
        return {key: _within(folder, item) for key, item in value.items()}
    return value


def _name_of(value: Any) -> str:
    return getattr(value, "__qualname__", None) or repr(value)


def spell(value: Any) -> str:
    """Writes a value as one would type it in a study file."""
    value = plain(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _reason(message: str) -> str:
    reason = message.removeprefix("Value error, ")
    return (
        reason[reason.index("should") :].split(", unable to parse")[0] if "should" in reason else f"is bad ({reason})"
    )


def _literal_words(annotation: Any) -> Iterator[str]:
    arguments = get_args(annotation)
    if get_origin(annotation) is Literal:
        yield from (word for word in arguments if isinstance(word, str))
    else:
        for argument in arguments[:1] if get_origin(annotation) is Annotated else arguments:
            yield from _literal_words(argument)
