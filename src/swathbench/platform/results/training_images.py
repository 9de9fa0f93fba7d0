"""Records which images a study trains on, so that `from_run` can look for them in another dataset's test set."""

from contextlib import suppress

from swathbench.platform.results.manifest import Manifest
from swathbench.platform.results.store import Store
from swathbench.platform.saliency.copies import Fingerprints
from swathbench.platform.saliency.image_set import ImageSet
from swathbench.platform.study.plan import Plan


def fingerprint_files(plan: Plan, stored: Manifest | None) -> dict[str, bytes]:
    """The files to keep beside a study's plan: one for each dataset of images that its stored plan did not train on."""
    tables = stored.tables if stored and stored.format > 1 else []
    recorded = {table.data for table in tables if not all(row.from_run for row in table.rows)}
    datasets = {row.setting.dataset.data for row in plan.rows if not row.from_run}
    return {
        _artifact(images.digest): images.training_fingerprints.to_bytes()
        for images in datasets
        if isinstance(images, ImageSet) and images.digest not in recorded
    }


def stored_fingerprints(store: Store, data: str) -> Fingerprints | None:
    """Finds those of a dataset, by its hash, in any study of the store."""
    for run in store.find(store.studies().values(), "plan"):
        for content in store.files.read(run, _artifact(data), checked=False).values():
            with suppress(ValueError):  # another study may have them whole
                return Fingerprints.from_bytes(content)
    return None


def _artifact(data: str) -> str:
    return f"training-images/{data}"
