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
    """A check cannot be made. The message says why."""


@dataclass(frozen=True)
class Finding:
    """The outcome of one check on one plugin."""

    plugin: str
    check: str
    outcome: Literal["ok", "FAILED", "skipped"]
    detail: str = ""


def findings(
    name: str, file: Path | None, checks: Mapping[str, Callable[[], str | None]], vital: int
) -> Iterator[Finding]:
    """Runs checks in order. If one of the first `vital` does not pass, the rest are skipped."""
    blocked = False
    for at, (check, run) in enumerate(checks.items()):
        finding = Finding(name, check, "skipped") if blocked else _finding(name, file, check, run)
        blocked = blocked or (at < vital and finding.outcome != "ok")
        yield finding


def _finding(name: str, file: Path | None, check: str, run: Callable[[], str | None]) -> Finding:
    try:
        return Finding(name, check, "ok", run() or "")
    except NotApplicableError as reason:
        return Finding(name, check, "skipped", str(reason))
    except BrokenContractError as reason:
        return Finding(name, check, "FAILED", str(reason))
    except Exception as error:
        lines = [it.lineno for it in traceback.extract_tb(error.__traceback__) if file and it.filename == str(file)]
        place = f" ({file.name}, line {lines[-1]})" if file and lines else ""
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        return Finding(name, check, "FAILED", " ".join([f"{kind}{error}{place}", *getattr(error, "__notes__", [])]))
