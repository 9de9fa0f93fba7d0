"""Pairs the files of two folders by name. Each folder's names may end in a suffix of its own, such as `_mask`."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from swathbench.platform.errors import InputError

_NAMES_TRIED = 3


class _Suffixes(NamedTuple):
    own: str
    partners: str

    def partner_of(self, name: str) -> str:
        return name.removesuffix(self.own) + self.partners


def paired(files: Mapping[str, Path], partners: Mapping[str, Path], what: str) -> list[tuple[Path, Path]]:
    """Gives each file its partner, in the order of their shared names. `what` is what a partner is called."""
    suffixes = _Suffixes("", "")
    if not files.keys() <= partners.keys():
        found = {it: sum(it.partner_of(name) in partners for name in files) for it in _candidates(files, partners)}
        best = [candidate for candidate, count in found.items() if count == max(found.values())]
        suffixes = best[0]
        rivals = {tuple(map(candidate.partner_of, files)): candidate.partners for candidate in best}
        if len(rivals) > 1 and found[suffixes] == len(files):
            endings = " and in ".join(f"'{ending}'" for ending in rivals.values())
            folder = next(iter(partners.values())).parent
            raise InputError(f"{folder} has {what}s that end in {endings}. Put each kind in a folder of its own.")
    refuse_alone([file for name, file in files.items() if suffixes.partner_of(name) not in partners], partners, what)
    names = sorted(files, key=lambda name: name.removesuffix(suffixes.own))
    return [(files[name], partners[suffixes.partner_of(name)]) for name in names]


def refuse_alone(alone: list[Path], partners: Mapping[str, Path], what: str) -> None:
    """Refuses the files that have no partner, if there are any."""
    if alone:
        others = f", nor have {len(alone) - 1} more such as {alone[-1].name}" if len(alone) > 1 else ""
        raise InputError(
            f"{alone[0]} has no {what} in {next(iter(partners.values())).parent}{others}. "
            "Their names must be the same, apart from one suffix that is common to a folder."
        )


def _candidates(files: Mapping[str, Path], partners: Mapping[str, Path]) -> list[_Suffixes]:
    first, candidates = next(iter(files)), [_Suffixes("", "")]
    for own in (first[start:] for start in range(len(first), 0, -1)):
        if not all(name.endswith(own) for name in files):
            break
        stems = [name.removesuffix(own) for name in files]
        if all(_is_suffix(stem, own) for stem in stems):
            for stem in stems[:_NAMES_TRIED]:
                endings = [name.removeprefix(stem) for name in partners if name.startswith(stem)]
                candidates += [_Suffixes(own, ending) for ending in endings if _is_suffix(stem, ending)]
    # Where both have a suffix, numbers such as `_1` and `_2` more likely tell two images apart.
    return [it for it in candidates if not all(it) or all(any(map(str.isalpha, suffix)) for suffix in it)]


def _is_suffix(stem: str, ending: str) -> bool:
    """A suffix starts at a separator, or where digits turn to letters, so that `10` is not `1` with a suffix."""
    if not stem or not ending:
        return bool(stem)
    return not ending[0].isalnum() or (stem[-1].isdigit() and ending[0].isalpha())
