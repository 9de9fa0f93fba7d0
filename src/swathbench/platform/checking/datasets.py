"""The checks on a dataset."""

from collections.abc import Iterator
from pathlib import Path

from swathbench.platform.checking.findings import BrokenContractError, Finding, NotApplicableError, findings
from swathbench.platform.errors import InputError
from swathbench.platform.options import REQUIRED
from swathbench.platform.plugins import DatasetPlugin
from swathbench.platform.registry import Registry
from swathbench.platform.study.datasets import dataset_options, load_dataset
from swathbench.platform.study.entries import Entry
from swathbench.platform.study.schema import Study
from swathbench.platform.tasks import Data, task_named


class DatasetChecks:
    """Each method is one check, with the dataset's defaults."""

    def __init__(self, plugin: DatasetPlugin, registry: Registry, data_folder: Path) -> None:
        self._plugin, self._registry, self._data_folder = plugin, registry, data_folder

    def run(self) -> Iterator[Finding]:
        """Makes the checks."""
        checks = {
            "options are valid": self._options,
            "it loads, and can be split": self._splits,
            "it is the same each time": self._repeatable,
        }
        return findings(self._plugin.name, self._plugin.file, checks, vital=2)

    def _options(self) -> None:
        for option in dataset_options(self._plugin).values():
            if option.default is not REQUIRED:
                option.check(option.default, f"dataset {self._plugin.name}")

    def _splits(self) -> None:
        try:
            self._data = self._load()
        except InputError as error:
            if self._plugin.factory.__module__.startswith("swathbench.") or "is missing. Give it" in str(error):
                raise NotApplicableError(str(error)) from None
            raise
        study = Study.parse({"name": "check", "datasets": "any", "models": "any"}, Path(), {}, self._data_folder)
        task_named(self._plugin.task).conditions(study, self._data, lambda _: None)[0][1].draw(0)

    def _repeatable(self) -> None:
        if self._load().digest != self._data.digest:
            raise BrokenContractError(
                "two loads differ, so no run could be reused. Seed what is random, and sort files."
            )

    def _load(self) -> Data:
        return load_dataset(Entry(self._plugin.name), self._registry, Path.cwd(), self._data_folder).data
