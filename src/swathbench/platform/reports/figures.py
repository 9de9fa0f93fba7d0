"""A report's figures. Those that show single runs take each row's first finished seed, and say which."""

import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from swathbench.platform.errors import warn
from swathbench.platform.io.outputs import Outputs
from swathbench.platform.reports import charts, panels
from swathbench.platform.reports.columns import energy_measures
from swathbench.platform.reports.measures import LATENCY, SCORES
from swathbench.platform.reports.selection import Report
from swathbench.platform.results.study_results import RowResults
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
        shown = [row for row in rows[:_MOST_ROWS_SHOWN] if _is_whole(row)]
        with matplotlib.rc_context(_STYLE):
            if not shown:
                made = {}
            elif report.task == "classification":
                made = {"maps": panels.maps(shown), "split": panels.split(shown[0]), "firing": charts.firing(shown)}
            else:
                made = {"examples": panels.strip(shown), "precision-recall": charts.precision_recall(shown)}
            for name, measure in zip(("events", "neurobench"), energy_measures(rows), strict=False):
                axis = f"estimated µJ a sample ({name}, {report.options.prices} prices)"
                made["energy" if name == "events" else f"energy-{name}"] = charts.trade_off(rows, score, measure, axis)
            made["latency"] = charts.trade_off(rows, score, LATENCY, "measured latency at batch 1, ms")
        place = f"{rows[0].table.dataset}-{rows[0].table.split_label}"
        yield from ((f"{place}-{name}", figure) for name, figure in made.items() if figure)


def _is_whole(row: RowResults) -> bool:
    if damaged := row.store.files.damage(run := row.finished[0]):
        warn(f"{row.name} is left out of some figures: {damaged} of run {run.run_id} is missing or cut short.")
    return not damaged


def rendered(figure: Figure, format: str, dpi: int = 200) -> bytes:
    """Draws a figure as `png` or `pdf`."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # about letters that the font lacks
        figure.savefig(buffer := io.BytesIO(), format=format, dpi=dpi, bbox_inches="tight")
    return buffer.getvalue()


def save_figures(report: Report, folder: Path, outputs: Outputs) -> list[Path]:
    """Writes every figure as PNG and PDF."""
    files: list[Path] = []
    for name, figure in figures(report):
        stem = file_name(name)
        stem += f"-{len(files)}" * (folder / f"{stem}.png" in files)  # names that differ only in punctuation
        for format in ("png", "pdf"):
            files.append(folder / f"{stem}.{format}")
            outputs.write(files[-1], rendered(figure, format))
    return files
