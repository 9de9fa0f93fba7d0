"""What a user can choose about a report: in a study's `report` section, with flags, or in Python."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator

from swathbench.platform.options import options_of, resolve
from swathbench.platform.study.entries import as_list


@dataclass(frozen=True)
class ReportOptions:
    """How results are laid out.

    Attributes:
        layout: By default `comparison`, or `adaptation` for a study with adapters or corruptions.
        over: The one or two options of a sweep; by default those that vary.
        metric: What a two-way table holds and `significance` tests, and a further column of the other tables. By
            default it is the task's main score.
        against: A row to test each other row against, in place of the best.
        rows: The rows to show, in order, each as `LABEL` or `LABEL=NEW LABEL`; or a mapping to new labels.
        prices: What an operation costs in the energy estimates.
        published: Show figures from the papers beside the measured ones.
    """

    layout: Literal["comparison", "per-class", "sweep", "ablation", "adaptation", "significance"] | None = None
    over: Annotated[list[str], BeforeValidator(as_list)] = ()  # type: ignore[assignment]
    metric: str | None = None
    against: str | None = None
    rows: dict[str, str] | Annotated[list[str], BeforeValidator(as_list)] = ()  # type: ignore[assignment]
    prices: Literal["fp32", "fp16", "int32", "int8"] = "fp32"
    published: bool = False

    @property
    def swept(self) -> bool:
        """Whether the layout takes all the rows of one model and adapter as a grid."""
        return self.layout in ("sweep", "ablation")

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Checks them."""
        return cls(**resolve(options_of(cls), given, "report"))
