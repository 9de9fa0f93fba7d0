"""Search spaces: the distributions that a study or a plugin writes as plain data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from swathbench.platform.errors import InputError, unknown
from swathbench.platform.options import Option, plain, spell

_FORMS = ("choice", "uniform", "loguniform")
_PROBED_INTEGERS = 1000


@dataclass(frozen=True)
class Choice:
    """One of some values."""

    values: tuple[Any, ...]

    @property
    def written(self) -> dict[str, Any]:
        """The form in a study file."""
        return {"choice": [plain(value) for value in self.values]}

    @property
    def extremes(self) -> tuple[Any, ...]:
        """Values such that, if they are allowed, all are."""
        return self.values

    @property
    def size(self) -> float:
        """How many values there are."""
        return len(self.values)

    def up_to(self, most: int) -> Self:
        """Leaves out what is above a limit."""
        return replace(self, values=tuple(value for value in self.values if value <= most) or (most,))


@dataclass(frozen=True)
class Range:
    """A number from `low` to `high`, both included. A `step` makes it a whole number."""

    low: float
    high: float
    log: bool
    step: int | None

    @property
    def written(self) -> dict[str, Any]:
        """The form in a study file."""
        return {"loguniform" if self.log else "uniform": [self.low, self.high]}

    @property
    def extremes(self) -> tuple[Any, ...]:
        """Values such that, if they are allowed, all are."""
        return self.low, self.high

    @property
    def size(self) -> float:
        """How many values there are."""
        return (self.high - self.low) // self.step + 1 if self.step else math.inf

    def up_to(self, most: int) -> Self:
        """Leaves out what is above a limit."""
        return replace(self, low=min(self.low, most), high=min(self.high, most))


Distribution = Choice | Range


def distribution_in(written: Any, option: Option, where: str) -> Distribution | None:
    """Reads `{choice: [...]}`, `{uniform: [low, high]}` or `{loguniform: [low, high]}`; None for a plain value."""
    if not isinstance(written, Mapping) or len(written) != 1:
        return None
    ((form, values),) = written.items()
    if form not in _FORMS:
        if _accepts(option, written):
            return None
        raise unknown("distribution", form, [*_FORMS, "grid"], f"{where}, {option.name}")
    problem = f"{where}: {option.name} cannot be {spell(written)}"
    if not isinstance(values, list | tuple) or not values:
        raise InputError(f"{problem}: {form} takes a list.")
    checked = [option.check(value, where) for value in values]
    if any(isinstance(value, Path) for value in checked):
        raise InputError(f"{problem}: files cannot be searched. Compare them with a grid.")
    if form == "choice":
        return Choice(tuple({spell(value): value for value in checked}.values()))
    if len(checked) != 2 or any(type(bound) not in (int, float) for bound in checked) or checked[0] >= checked[1]:
        raise InputError(f"{problem}: {form} takes two numbers, the lower first.")
    (low, high), log = checked, form == "loguniform"
    if log and low <= 0:
        raise InputError(f"{problem}: a logarithmic range must be above 0.")
    if isinstance(low, float) or isinstance(high, float):
        return Range(float(low), float(high), log, None)
    # An option may allow only some whole numbers, such as odd patches.
    allowed = [value for value in range(low, min(high, low + _PROBED_INTEGERS) + 1) if _accepts(option, value)]
    step = math.gcd(high - low, *(value - low for value in allowed))
    if len(allowed) != (allowed[-1] - low) // step + 1 or (log and step > 1):
        raise InputError(f"{problem}: it does not take every value in that range. List them with choice.")
    return Range(low, high, log, step)


def _accepts(option: Option, value: Any) -> bool:
    try:
        option.check(value, "")
    except InputError:
        return False
    return True
