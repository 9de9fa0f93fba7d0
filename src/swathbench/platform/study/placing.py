"""Where a study's entry applies, and with which options on each dataset."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from swathbench.platform.errors import unknown
from swathbench.platform.options import Option, options_of, refuse_unknown, resolve
from swathbench.platform.study.components import Component
from swathbench.platform.study.entries import Entry, Seed, as_list


def entry_for_dataset(
    entry: Entry, component: Component, dataset: str, datasets: list[str], forced: Mapping[str, Any]
) -> Entry:
    """Lays the entry's `per_dataset` options, and then those from the command line, over its own."""
    where = component.where
    per_dataset = Option("per_dataset", dict[str, dict[str, Any]], {}).check(
        entry.options.get("per_dataset", {}), where
    )
    special: dict[str, Any] = {}
    for name, options in per_dataset.items():
        if name.casefold() not in map(str.casefold, datasets):
            raise unknown("dataset", name, datasets, f"{where}, per_dataset")
        refuse_unknown([*component.options, "search"], options, f"{where}, per_dataset {name}")
        special |= options if name.casefold() == dataset.casefold() else {}
    applicable = {name: value for name, value in forced.items() if name in component.options}
    return replace(entry, options={**entry.options, **special, **applicable})


@dataclass(frozen=True)
class Only:
    """Where an entry applies: the labels of datasets, splits and an adapter's models, and seeds. None is everywhere."""

    dataset: list[str] | None = None
    split: list[str] | None = None
    model: list[str] | None = None
    seed: list[Seed] | None = None

    @classmethod
    def of(cls, entry: Entry, where: str, known: Mapping[str, Collection[str]]) -> "Only":
        """Reads an entry's `only`, which may use the keys of `known` and their labels, and `seed`."""
        written = Option("only", dict[str, Any], {}).check(entry.options.get("only", {}), where)
        options = {name: option for name, option in options_of(cls).items() if name in (*known, "seed")}
        values = resolve(options, {key: as_list(value) for key, value in written.items()}, f"{where}, only")
        for what, labels in known.items():
            if misnamed := [it for it in values[what] or () if it.casefold() not in map(str.casefold, labels)]:
                raise unknown(what, misnamed[0], labels, "only")
        return cls(**values)

    def seeds(self, seeds: Collection[int], **here: Collection[str]) -> list[int]:
        """Those of the seeds that apply in a place, each of whose parts may go by several names."""
        for what, names in here.items():
            if (wanted := getattr(self, what)) and not {*map(str.casefold, wanted)} & {*map(str.casefold, names)}:
                return []
        return [seed for seed in seeds if self.seed is None or seed in self.seed]
