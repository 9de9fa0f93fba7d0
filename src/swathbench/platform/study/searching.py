"""The `search` section of a study: the budget, the objectives and the constraints."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from swathbench.platform.errors import InputError
from swathbench.platform.options import options_of, resolve
from swathbench.platform.study.durations import NUMBER, Seconds
from swathbench.platform.study.entries import MOST_RUNS, Seed, as_list

_RANDOM_START = 10


@dataclass(frozen=True)
class _Written:
    trials: Annotated[int, Field(ge=1, le=MOST_RUNS)] = 40
    objectives: Annotated[list[str] | None, Field(min_length=1), BeforeValidator(lambda it: it and as_list(it))] = None
    constraints: Annotated[list[Any], BeforeValidator(as_list)] = ()  # type: ignore[assignment]
    time_budget: Seconds = None
    parallel: Annotated[int | None, Field(ge=1)] = None
    per_split: bool = False
    sampler: Literal["tpe", "random"] = "tpe"
    early_stopping: bool | None = None
    seed: Seed = 0


SEARCH_KEYS = options_of(_Written)


@dataclass(frozen=True)
class Constraint:
    """A bound on a metric, such as `cost/parameters < 500000`."""

    metric: str
    relation: str
    bound: float

    @classmethod
    def parse(cls, written: Any) -> Self:
        """Reads `METRIC < NUMBER`, with any of < <= > >=."""
        if not (match := re.fullmatch(rf"\s*([\w/]+)\s*([<>]=?)\s*({NUMBER})\s*", str(written), re.IGNORECASE)):
            raise InputError(f"search: '{written}' is no constraint. Write one as: cost/parameters < 500000")
        return cls(match[1], match[2], float(match[3]))

    def excess(self, metrics: Mapping[str, float]) -> float:
        """How far the metric is past the bound; 0 or less if the constraint is met."""
        excess = metrics[self.metric] - self.bound if "<" in self.relation else self.bound - metrics[self.metric]
        return excess if excess or "=" in self.relation else math.ulp(1)

    def __str__(self) -> str:
        return f"{self.metric} {self.relation} {self.bound:g}"


@dataclass(frozen=True)
class SearchSettings:
    """How every searched model of a study is searched.

    Attributes:
        trials: For each model on each dataset and split.
        objectives: Metric names; the first picks the winner.
        constraints: What a winner must meet.
        time_budget: Seconds of searching after which the searches are brought level and ended.
        parallel: The most trials of one search that run at once.
        per_split: Search each seed's split separately instead of drawing one split.
        sampler: Optuna's tree-structured Parzen estimator, or random sampling.
        early_stopping: Whether ASHA stops weak trials.
        seed: Seeds the sampler and the trials' training.
    """

    trials: int
    objectives: tuple[str, ...]
    constraints: tuple[Constraint, ...]
    time_budget: float | None
    parallel: int
    per_split: bool
    sampler: str
    early_stopping: bool
    seed: int

    @classmethod
    def parse(cls, written: Mapping[str, Any], score: str) -> Self:
        """Checks the section. `score` is the metric that the task validates on after each epoch."""
        values = resolve(SEARCH_KEYS, written, "search")
        objectives = tuple(dict.fromkeys(values["objectives"] or [score]))
        constraints = tuple(map(Constraint.parse, values["constraints"]))
        if values["early_stopping"] is None:
            # Stopping on the score alone would kill the cheap trials that a front or a constraint is looking for.
            values["early_stopping"] = not constraints and all(name.startswith("val/") for name in objectives)
        # The estimator learns only from trials that have ended. Its first ten are random anyway.
        guided = max(_RANDOM_START, values["trials"] // 4)
        values["parallel"] = values["parallel"] or (guided if values["sampler"] == "tpe" else values["trials"])
        values.update(objectives=objectives, constraints=constraints)
        return cls(**values)

    @property
    def metrics(self) -> list[str]:
        """Every metric that a trial must yield."""
        return [*self.objectives, *(constraint.metric for constraint in self.constraints)]


def higher_is_better(metric: str) -> bool:
    """Scores rise; errors and costs fall."""
    return metric.startswith(("val/", "test/")) and not metric.endswith("/mae")
