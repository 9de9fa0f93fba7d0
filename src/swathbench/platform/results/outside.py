"""Rows for saliency maps that were made elsewhere."""

import uuid
from collections.abc import Mapping

from swathbench.platform.errors import InputError, unknown
from swathbench.platform.results.manifest import Manifest
from swathbench.platform.results.records import Record, Tag, now
from swathbench.platform.results.store import Store


def log_outside(
    store: Store,
    study: str,
    label: str,
    place: tuple[str, str, Mapping[str, int]],
    metrics: dict[str, float],
    artifacts: Mapping[str, bytes],
) -> None:
    """Adds scores to the table of some test masks (by their hash), a corruption and its options."""
    experiment, (truth, corruption, options) = store.experiment(study), place
    manifest = Manifest.stored(store, experiment)
    if not (tables := [table for table in (manifest.tables if manifest else []) if table.truth == truth]):
        raise InputError(f"these are not the test masks of any dataset of '{study}'. Give the folder that it reads.")
    if not (table := next((it for it in tables if (it.split, it.split_options) == (corruption, options)), None)):
        names = [" ".join(map(str, (it.split, *it.split_options.values()))) for it in tables]
        raise unknown("corruption", " ".join(map(str, (corruption, *options.values()))), names, f"in '{study}'")
    params = {"label": label, "dataset": table.dataset, "corruption": corruption}
    params |= {f"corruption.{name}": str(value) for name, value in options.items()}
    name = f"{label} · {table.dataset} · {table.split_label}"
    tags = {Tag.TRUTH: table.scored_on}
    record = Record(
        uuid.uuid4().hex, "outside", name, "FINISHED", now(), now(), params=params, tags=tags, metrics=metrics
    )
    store.write_whole(experiment, record, artifacts)
