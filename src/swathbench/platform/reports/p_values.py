"""The `significance` layout: each row's difference from the best or a chosen row, with its interval and p-values."""

from collections.abc import Sequence

from swathbench.platform.errors import InputError
from swathbench.platform.layout import Mark, Table
from swathbench.platform.reports import columns, facts, notes
from swathbench.platform.reports.ranking import Ranking, Standing, rank
from swathbench.platform.reports.selection import Report
from swathbench.platform.reports.significance import LEVEL
from swathbench.platform.reports.summary import spread
from swathbench.platform.results.study_results import RowResults

_VERDICTS: dict[Mark | None, str] = {"best": "equal", "tied": "cannot be told", "better": "better", None: "worse"}


def ranking_of(rows: Sequence[RowResults], report: Report) -> Ranking:
    """Tests a table's rows on the report's metric. It is empty for a table that lacks the chosen row."""
    reference = report.reference(rows)
    if (report.against and not reference) or not report.measure.is_score:
        return Ranking(None, {})
    listed = [*rows, reference] if reference and reference not in rows else rows
    return rank(listed, report.measure.metric, reference, report.options.swept, exact=True)


def verdict(standing: Standing) -> str:
    """Words how a row stands to the reference."""
    if standing.comparison is None:
        return "not tested: no shared seed" if standing.mark == "untested" else "reference"
    if standing.comparison.obstacle:
        return f"not tested: {standing.comparison.obstacle}"
    return _VERDICTS[standing.mark]


def significance_table(rows: list[RowResults], report: Report) -> Table:
    """Makes one table."""
    measure = report.measure
    if not measure.is_score:
        raise InputError(f"{measure.metric} is not a score, so it cannot be tested. Choose a test/ or val/ metric.")
    ranking = ranking_of(rows, report)
    headings = ("Shared seeds", "Difference", "95% interval", "Test over", "p", "Adjusted p", "Verdict")
    lines = [_cells(ranking.standings.get(row), report) for row in rows]
    figures = [(measure.heading, [columns.written(spread(row, measure.metric), measure) for row in rows])]
    figures += [(heading, [line[at] for line in lines]) for at, heading in enumerate(headings)]
    if ranking.reference:
        against = f"against {ranking.reference.name}" + ("" if report.against else ", the best")
    else:
        against = "with no row to test against"
    correction = "Holm's correction" if report.against else "Holm's correction, widened for choosing the best"
    legend = (
        f"Difference: a row less the reference, on the seeds that they share. The interval and p are for that row "
        f"alone; the verdict is at {LEVEL:.0%} after {correction}. From one seed they describe those two trained "
        "models only, and give no verdict on the methods."
    )
    title = f"{facts.title(rows, report)}: {measure.heading} {against}"
    remarks = [legend, *notes.table_notes(rows, report, published=False)]
    return columns.table_of(title, columns.name_columns(rows), figures, facts.facts(rows), remarks)


def _cells(standing: Standing | None, report: Report) -> list[str]:
    comparison = standing.comparison if standing else None
    if standing is None or comparison is None:
        return [*[""] * 6, verdict(standing) if standing else ""]
    test = comparison.test
    return [
        str(len(comparison.seeds)),
        columns.signed(comparison.mean, report.measure),
        columns.interval(comparison.interval, report.measure),
        f"{test.size:,} {test.unit}" if test else "",
        _probability(test.p if test else None),
        _probability(standing.adjusted_p),
        verdict(standing),
    ]


def _probability(p: float | None) -> str:
    if p is None:
        return ""
    return "<0.0001" if p < 1e-4 else f"{p:.4f}"
