"""A run as it is written to MLflow and read back, and the tags that organise the store."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from swathbench.platform.errors import InputError

FORMAT = 2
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
    """The version of a study's latest plan. With a variant after a dot, that of its latest with one `--set`."""
    VARIANT = "swathbench.variant"
    """A hash of the study file's name and the `--set` that made the run."""
    DATASET_ENTRY = "swathbench.dataset_entry"
    FILES = "swathbench.files"
    """The size of each of the run's files."""
    MAP_FILES = "swathbench.map_files"
    """The same for a map that was later extended to the whole scene."""
    COUNT_FILES = "swathbench.count_files"
    """The same for operations that were later counted again."""
    DAMAGED = "swathbench.damaged"
    """Names a file that is missing or cut short. The run then counts for nothing."""
    UNVERIFIED = "swathbench.unverified"
    """Says why what ran may not be what was hashed. The run is shown, but not reused."""
    DRIVER = "swathbench.driver."
    """Starts the tag of an experiment by which a driver claims it."""
    SEARCH = "swathbench.search"
    STATE = "swathbench.state"
    CHOSEN = "swathbench.chosen"
    RUNGS = "swathbench.rungs"
    SOURCE = "swathbench.source"
    """The run that holds this one's weights."""
    TRUTH = "swathbench.truth"
    TIMED_ON = "timing.hardware"
    DISTURBED = "timing.disturbed"
    """Other programs kept the run waiting for a core, so its own times are too long."""
    TRAINED_ON = "training.hardware"
    BOARD = "swathbench.board"


def former(tag: str) -> str:
    """The tag under which a run that was migrated from format 1 keeps another tag's earlier value."""
    return f"{tag}.format_1"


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
        amends: Runs, by id, that get the metrics, the files and some tags, in place of a run of its own.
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
    amends: dict[str, dict[str, str]] = field(default_factory=dict)


@dataclass(frozen=True)
class StoredRun:
    """What was read. `metrics` leaves out the curves."""

    run_id: str
    experiment_id: str
    status: str
    start: int
    end: int
    artifact_uri: str
    params: dict[str, str]
    tags: dict[str, str]
    metrics: dict[str, float]

    @property
    def codes(self) -> list[str]:
        """The hashes of its model's and its adapter's code."""
        return [self.tags[name] for name in (Tag.CODE, Tag.ADAPTER_CODE) if name in self.tags]

    @property
    def is_format_1(self) -> bool:
        """Whether the first release stored it."""
        return self.tags.get(Tag.FORMAT) == "1"

    @classmethod
    def of(
        cls, run_id: str, experiment: str, status: str, start: int, end: int | None, uri: str, *values: dict[str, Any]
    ) -> Self:
        """Takes MLflow's fields, then its parameters, tags and metrics. NaN marks a metric that was withdrawn."""
        params, tags, metrics = values
        if (version := tags.get(Tag.FORMAT, "")).isdecimal() and int(version) > FORMAT:
            raise InputError(f"run {run_id} was stored by a newer swathbench. Upgrade to read it.")
        figures = {name: it for name, it in metrics.items() if it == it and not name.startswith(CURVE_PREFIX)}
        return cls(run_id, experiment, status, start, end or start, uri, params, tags, figures)


def now() -> int:
    """The time as MLflow counts it."""
    return round(time.time() * 1000)
