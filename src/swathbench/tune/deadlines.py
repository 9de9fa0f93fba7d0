"""Decides when work that has not ended is ended: at its time limit, or when it hangs after the search's budget."""

import time
from dataclasses import dataclass, field

_LEAST_PATIENCE_S = 10
_LONGEST_SILENCES = 3


@dataclass
class Clock:
    """How long one attempt at some work has run, and gone without ending an epoch."""

    began: float = field(default_factory=time.monotonic)
    heard: float = field(default_factory=time.monotonic)
    longest_silence: float = 0

    @property
    def elapsed(self) -> float:
        """Seconds since it began."""
        return time.monotonic() - self.began

    @property
    def silence(self) -> float:
        """Seconds since its last sign of progress."""
        return time.monotonic() - self.heard

    def tick(self) -> None:
        """Notes a sign of progress."""
        self.longest_silence, self.heard = max(self.longest_silence, self.silence), time.monotonic()


@dataclass(frozen=True)
class Overdue:
    """Why some work is ended, and the state that a trial gets for it."""

    reason: str
    state: str


def patience(budget: float, longest_silence: float | None) -> float:
    """How long a trial may be silent once the budget is spent, given the longest silence of its search's sound trials.

    A slow trial that makes progress is left to finish, since it may be the winner.
    """
    return max(_LEAST_PATIENCE_S, budget if longest_silence is None else _LONGEST_SILENCES * longest_silence)
