"""One piece of work that has been handed out."""

from dataclasses import dataclass, field

from swathbench.platform.jobs import Epoch
from swathbench.platform.study.plan import Run
from swathbench.tune.backlog import Finished
from swathbench.tune.deadlines import Clock
from swathbench.tune.search import Search
from swathbench.tune.trial import Trial


@dataclass(eq=False)
class Ticket:
    """A final run, a search trial, the timing of some finished runs, or what a finished run lacks.

    Attributes:
        run: What is trained, or whose stored model is used.
        title: Names it in progress lines and in MLflow.
        search: The search that it is a trial of.
        trial: That trial.
        timed: The runs that get its timing.
        completed: The run that it adds the rest of a map, or new counts, to.
        start: When it first began, in milliseconds since 1970.
        clock: Times the attempt that is under way.
        epochs: Those of that attempt.
        furthest: The most epochs that any lost attempt had.
        losses: How often its process died without getting further.
        unverified: Why the code that it runs may not be what was hashed.
    """

    run: Run
    title: str
    search: Search | None = None
    trial: Trial | None = None
    timed: list[Finished] | None = None
    completed: Finished | None = None
    start: int | None = None
    clock: Clock | None = None
    epochs: list[Epoch] = field(default_factory=list)
    furthest: int = 0
    losses: int = 0
    unverified: str | None = None

    @property
    def network(self) -> bool:
        """Whether it trains a network."""
        return self.run.row.model.plugin.network

    @property
    def amended(self) -> list[Finished]:
        """The finished runs that it adds to, if it is not a run of its own."""
        return [self.completed] if self.completed else self.timed or []

    @property
    def pauses(self) -> frozenset[int]:
        """The epochs that must be reported at once, because it may be stopped after them."""
        return self.search.pauses(self.run.options.get("epochs", 0)) if self.search else frozenset()
