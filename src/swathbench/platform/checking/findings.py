"""Runs checks, and words what they found."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from swathbench.platform.errors import InputError


class BrokenContractError(Exception):
    """A check failed. The message says what happened and what to change."""


class NotApplicableError(Exception):
    """A check does not apply to this kind of plugin. The message says why."""


class NotRunError(Exception):
    """A check could not run the plugin's own code. The message says why, and what would let it."""


@dataclass(frozen=True)
class Finding:
    """The outcome of one check on one plugin. One that was `skipped` left code untried; `n/a` had none to try."""

    plugin: str
    check: str
    outcome: Literal["ok", "FAILED", "skipped", "n/a"]
    detail: str = ""

    @property
    def passed(self) -> bool:
        """Whether it gives no reason to doubt the plugin."""
        return self.outcome in ("ok", "n/a")


def findings(
    name: str, file: Path | None, checks: Mapping[str, Callable[[], str | None]], vital: int
) -> Iterator[Finding]:
    """Runs checks in order. If one of the first `vital` does not pass, the rest are skipped."""
    blocked = False
    for at, (check, run) in enumerate(checks.items()):
        finding = Finding(name, check, "skipped") if blocked else _finding(name, file, check, run)
        blocked = blocked or (at < vital and not finding.passed)
        yield finding


def _finding(name: str, file: Path | None, check: str, run: Callable[[], str | None]) -> Finding:
    try:
        return Finding(name, check, "ok", run() or "")
    except NotApplicableError as reason:
        return Finding(name, check, "n/a", str(reason))
    except NotRunError as reason:
        return Finding(name, check, "skipped", str(reason))
    except BrokenContractError as reason:
        return Finding(name, check, "FAILED", " ".join([str(reason), *getattr(reason, "__notes__", [])]))
    except Exception as error:
        lines = [it.lineno for it in traceback.extract_tb(error.__traceback__) if file and it.filename == str(file)]
        place = f" ({file.name}, line {lines[-1]})" if file and lines else ""
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        return Finding(name, check, "FAILED", " ".join([f"{kind}{error}{place}", *getattr(error, "__notes__", [])]))
