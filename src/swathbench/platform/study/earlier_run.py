"""The run that an entry's `from_run` names: its options, and whether it was trained on a dataset's test images."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from swathbench.platform.errors import InputError
from swathbench.platform.home import Home
from swathbench.platform.registry import Registry
from swathbench.platform.study.components import Model
from swathbench.platform.study.datasets import Dataset, load_dataset
from swathbench.platform.study.entries import Entry

if TYPE_CHECKING:
    from swathbench.platform.saliency.copies import Fingerprints


class EarlierRun:
    """A stored saliency run. The store is imported late, since most studies need none to be planned."""

    def __init__(self, run_id: str, home: Home, registry: Registry, data_folder: Path) -> None:
        from swathbench.platform.results.records import Tag
        from swathbench.platform.results.store import Store

        self._store, self._registry, self._data_folder = Store(home), registry, data_folder
        self._run = self._trained = self._store.run(run_id)
        while Tag.SOURCE in self._trained.tags:
            self._trained = self._store.run(self._trained.tags[Tag.SOURCE])
        self._data = self._trained.tags[Tag.DATA]
        self.split_seed = int(self._run.params["split_seed"])

    def entry(self, entry: Entry, model: Model) -> Entry:
        """Gives an entry the run's options, its precision included."""
        from swathbench.platform.stored_model import Description, is_same_code

        run_id, where = self._run.run_id, f"{model.where}, from_run"
        files = self._store.model(run_id, weights=False)
        stored = Description.read(files)
        if stored.task != "saliency" or stored.training:
            raise InputError(f"{where}: only a saliency model that no adapter helped to train can be adapted.")
        if stored.model.name != model.name or not is_same_code(files, stored.model, model, self._run.codes):
            raise InputError(
                f"{where}: run {run_id} trained {stored.model.name}, or other code than {model.name} has now."
            )
        if changed := entry.options.keys() & {*model.options, "search", "per_dataset"} - {"precision"}:
            raise InputError(f"{where}: {min(changed)} was settled by that run. Leave it out.")
        options = stored.values(model.options, project=self._store.home.project)
        return replace(entry, options={**options, **entry.options})

    def notes_on(self, dataset: Dataset, model: Model) -> tuple[str, ...]:
        """Names the training set, and refuses a dataset whose test images include any of its images."""
        from swathbench.platform.saliency.image_set import ImageSet, named_pairs

        images, trained_on = dataset.data, self._trained.params["dataset"]
        assert isinstance(images, ImageSet)
        origin = f"the model of run {self._run.run_id}, trained on {trained_on} in {self._trained.params['precision']}"
        if images.digest == self._data:
            return (f"{origin}, which is this dataset.",)
        if self._fingerprints is None:
            return (f"{origin}. Its training images are no longer there, so they may be among these test images.",)
        copies = images.copies_of(self._fingerprints)
        if whole := [copy for copy in copies if copy.whole]:
            raise InputError(
                f"{model.where}, from_run: run {self._run.run_id} was trained on test images of {dataset.label} "
                f"({named_pairs(whole, self._fingerprints, images, most=10)}). Take them out of the test set."
            )
        if copies:
            pairs = named_pairs(copies, self._fingerprints, images)
            return (f"{origin}. Some test images show parts of its training images: {pairs}.",)
        return (f"{origin}. No copy of its training images was found among these test images.",)

    @cached_property
    def _fingerprints(self) -> "Fingerprints | None":
        """A study records its training images. For one of format 1, they are read again if they are unchanged."""
        from swathbench.platform.results.manifest import Manifest
        from swathbench.platform.results.training_images import stored_fingerprints
        from swathbench.platform.saliency.image_set import ImageSet

        if stored := stored_fingerprints(self._store, self._data):
            return stored
        manifest = Manifest.stored(self._store, self._trained.experiment_id)
        for written in manifest.written["datasets"] if manifest else ():
            for folder in dict.fromkeys([Path(manifest.folder) if manifest else Path(), self._store.home.project]):
                with suppress(InputError):
                    entry = Entry.parse(written, "datasets")
                    images = load_dataset(entry, self._registry, folder, self._data_folder).data
                    if isinstance(images, ImageSet) and images.digest == self._data:
                        return images.training_fingerprints
        return None
