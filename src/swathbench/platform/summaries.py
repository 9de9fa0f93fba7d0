"""The line that describes a plugin."""

from collections.abc import Mapping
from typing import Any


def summary_line(docstring: str | None, reconstruction: bool = False) -> str:
    """The first line of a docstring."""
    return "Reconstruction: " * reconstruction + (docstring or "").strip().partition("\n")[0]


def variant_text(name: str, changes: Mapping[str, Any]) -> str:
    """Describes a variant of a model."""
    return f"{name} with {', '.join(f'{key}={value}' for key, value in changes.items())}."
