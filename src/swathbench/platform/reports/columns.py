"""Writes a metric down some rows, and puts columns side by side."""

from collections.abc import Mapping, Sequence

from swathbench.platform.layout import Cell, Sign, Table
from swathbench.platform.reports.measures import ENERGY, LAYER_ENERGY, Measure
from swathbench.platform.reports.published import counterpart
from swathbench.platform.reports.ranking import rank
from swathbench.platform.reports.summary import Spread, conditions, is_lower_bound, is_unsteady, spread, was_shared
from swathbench.platform.results.study_results import RowResults


def written(figure: Spread | None, measure: Measure, deviation: bool = True, digits: int = 3) -> str:
    """Writes a mean and its deviation, to so many digits if the measure sets no decimals. Missing is blank."""
    if figure is None:
        return ""
    mean, decimals = figure.mean / measure.unit, measure.decimals
    if decimals is None:
        decimals = digits - 1 - int(f"{mean:.{digits - 1}e}".partition("e")[2])
        if measure.metric.startswith("cost/"):
            mean = round(mean, decimals)
        decimals = max(0, decimals)
    if measure.metric.startswith("cost/") and 0 < mean < 0.5 * 10**-decimals:
        return f"<{10**-decimals:g}"
    if figure.deviation is None or not deviation:
        return f"{mean:,.{decimals}f}"
    return f"{mean:,.{decimals}f} ± {figure.deviation / measure.unit:,.{decimals}f}"


def signed(value: float | None, measure: Measure) -> str:
    """Writes a difference."""
    decimals = 2 if measure.decimals is None else measure.decimals
    return "" if value is None else f"{round(value / measure.unit, decimals) + 0.0:+.{decimals}f}"


def interval(bounds: tuple[float, float] | None, measure: Measure) -> str:
    """Writes a difference's interval."""
    return "" if bounds is None else f"[{signed(bounds[0], measure)}, {signed(bounds[1], measure)}]"


def column(
    rows: Sequence[RowResults | None], measure: Measure, deviation: bool = True, swept: bool = False
) -> list[Cell]:
    """One measure down some rows. Scores are marked against the best; see `rank` for `swept`."""
    if not measure.is_score:
        return [cost_cell([row] if row else [], measure, deviation) for row in rows]
    standings = rank([row for row in rows if row], measure.metric, swept=swept).standings
    cells = []
    for row in rows:
        text = written(spread(row, measure.metric) if row else None, measure, deviation)
        cells.append(Cell(text, standings[row].mark if row in standings else None))
    return cells


def cost_cell(rows: Sequence[RowResults], measure: Measure, deviation: bool = False) -> Cell:
    """A figure that is not a score, with the signs of how far it can be trusted. Of several rows it is their mean."""
    metric = measure.metric
    figures = [figure for row in rows if (figure := spread(row, metric))]
    if not figures or len(figures) < len(rows):
        return Cell("")
    figure = figures[0] if len(rows) == 1 else Spread(sum(figure.mean for figure in figures) / len(figures), None)
    checks = {Sign.LOWER_BOUND: is_lower_bound, Sign.UNSTEADY: is_unsteady, Sign.SHARED: was_shared}
    signs = [sign for sign, applies in checks.items() if any(applies(row, metric) for row in rows)]
    text = written(figure, measure, deviation, digits=2 if Sign.UNSTEADY in signs else 3)
    before = "".join(sign for sign in signs if sign != Sign.SHARED and not text.startswith("<"))
    return Cell(before + text + (Sign.SHARED if Sign.SHARED in signs else ""), signs=signs, metric=metric)


def energy_measures(rows: Sequence[RowResults]) -> list[Measure]:
    """The default rule and, if some rows have no figure under that, the rule that all have one under."""
    lacks_default = any(spread(row, LAYER_ENERGY.metric) and not spread(row, ENERGY.metric) for row in rows)
    return [ENERGY, LAYER_ENERGY] if lacks_default else [ENERGY]


def published_column(rows: Sequence[RowResults | None], measure: Measure) -> list[str]:
    """The published counterpart of each row's figure."""
    cells = []
    for row in rows:
        cited = counterpart(row) if row else None
        text = written(cited.figures.get(measure.metric) if cited else None, measure)
        cells.append(f"{text} (sic)" if cited and measure.metric in cited.misprints else text)
    return cells


def seeds_column(rows: Sequence[RowResults]) -> list[str]:
    """How many seeds have finished, of how many if some have not, and whether they were made alike."""
    cells: list[str] = []
    for row in rows:
        done, asked = len(row.finished), len(row.seeds)
        text = str(done) if done == asked else f"{done} of {asked}"
        cells.append(Cell(text + Sign.MIXED, signs=[Sign.MIXED]) if conditions(row.finished) else text)
    return cells


def name_columns(rows: Sequence[RowResults]) -> dict[str, list[str]]:
    """The model, and the adapter unless no row is adapted."""
    if any(row.planned.adapter and row.planned.adapter.label != row.planned.adapter.baseline for row in rows):
        return {"Model": [row.row.label for row in rows], "Adapter": [row.flagged(row.method) for row in rows]}
    return {"Model": [row.flagged(row.row.label) for row in rows]}


def table_of(
    title: str,
    names: Mapping[str, Sequence[str]],
    figures: Sequence[tuple[str, Sequence[str]]],
    facts: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Table:
    """Puts columns side by side, leaving out those that are blank throughout."""
    kept = [*names.items(), *((heading, cells) for heading, cells in figures if any(cells))]
    rows = [list(cells) for cells in zip(*(cells for _, cells in kept), strict=True)]
    return Table(title, [heading for heading, _ in kept], rows, list(facts), list(notes), len(names))
