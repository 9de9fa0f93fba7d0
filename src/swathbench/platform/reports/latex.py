"""Tables as LaTeX, to be read into a paper with `input`."""

from swathbench.platform.layout import Table, latex_grid
from swathbench.platform.reports.selection import Report
from swathbench.platform.reports.tables import report_tables
from swathbench.platform.text import latex_text


def latex(report: Report) -> str:
    """Each table carries the general notes, since floats part company."""
    tables, notes = report_tables(report)
    return (
        "\n\n".join([r"% Needs \usepackage{booktabs,graphicx,amssymb}", *(_table(it, notes) for it in tables)]) + "\n"
    )


def _table(table: Table, notes: list[str]) -> str:
    return "\n".join(
        [
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{latex_text(' '.join([f'{table.title}.', *table.facts]))}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            latex_grid(table) + "}",
            rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize {latex_text(' '.join([*table.notes, *notes]))}}}",
            r"\end{table*}",
        ]
    )
