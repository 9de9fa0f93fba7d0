"""Refuses a study that would expand beyond reason, before it is expanded."""

from collections.abc import Mapping
from typing import Any

from ruamel.yaml.nodes import Node

from swathbench.platform.errors import InputError

MOST_CHARACTERS = 4 << 20
MOST_LEVELS = 32


def refuse_oversized(tree: Any, where: str) -> None:
    """Measures YAML's nodes, or Python's containers, as if every alias were written out."""
    measured: dict[int, tuple[int, int]] = {}

    def measure(value: Any, level: int) -> tuple[int, int]:
        """The characters in a value, and its levels of nesting."""
        content = value.value if isinstance(value, Node) else value
        if not isinstance(content, Mapping | list | tuple):
            return 1 + (len(content) if isinstance(content, str | range) else 0), 0
        if level > MOST_LEVELS or (id(content) in measured and level + measured[id(content)][1] > MOST_LEVELS):
            raise InputError(f"{where} is nested more than {MOST_LEVELS} deep, or holds itself. Check its aliases.")
        if id(content) not in measured:
            items = [*content, *content.values()] if isinstance(content, Mapping) else content
            if items and isinstance(value, Node) and isinstance(items[0], tuple):  # a mapping's pairs
                items = [node for pair in items for node in pair]
            sizes = [measure(item, level + 1) for item in items]
            measured[id(content)] = 1 + sum(size for size, _ in sizes), 1 + max((it for _, it in sizes), default=0)
        if measured[id(content)][0] > MOST_CHARACTERS:
            raise InputError(f"{where} expands to over {MOST_CHARACTERS:,} characters, the limit. Use fewer aliases.")
        return measured[id(content)]

    measure(tree, 0)
