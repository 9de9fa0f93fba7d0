"""Where a study's entry applies, and with which options on each dataset."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import Field

from swathbench.platform.errors import InputError, unknown
from swathbench.platform.options import Option, options_of, refuse_unknown, resolve, spell
from swathbench.platform.study.components import Component
from swathbench.platform.study.datasets import Dataset
from swathbench.platform.study.entries import Entry, Seed, as_list
from swathbench.platform.study.schema import Study

_Words = Annotated[list[str] | None, Field(min_length=1)]


class Names:
    """What a study's datasets, splits or models can be called: by their labels, or by the names of their entries.

    Args:
        aliases: The other names of each label.
        absent: Names that are right, though the study as it is run has nothing of that name.
    """

    def __init__(self, aliases: Mapping[str, Iterable[str]], absent: Iterable[str] = ()) -> None:
        self._aliases = {label: {name.casefold() for name in names} for label, names in aliases.items()}
        self._known = {*aliases, *(name for names in aliases.values() for name in names), *absent}

    def refuse_unknown(self, word: str, what: str, where: str) -> None:
        """Refuses a word that names nothing."""
        if word.casefold() not in map(str.casefold, self._known):
            raise unknown(what, word, self._known, where)

    def labels(self, word: str) -> list[str]:
        """The labels that a word stands for. A label means that one alone, even if it is also others' name."""
        exact = [label for label in self._aliases if label.casefold() == word.casefold()]
        return exact or [label for label, names in self._aliases.items() if word.casefold() in names]


def entry_for_dataset(
    entry: Entry, component: Component, dataset: Dataset, datasets: Names, forced: Mapping[str, Any]
) -> Entry:
    """Lays the `per_dataset` options for a dataset's name, then for its label, then `--set`'s over an entry's own."""
    where = f"{component.where}, per_dataset"
    written = entry.options.get("per_dataset", {})
    per_dataset = Option("per_dataset", dict[str, dict[str, Any]], {}).check(written, component.where)
    for word, options in per_dataset.items():
        refuse_unknown([*component.options, "search"], options, f"{where} {word}")
        datasets.refuse_unknown(word, "dataset", where)
    special: dict[str, Any] = {}
    for name in (dataset.name, dataset.label):
        for word, options in per_dataset.items():
            if word.casefold() == name.casefold():
                special |= options
    applicable = {name: value for name, value in forced.items() if name in component.options}
    return replace(entry, options={**entry.options, **special, **applicable})


def unmatched(entry: Entry, where: str, study: Study) -> str:
    """Refuses an entry that applies nowhere. Where `--set` has narrowed the study, it words a warning instead."""
    problem = f"{where}: nothing in the study matches its only: {spell(entry.options.get('only'))}"
    if not study.is_narrowed:
        raise InputError(f"{problem}. Change that, or remove the entry.")
    return f"{problem}, so it is left out."


@dataclass(frozen=True)
class Only:
    """Where an entry applies: the labels of datasets, splits and an adapter's models, and seeds. None is everywhere."""

    dataset: _Words = None
    split: _Words = None
    model: _Words = None
    seed: Annotated[list[Seed] | None, Field(min_length=1)] = None

    @classmethod
    def of(cls, entry: Entry, where: str, known: Mapping[str, Names]) -> "Only":
        """Reads an entry's `only`, which may use the keys of `known`, and `seed`."""
        written = Option("only", dict[str, Any], {}).check(entry.options.get("only", {}), where)
        options = {name: option for name, option in options_of(cls).items() if name in (*known, "seed")}
        values = resolve(options, {key: as_list(value) for key, value in written.items()}, f"{where}, only")
        for what, names in known.items():
            if values[what] is not None:
                for word in values[what]:
                    names.refuse_unknown(word, what, f"{where}, only")
                values[what] = [label for word in values[what] for label in names.labels(word)]
        return cls(**values)

    def seeds(self, seeds: Collection[int], **here: str) -> list[int]:
        """Those of the seeds that apply in a place, which is given by its labels."""
        for what, label in here.items():
            if getattr(self, what) is not None and label not in getattr(self, what):
                return []
        return [seed for seed in seeds if self.seed is None or seed in self.seed]
