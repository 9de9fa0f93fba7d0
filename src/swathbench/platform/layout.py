"""A table of text, and how its grid is laid out for a terminal, in Markdown and in LaTeX."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import groupby
from typing import Any, Literal, Self

from rich.cells import cell_len

from swathbench.platform.options import spell
from swathbench.platform.text import latex_text, markdown_text, one_line

Mark = Literal["best", "tied", "better", "untested"]
"""How a score stands to the best of its column. One that is significantly worse has none."""

MARK_SIGNS: dict[Mark, str] = {"best": "*", "tied": "†", "better": "↑", "untested": "?"}


class Sign(StrEnum):
    """What a figure's text carries to say how far it can be trusted."""

    LOWER_BOUND = "≥"
    UNSTEADY = "≈"
    SHARED = "§"
    MIXED = "‡"


class Cell(str):
    """A figure with its mark, a remark that follows it, the signs in its text and, for a cost, its metric."""

    mark: Mark | None
    remark: str
    signs: Sequence[Sign]
    metric: str

    def __new__(
        cls, text: str, mark: Mark | None = None, remark: str = "", signs: Sequence[Sign] = (), metric: str = ""
    ) -> Self:
        """Makes one."""
        cell = super().__new__(cls, text)
        cell.mark, cell.remark, cell.signs, cell.metric = mark, remark, signs, metric
        return cell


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
    columns = list(map(_starred, zip(table.header, *table.rows, strict=True)))
    header, *rows = aligned(list(zip(*columns, strict=True)) or [[]], table.text_columns)
    rule = ["─" * cell_len(cell) for cell in header]
    lines = ["  ".join(cells).rstrip() for cells in (header, rule, *rows)]
    return "\n".join(filter(None, map(one_line, [table.title, *table.facts, *lines, *table.notes])))


def markdown_grid(table: Table) -> str:
    """The header and rows as a Markdown table."""
    lines = [[decorated(cell, markdown_text, "**{}**") for cell in row] for row in (table.header, *table.rows)]
    header, *rows = aligned(lines, table.text_columns)
    rule = ["-" * max(2, cell_len(cell) - 1) + "-:"[at >= table.text_columns] for at, cell in enumerate(header)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


def latex_grid(table: Table) -> str:
    """The header and rows as a booktabs `tabular`."""
    header, *rows = (
        " & ".join(decorated(cell, latex_text, r"\textbf{{{}}}") for cell in row) + r" \\"
        for row in (table.header, *table.rows)
    )
    alignment = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    opening = rf"\begin{{tabular}}{{{alignment}}}"
    return "\n".join([opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"])


def _starred(column: Sequence[str]) -> list[str]:
    """Leaves room for marks and remarks in every cell, so that digits stay in line."""
    room = " " * any(getattr(cell, "mark", None) for cell in column)
    remarks = [f" {cell.remark}" if isinstance(cell, Cell) and cell.remark else "" for cell in column]
    widest = max(map(len, remarks))
    signs = [MARK_SIGNS[cell.mark] if isinstance(cell, Cell) and cell.mark else room for cell in column]
    cells = [
        one_line(cell) + sign + remark.rjust(widest) for cell, sign, remark in zip(column, signs, remarks, strict=True)
    ]
    return [one_line(column[0]), *cells[1:]]


def decorated(cell: str, escape: Callable[[str], str], bold: str) -> str:
    """Escapes a cell and adds its mark. The best goes in the template `bold`."""
    if not isinstance(cell, Cell):
        return escape(cell)
    text = (
        bold.format(escape(cell))
        if cell.mark == "best"
        else escape(cell + MARK_SIGNS[cell.mark] if cell.mark else cell)
    )
    return f"{text} {escape(cell.remark)}" if cell.remark else text


def aligned(rows: Sequence[Sequence[str]], text_columns: int) -> list[list[str]]:
    """Pads each column to one width: words to the left, numbers to the right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def pad(cell: str, at: int) -> str:
        spaces = " " * (widths[at] - cell_len(cell))
        return cell + spaces if at < text_columns else spaces + cell

    return [[pad(cell, at) for at, cell in enumerate(row)] for row in rows]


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
