"""Says, before any work, where one entry of a study decides how the others are run."""

from swathbench.platform.layout import number_list
from swathbench.platform.results.manifest import Manifest
from swathbench.platform.study.plan import Plan


def protocol_changes(plan: Plan, stored: Manifest | None) -> list[str]:
    """Takes the plan that the store has for the study, if any."""
    return [*_one_split(plan), *_wider_searches(plan, stored)]


def _one_split(plan: Plan) -> list[str]:
    if not plan.searches or plan.study.split_seed is not None or plan.search_settings.per_split:
        return []
    rows = [spec.row for spec in plan.searches]
    searched = dict.fromkeys(row.method_label if row.adaptation and row.adaptation.scope else row.label for row in rows)
    others = [row for row in plan.rows if not row.configuration.space and not row.from_run]
    seeds = {seed for row in others for seed in row.split_seeds}
    if seeds <= {0}:
        return []
    return [
        f"The search of {', '.join(searched)} puts every row on one split, drawn with seed 0, so that no winner is "
        f"tested on what its search saw. Seeds {number_list(seeds)} of the other rows then vary only the training. "
        "Set search.per_split to keep a split for each seed, or split_seed: 0 if one split is meant."
    ]


def _wider_searches(plan: Plan, stored: Manifest | None) -> list[str]:
    """An adapter is searched over all of a study's corruptions at once."""
    before = {(table.split, str(table.split_options)) for table in stored.tables} if stored else set()
    now = {(row.setting.condition.name, str(dict(row.setting.condition.options))) for row in plan.rows}
    known = {search.key for row in stored.rows for search in row.searches} if stored else set()
    searched = [spec.row.adaptation for spec in plan.searches if spec.key not in known]
    again = {adaptation.label for adaptation in searched if adaptation and adaptation.scope}
    if not known or before == now or not again:
        return []
    return [
        f"The corruptions have changed, and an adapter is searched over all of them. So {', '.join(sorted(again))} "
        "is searched again, and its rows under the other corruptions may change too."
    ]
