"""What a `run` would do, without doing or storing anything."""

from collections import Counter

from swathbench.platform.errors import warn
from swathbench.platform.home import Home
from swathbench.platform.layout import Table, number_list
from swathbench.platform.options import spell
from swathbench.platform.results.connection import is_missing
from swathbench.platform.results.naming import stored_manifest
from swathbench.platform.results.protocol_changes import protocol_changes
from swathbench.platform.results.store import Store
from swathbench.platform.study.plan import Plan, Row
from swathbench.platform.tasks import task_named
from swathbench.tune.backlog import Backlog
from swathbench.tune.session import draw_splits


def preview(plan: Plan, home: Home) -> Table:
    """Lists each row with the seeds and trials that it lacks."""
    store = None if is_missing(home) else Store(home)
    stored = stored_manifest(store, plan) if store else None
    backlog = Backlog(plan, store, home.workspace(plan.study.name))
    for warning in (*plan.warnings, *(backlog.reuse.damaged if backlog.reuse else ())):
        warn(warning)
    draw_splits(backlog)
    seeds: dict[Row, list[int]] = {row: [] for row in plan.rows}
    for run in backlog.waiting:
        seeds[run.row].append(run.seed)
    trials = Counter[Row]()
    for search in backlog.unfinished_searches:
        trials[search.spec.row] += search.remaining
    for spec in plan.searches:
        if spec.key not in backlog.outcomes:
            seeds[spec.owner] += [seed for seed, drawn in spec.owner.split_seeds.items() if drawn == spec.split_seed]
    cells = [
        [
            " · ".join(filter(None, (row.label, row.method_label))),
            row.setting.dataset.label,
            row.setting.label,
            number_list(seeds[row]) or "none",
            _searched(row, trials[row]),
        ]
        for row in plan.rows
    ]
    work = f"{sum(map(len, seeds.values())):,} runs" + (f" and {trials.total():,} trials" if plan.searches else "")
    if incomplete := backlog.incomplete():
        work += f" and {len(incomplete):,} maps"
    title = f"{plan.study.name}: {work} to do; {backlog.reused:,} already done."
    columns = 5 if plan.searches else 4
    header = [
        "Model",
        "Dataset",
        task_named(plan.rows[0].model.plugin.task).CONDITION.title(),
        "Seeds to run",
        "Search",
    ][:columns]
    changes = protocol_changes(plan, stored)
    return Table(title, header, [row[:columns] for row in cells], notes=changes, text_columns=columns)


def _searched(row: Row, trials: int) -> str:
    space = {name: distribution.written for name, distribution in row.configuration.space.items()}
    return f"{trials} trials of {spell(space)}" if space and row.searched_by is row else ""
