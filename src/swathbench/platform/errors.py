"""The error that a user can fix, and its usual wording."""

import errno
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)
"""A disk that is full or may not be written to, which only the user can mend."""


class InputError(ValueError):
    """Bad input. The message names the value and the way out, and is shown without a traceback."""


class StoreUnavailableError(RuntimeError):
    """The store, or the disk that results wait on, did not take something. What it had before is safe."""


def brief(error: Exception) -> str:
    """Words a library's error in a line."""
    if "Connection" in str(error):
        return "no connection"
    return getattr(error, "strerror", None) or (str(error).splitlines() or [type(error).__name__])[0][:200]


def warn(message: str) -> None:
    """Tells the user of something that they must know, even where progress is not shown."""
    print(f"warning: {message}", file=sys.stderr)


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
