"""A run as it is written to MLflow and read back, and the tags that organise the store."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from swathbench.platform.errors import InputError

FORMAT = 1
"""Of the tags and the plan. A release that changes either must still read every earlier version."""

CURVE_PREFIX = "epoch/"
OWN_SPLIT = "fixed"
"""The split of a dataset that comes with its test set, as saliency's do."""

Kind = Literal["run", "trial", "search", "plan", "outside", "summary"]
Status = Literal["FINISHED", "FAILED", "KILLED", "RUNNING"]


class Tag:
    """Tag names."""

    FORMAT = "swathbench.format"
    KIND = "swathbench.kind"
    RECORD = "swathbench.record"
    """Makes an upload that is repeated after a failure land on the same run."""
    ROW = "swathbench.row"
    """A hash of the code and data, by which runs are looked up across studies."""
    KEY = "swathbench.key"
    IDENTITY = "swathbench.identity"
    CODE = "swathbench.code"
    ADAPTER_CODE = "swathbench.adapter_code"
    DATA = "swathbench.data"
    PROTOCOL = "swathbench.protocol"
    ERROR = "swathbench.error"
    PLAN = "swathbench.plan"
    SEARCH = "swathbench.search"
    STATE = "swathbench.state"
    CHOSEN = "swathbench.chosen"
    RUNGS = "swathbench.rungs"
    SOURCE = "swathbench.source"
    """The run that holds this one's weights."""
    TRUTH = "swathbench.truth"
    TIMED_ON = "timing.hardware"
    TRAINED_ON = "training.hardware"
    BOARD = "swathbench.board"


@dataclass
class Record:
    """What to write. Times are in milliseconds since 1970.

    Attributes:
        id: Records with the same id update one run.
        kind: What the run is.
        name: Shown in MLflow.
        status: MLflow's status once it is written.
        start: When the work began.
        end: When it ended.
        parent: The id of the record to nest under.
        params: Text for each option.
        tags: Further tags.
        metrics: Final figures.
        curves: A value for each epoch, by metric name.
        amends: The ids of runs that get the metrics and tags, in place of a run of its own.
    """

    id: str
    kind: Kind
    name: str
    status: Status
    start: int
    end: int
    parent: str | None = None
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    amends: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class StoredRun:
    """What was read. `metrics` leaves out the curves."""

    run_id: str
    experiment_id: str
    status: str
    start: int
    end: int
    params: dict[str, str]
    tags: dict[str, str]
    metrics: dict[str, float]

    @classmethod
    def of(
        cls, run_id: str, experiment: str, status: str, start: int, end: int | None, *values: dict[str, Any]
    ) -> Self:
        """Takes MLflow's fields, then its parameters, tags and metrics. NaN marks a metric that was withdrawn."""
        params, tags, metrics = values
        if int(tags.get(Tag.FORMAT, FORMAT)) > FORMAT:
            raise InputError(f"run {run_id} was stored by a newer swathbench. Upgrade to read it.")
        figures = {name: it for name, it in metrics.items() if it == it and not name.startswith(CURVE_PREFIX)}
        return cls(run_id, experiment, status, start, end or start, params, tags, figures)


def now() -> int:
    """The time as MLflow counts it."""
    return round(time.time() * 1000)
