"""A report's figures. Those that show single runs take each row's first finished seed, and say which."""

import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from swathbench.platform.reports import charts, panels
from swathbench.platform.reports.columns import ENERGY, LATENCY, SCORES
from swathbench.platform.reports.selection import Report
from swathbench.platform.text import file_name

# Without parse_math, a label with two dollar signs would be typeset as a formula.
_STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_MOST_ROWS_SHOWN = 16


def figures(report: Report) -> Iterator[tuple[str, Figure]]:
    """Yields each figure that the finished runs allow, with a name."""
    score = SCORES[report.task][0]
    for table in report.tables:
        if not (rows := [row for row in table if row.finished]):
            continue
        shown = rows[:_MOST_ROWS_SHOWN]
        with matplotlib.rc_context(_STYLE):
            if report.task == "classification":
                made = {"maps": panels.maps(shown), "split": panels.split(rows[0]), "firing": charts.firing(shown)}
            else:
                made = {"examples": panels.strip(shown), "precision-recall": charts.precision_recall(shown)}
            made["energy"] = charts.trade_off(rows, score, ENERGY, f"estimated µJ a sample ({report.options.prices})")
            made["latency"] = charts.trade_off(rows, score, LATENCY, "measured latency at batch 1, ms")
        place = f"{rows[0].table.dataset}-{rows[0].table.split_label}"
        yield from ((f"{place}-{name}", figure) for name, figure in made.items() if figure)


def rendered(figure: Figure, format: str, dpi: int = 200) -> bytes:
    """Draws a figure as `png` or `pdf`."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # about letters that the font lacks
        figure.savefig(buffer := io.BytesIO(), format=format, dpi=dpi, bbox_inches="tight")
    return buffer.getvalue()


def save_figures(report: Report, folder: Path) -> list[Path]:
    """Writes every figure as PNG and PDF."""
    folder.mkdir(parents=True, exist_ok=True)
    files: list[Path] = []
    for name, figure in figures(report):
        stem = file_name(name)
        stem += f"-{len(files)}" * (folder / f"{stem}.png" in files)  # names that differ only in punctuation
        for format in ("png", "pdf"):
            files.append(folder / f"{stem}.{format}")
            files[-1].write_bytes(rendered(figure, format))
    return files
