"""An entry of a study's lists: a name, or a mapping with a name and options."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Annotated, Any, Self

from pydantic import Field

from swathbench.platform.errors import InputError
from swathbench.platform.options import spell

MOST_RUNS = 100_000

Seed = Annotated[int, Field(ge=0, lt=2**32, strict=True)]


@dataclass(frozen=True)
class Entry:
    """A named thing, what tables call it, and its options as the user wrote them."""

    name: str
    label: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, written: Any, where: str) -> Self:
        """Reads an item of the list that `where` names."""
        if isinstance(written, str):
            return cls(written.strip())
        if not isinstance(written, Mapping) or not isinstance(written.get("name"), str | int):
            raise InputError(
                f"{where}: {spell(written)} has no name. Write a name alone, or {{name: ..., option: ...}}."
            )
        options = {str(key): value for key, value in written.items() if key not in ("name", "label")}
        label = written.get("label")
        return cls(str(written["name"]).strip(), None if label is None else str(label), options)

    @property
    def grids(self) -> dict[str, list[Any]]:
        """The values of each option that is written `{grid: [...]}`."""
        grids = {name: value["grid"] for name, value in self.options.items() if is_grid(value)}
        for name, values in grids.items():
            if not isinstance(values, list) or not values:
                raise InputError(f"{self.name}: the grid of {name} should be a list of values, such as [1, 2].")
        return grids

    @property
    def grid_size(self) -> int:
        """How many combinations the grids make."""
        return math.prod(map(len, self.grids.values()))

    def grid(self) -> Iterator[dict[str, Any]]:
        """Yields the options once for each combination of grid values."""
        refuse_too_many(self.grid_size)
        for values in product(*self.grids.values()):
            yield {**self.options, **dict(zip(self.grids, values, strict=True))}


def as_list(written: Any) -> list[Any]:
    """Lets a lone item stand for a list of one."""
    return list(written) if isinstance(written, list | tuple) else [written]


def is_grid(value: Any) -> bool:
    """Whether an option's value is a grid."""
    return isinstance(value, Mapping) and list(value) == ["grid"]


def refuse_too_many(runs: int) -> None:
    """Refuses a study that is past the limit."""
    if runs > MOST_RUNS:
        raise InputError(
            f"the study expands to at least {runs:,} runs; the limit is {MOST_RUNS:,}. "
            "Use fewer grid values, seeds or trials."
        )


def distinct_labels(items: Sequence[tuple[str, Mapping[str, Any], Collection[str]]]) -> list[str]:
    """Tells apart items that share a label by the options in which they differ.

    Each item is a label, its options, and the options to show even if nothing else has that label.
    """
    seen: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    names: dict[str, set[str]] = defaultdict(set)
    for label, options, _ in items:
        names[label] |= options.keys()
    for label, options, _ in items:
        for name in names[label]:
            seen[label][name].add(spell(options.get(name)))
    labels, uses = [], Counter[str]()
    for label, options, shown in items:
        differing = (name for name in options if len(seen[label][name]) > 1)
        telling = [f"{name}={spell(options[name])}" for name in dict.fromkeys([*shown, *differing]) if name in options]
        full = f"{label} ({', '.join(telling)})" if telling else label
        uses[full] += 1
        labels.append(full if uses[full] == 1 else f"{full} #{uses[full]}")
    return labels
