"""A table of text, and how it is laid out for a terminal."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from rich.cells import cell_len

from swathbench.platform.options import spell
from swathbench.platform.results.text import one_line


@dataclass(frozen=True)
class Table:
    """A table whose first `text_columns` columns are words and whose others are numbers."""

    title: str
    header: list[str]
    rows: list[list[str]]
    facts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    text_columns: int = 1


def plain_table(table: Table) -> str:
    """Lays a table out for a terminal. No cell is ever cut."""
    header, *rows = aligned([table.header, *table.rows], table.text_columns, one_line)
    rule = ["─" * cell_len(cell) for cell in header]
    lines = ["  ".join(cells).rstrip() for cells in (header, rule, *rows)]
    return "\n".join(filter(None, map(one_line, [table.title, *table.facts, *lines, *table.notes])))


def aligned(rows: Sequence[Sequence[str]], text_columns: int, escape: Callable[[str], str]) -> list[list[str]]:
    """Escapes the cells and pads each column to one width: words to the left, numbers to the right."""
    escaped = [[escape(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*escaped, strict=True)]

    def pad(cell: str, at: int) -> str:
        spaces = " " * (widths[at] - cell_len(cell))
        return cell + spaces if at < text_columns else spaces + cell

    return [[pad(cell, at) for at, cell in enumerate(row)] for row in escaped]


def number_list(numbers: Iterable[int]) -> str:
    """Writes 0, 1, 2, 5 as `0–2, 5`."""
    runs = (
        [number for _, number in run] for _, run in groupby(enumerate(sorted(set(numbers))), lambda it: it[1] - it[0])
    )
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)


def assignments(values: Mapping[str, Any]) -> str:
    """Writes options as `name=value`, floats to four digits."""
    return ", ".join(
        f"{name}={f'{value:.4g}' if isinstance(value, float) else spell(value)}" for name, value in values.items()
    )
