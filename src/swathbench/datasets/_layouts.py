"""Finds a saliency dataset's four folders, in any of the layouts in use."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from swathbench.platform.errors import InputError
from swathbench.platform.saliency.image_set import ImageSet, paired_files

_DEEPEST = 4
_PARTS = {"train": r"train(ing)?(set|data)?|tr", "test": r"test(ing)?(set|data)?|te"}
_ROLES = {"images": r"images?|imgs?", "masks": r"labels?|gts?|masks?|groundtruth"}


def folders_below(root: Path) -> Iterator[Path]:
    """Lists folders, those nearest the root first within each branch. Hidden ones are passed over."""
    for folder, below, _ in os.walk(root, followlinks=True):
        shallow = len(Path(folder).relative_to(root).parts) < _DEEPEST
        below[:] = sorted(name for name in below if shallow and not name.startswith((".", "__MACOSX")))
        yield Path(folder)


def words(text: str) -> list[str]:
    """Splits a name or path at whatever is not a letter or digit."""
    return re.findall(r"[a-z0-9]+", text.casefold())


def layout_of(root: Path) -> dict[tuple[str, str], list[Path]]:
    """Sorts folders by part and role, from the words in their own names and in their parents'.

    Where none names a part, the images and masks directly in the root are a test set.
    """
    found = defaultdict(list)
    for folder in folders_below(root):
        path = folder.relative_to(root)
        for part in _matching(_PARTS, " ".join(path.parts[-2:])):
            for role in _matching(_ROLES, path.name) or _matching(_ROLES, path.parent.name):
                found[part, role].append(folder)
    if not found:
        for folder in (folder for folder in folders_below(root) if folder.parent == root and folder != root):
            for role in _matching(_ROLES, folder.name):
                found["test", role].append(folder)
    # A folder that holds another of its kind is only a wrapper, as unpacking an archive leaves.
    return {
        key: [it for it in paths if not any(it in other.parents for other in paths)] for key, paths in found.items()
    }


def image_set(
    root: Path | None, given: dict[tuple[str, str], Path], white: int | None = None, credit: str = ""
) -> ImageSet:
    """Reads the given folders, and finds the others under a root. There need be no training folders."""
    found = layout_of(root) if root and len(given) < len(_PARTS) * len(_ROLES) else {}

    def folder(part: str, role: str) -> Path:
        candidates = [given[part, role]] if (part, role) in given else found.get((part, role), [])
        if len(candidates) == 1:
            return candidates[0]
        problem = f"{' and '.join(map(str, candidates))} both look like" if candidates else f"{root} has no folder of"
        raise InputError(f"{problem} {part} {role}. Name one with {part}_{role}, or call it {part}-{role}.")

    def pairs(part: str) -> list[tuple[Path, Path]]:
        return paired_files(folder(part, "images"), folder(part, "masks"))

    has_training = any(part == "train" for part, _ in (*given, *found))
    return ImageSet(pairs("train") if has_training else [], pairs("test"), white=white, credit=credit)


def _matching(patterns: dict[str, str], text: str) -> list[str]:
    return [name for name, pattern in patterns.items() if any(re.fullmatch(pattern, word) for word in words(text))]
