"""Live progress on standard error: bars on a terminal, plain lines in a log."""

import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext

from rich import progress
from rich.console import Console
from rich.table import Column

from swathbench.platform.jobs import Epoch
from swathbench.platform.text import one_line

_LOG_EVERY_S = 10
_MOST_BARS = 16


class Progress:
    """Shows how far a study is."""

    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False)
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True)),
            progress.BarColumn(bar_width=16),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[detail]}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not self._console.is_interactive,
        )
        self._overall = self._bars.add_task("", detail="")
        self._running: dict[Hashable, progress.TaskID] = {}
        self._done = self._total = 0
        self._logged_at = time.monotonic()

    @contextmanager
    def showing(self, title: str) -> Iterator[None]:
        """Shows the bars."""
        self._bars.update(self._overall, description=one_line(title))
        with nullcontext() if self._bars.disable else self._bars:
            yield

    def say(self, message: str) -> None:
        """Prints a line that stays."""
        self._console.print(one_line(message), soft_wrap=True)

    def expect(self, remaining: int) -> None:
        """Sets how many runs and trials are still to end."""
        self._total = self._done + remaining
        self._bars.update(self._overall, completed=self._done, total=self._total)

    def started(self, work: Hashable, title: str) -> None:
        """Adds a bar."""
        if len(self._running) < _MOST_BARS and work not in self._running:
            self._running[work] = self._bars.add_task(f"  {one_line(title)}", total=None, detail="")

    def advanced(self, work: Hashable, title: str, epoch: Epoch) -> None:
        """Shows an epoch."""
        detail = f"loss {epoch.loss:.3f}, val {epoch.score:#.4g}"
        if work in self._running:
            self._bars.update(self._running[work], completed=epoch.number, total=epoch.total, detail=detail)
        if self._bars.disable and time.monotonic() - self._logged_at > _LOG_EVERY_S:
            self._logged_at = time.monotonic()
            self.say(f"      {title}: epoch {epoch.number}/{epoch.total}, {detail}")

    def dropped(self, work: Hashable) -> None:
        """Removes a bar."""
        if work in self._running:
            self._bars.remove_task(self._running.pop(work))

    def ended(self, work: Hashable, title: str, outcome: str) -> None:
        """Replaces a bar with a line."""
        self.dropped(work)
        self._done += 1
        self.expect(self._total - self._done)
        self.say(f"[{self._done}/{self._total}] {title}: {outcome}")
