"""The error that a user can fix, and its usual wording."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """Bad input. The message names the value and the way out, and is shown without a traceback."""


def suggest(name: object, valid: Iterable[str]) -> str:
    """Words the nearest valid name, or all of them when none is near."""
    names = sorted(valid)
    by_folded = {candidate.casefold(): candidate for candidate in names}
    if nearest := get_close_matches(str(name).casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Choose from: {', '.join(names)}." if names else "There is none to choose from."


def unknown(what: str, name: object, valid: Iterable[str], where: str = "") -> InputError:
    """Makes the error for a name that is not among the valid ones."""
    return InputError(f"{where + ': ' if where else ''}unknown {what} '{name}'. {suggest(name, valid)}")


def existing_file(path: Path, what: str) -> Path:
    """Returns the path of a file that exists, or refuses it with the nearest name in its folder."""
    if path.is_file():
        return path
    siblings = [sibling.name for sibling in path.parent.glob("*") if sibling.is_file()]
    nearest = get_close_matches(path.name, siblings, n=1)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else "Check the path."
    raise InputError(f"{what} {path} {'is a folder, not a file' if path.is_dir() else 'does not exist'}. {hint}")
