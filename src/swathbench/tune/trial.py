"""One trial of a search, and the tags that carry it through MLflow."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from swathbench.platform.results.records import Record, StoredRun, Tag


@dataclass
class Trial:
    """Some values and what came of them.

    Attributes:
        number: Its place in the search, from 0.
        chosen: The searched options' values, as JSON data.
        state: `open`, then `complete`, `stopped` (early), `failed`, or `timed-out` after the search's budget.
        rungs: Its best validation score up to each rung that it reached.
        metrics: Its final metrics, if complete.
        start: When it began, in milliseconds since 1970.
        end: When it ended.
    """

    number: int
    chosen: dict[str, Any]
    state: str = "open"
    rungs: dict[int, float] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    start: int | None = None
    end: int | None = None

    @classmethod
    def recorded(cls, run: StoredRun) -> Self | None:
        """Reads what `mark` wrote. None for a run that does not have it all, such as an upload that was cut off."""
        try:
            rungs = {int(rung): score for rung, score in json.loads(run.tags[Tag.RUNGS]).items()}
            chosen = json.loads(run.tags[Tag.CHOSEN])
            return cls(int(run.params["trial"]), chosen, run.tags[Tag.STATE], rungs, run.metrics, run.start, run.end)
        except (KeyError, ValueError, AttributeError):
            return None

    def mark(self, record: Record, search_key: str) -> None:
        """Nests a record under its search. A stopped trial shows as killed, not as finished."""
        record.parent = search_key
        record.status = "KILLED" if self.state == "stopped" else record.status
        record.params["trial"] = str(self.number)
        record.tags.pop(Tag.IDENTITY, None)
        record.tags |= {
            Tag.SEARCH: search_key,
            Tag.STATE: self.state,
            Tag.CHOSEN: json.dumps(self.chosen),
            Tag.RUNGS: json.dumps(self.rungs),
        }
