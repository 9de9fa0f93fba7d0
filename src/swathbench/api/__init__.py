"""The Python interface. Each function is one command; all raise `InputError` for bad input."""

from pathlib import Path

PathLike = str | Path
