"""The figures that tables show: their headings, their digits, and a column of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from swathbench.platform.layout import Cell, Table
from swathbench.platform.reports.published import counterpart
from swathbench.platform.reports.summary import Spread, marks, spread, was_shared
from swathbench.platform.results.study_results import RowResults

SHARED = "§"


class Measure(NamedTuple):
    """A metric. Without `decimals` it gets three significant digits."""

    heading: str
    metric: str
    decimals: int | None = None
    unit: float = 1


SCORES = {
    "classification": [Measure("OA", "test/oa", 2), Measure("AA", "test/aa", 2), Measure("Kappa", "test/kappa", 2)],
    "saliency": [
        Measure("S", "test/s", 4),
        Measure("Max F", "test/f_max", 4),
        Measure("Mean F", "test/f_mean", 4),
        Measure("Adp F", "test/f_adaptive", 4),
        Measure("Max E", "test/e_max", 4),
        Measure("Mean E", "test/e_mean", 4),
        Measure("Adp E", "test/e_adaptive", 4),
        Measure("MAE", "test/mae", 4),
        Measure("Wtd F", "test/f_weighted", 4),
    ],
}
ENERGY = Measure("Est. µJ", "cost/energy_uj")
LATENCY = Measure("Latency ms", "cost/latency_ms")
IMAGE_TIME = Measure("ms/image", "cost/image_ms")
TIMES = [Measure("Train s", "cost/train_s", 2), Measure("Test s", "cost/test_s", 2)]
COSTS = [
    Measure("Params", "cost/parameters", 0),
    Measure("M MACs", "cost/macs", unit=1e6),
    Measure("Firing %", "ops/firing_rate", unit=0.01),
    ENERGY._replace(heading="Est. µJ events"),
    Measure("paper", "cost/energy_paper_uj"),
    Measure("dense", "cost/energy_dense_uj"),
    Measure("memory", "cost/energy_memory_uj"),
    Measure("Measured µJ", "cost/measured_uj"),
    LATENCY,
    Measure("Samples/s", "cost/samples_per_s"),
    Measure("Train MiB", "cost/memory_mib"),
    Measure("Test MiB", "cost/test_memory_mib"),
]


def written(figure: Spread | None, measure: Measure, deviation: bool = True) -> str:
    """Writes a mean and its deviation. A figure that does not exist is blank."""
    if figure is None:
        return ""
    mean, decimals = figure.mean / measure.unit, measure.decimals
    if decimals is None:
        decimals = max(0, 2 - int(f"{mean:.2e}".partition("e")[2]))
    if measure.metric.startswith("cost/") and 0 < mean < 0.5 * 10**-decimals:
        return f"<{10**-decimals:g}"
    if figure.deviation is None or not deviation:
        return f"{mean:,.{decimals}f}"
    return f"{mean:,.{decimals}f} ± {figure.deviation / measure.unit:,.{decimals}f}"


def column(rows: Sequence[RowResults | None], measure: Measure, deviation: bool = True) -> list[str]:
    """One measure down some rows. Scores are marked against the best, and times if their device was shared."""
    metric = measure.metric
    texts = [written(spread(row, metric) if row else None, measure, deviation) for row in rows]
    if metric.startswith(("test/", "val/")):
        return [Cell(text, mark) for text, mark in zip(texts, marks(rows, metric), strict=True)]
    return [
        text + SHARED * bool(row and text and was_shared(row, metric)) for text, row in zip(texts, rows, strict=True)
    ]


def published_column(rows: Sequence[RowResults | None], measure: Measure) -> list[str]:
    """The published counterpart of each row's figure."""
    found = (row and counterpart(row) for row in rows)
    return [written(it.figures.get(measure.metric) if it else None, measure) for it in found]


def seeds_column(rows: Sequence[RowResults]) -> list[str]:
    """How many seeds have finished, and of how many if some have not."""
    counts = [(len(row.finished), len(row.seeds)) for row in rows]
    return [str(done) if done == asked else f"{done} of {asked}" for done, asked in counts]


def name_columns(rows: Sequence[RowResults]) -> dict[str, list[str]]:
    """The model, and the adapter unless no row is adapted."""
    adapted = any(row.row.adapter and row.row.adapter.label != row.row.adapter.baseline for row in rows)
    return {"Model": [row.row.label for row in rows]} | ({"Adapter": [row.method for row in rows]} if adapted else {})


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
