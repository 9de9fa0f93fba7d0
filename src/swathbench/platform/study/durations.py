"""Lengths of time in a study."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def _seconds(written: Any) -> Any:
    if not isinstance(written, str):
        return written
    if not (match := re.fullmatch(rf"({NUMBER})\s*({'|'.join(_UNITS)})", written.strip().lower())):
        raise ValueError("should be seconds, or a time such as 90s, 30min, 2h or 1d")
    return float(match[1]) * _UNITS[match[2]]


Seconds = Annotated[float | None, Field(gt=0), BeforeValidator(_seconds)]
