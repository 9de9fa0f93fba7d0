"""Writes a new plugin from a template."""

import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from swathbench.platform.errors import InputError, unknown
from swathbench.platform.listing import built_in_summaries

_TEMPLATES = Path(__file__).parents[1] / "templates"
_FLAVOURS = {"model": ("spiking", "sklearn", "saliency"), "dataset": ("saliency",), "adapter": ()}


def scaffold(kind: str, name: str, flavour: str | None, folder: Path) -> Path:
    """Writes `NAME.py`, with underscores for hyphens. Nothing is overwritten."""
    if (kind := kind.casefold()) not in _FLAVOURS:
        raise unknown("kind", kind, _FLAVOURS)
    flavour = None if (kind, flavour) == ("adapter", "saliency") else flavour
    if flavour and flavour not in _FLAVOURS[kind]:
        raise InputError(f"a {kind} cannot be --{flavour}.")
    if not re.fullmatch(r"[^\W_][\w-]*", name):
        raise InputError(f"{name!r} cannot name a {kind}. Use letters, digits and hyphens, such as my-{kind}.")
    if name.casefold() in built_in_summaries(f"{kind}s"):
        raise InputError(f"a built-in {kind} is already named '{name}'. Choose another name.")
    file = folder / f"{name.replace('-', '_')}.py"
    if file.exists():
        raise InputError(f"{file} already exists. Choose another name, or remove it.")
    if find_spec(file.stem):
        raise InputError(f"{file.name} would hide the Python module {file.stem}. Choose another name.")
    words = re.split("[-_]+", name)
    words = ["my", *words] if name[0].isdigit() or len(words) == 1 else words
    names = {"my-name": name, "my_name": "_".join(words), "MyName": "".join(map(str.title, words))}
    template = (_TEMPLATES / f"{'_'.join(filter(None, (kind, flavour)))}.py").read_text("utf-8")
    try:
        file.write_text(re.sub("|".join(names), lambda found: names[found[0]], template), "utf-8")
    except OSError as error:
        with suppress(OSError):  # what a full disk left of it
            file.unlink()
        raise InputError(f"cannot write {file}: {error.strerror}.") from None
    return file
