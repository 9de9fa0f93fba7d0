"""The checks on a dataset."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from swathbench.platform.checking.findings import BrokenContractError, Finding, NotRunError, findings
from swathbench.platform.errors import InputError
from swathbench.platform.options import REQUIRED
from swathbench.platform.plugins import DatasetPlugin
from swathbench.platform.registry import Registry
from swathbench.platform.study.datasets import dataset_options, load_dataset
from swathbench.platform.study.entries import Entry
from swathbench.platform.study.schema import Study
from swathbench.platform.tasks import Data, task_named


class DatasetChecks:
    """Each method is one check, with the dataset's defaults and those of the `given` options that it has."""

    def __init__(self, plugin: DatasetPlugin, registry: Registry, data_folder: Path, given: Mapping[str, Any]) -> None:
        self._given = given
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
        options = dataset_options(self._plugin).values()
        if lacking := [
            option.name for option in options if option.default is REQUIRED and option.name not in self._given
        ]:
            raise NotRunError(f"it cannot be loaded without {lacking[0]}. Add --set {lacking[0]}=VALUE.")
        try:
            self._data = self._load()
        except InputError as error:
            if self._plugin.is_built_in:
                raise NotRunError(str(error)) from None
            raise
        study = Study.parse({"name": "check", "datasets": "any", "models": "any"}, Path(), {}, self._data_folder)
        task_named(self._plugin.task).conditions(study, self._data, lambda _: None)[0][1].draw(0)

    def _repeatable(self) -> None:
        if self._load().digest != self._data.digest:
            raise BrokenContractError(
                "two loads differ, so no run could be reused. Seed what is random, and sort files."
            )

    def _load(self) -> Data:
        given = {name: value for name, value in self._given.items() if name in dataset_options(self._plugin)}
        return load_dataset(Entry(self._plugin.name, None, given), self._registry, Path.cwd(), self._data_folder).data
