"""Keeps two different studies from sharing a name, under which each would hide the other's results."""

from pathlib import Path

from swathbench.platform.errors import InputError
from swathbench.platform.home import Home
from swathbench.platform.results.manifest import Manifest, StudyFile
from swathbench.platform.results.run_files import DamagedError
from swathbench.platform.results.store import Store
from swathbench.platform.study.plan import Plan


def stored_manifest(store: Store, plan: Plan) -> Manifest | None:
    """The plan that the store has under a study's name, which must be that study's: edited, narrowed or moved."""
    if not (experiment := store.studies().get(plan.study.name)):
        return None
    try:
        stored = Manifest.stored(store, experiment)
    except DamagedError:  # this run stores it again
        return None
    if stored is None or _is_the_same_study(plan, stored, store.home):
        return stored
    place = stored.file.path if stored.file else f"a study in {stored.folder}"
    raise InputError(
        f"the name '{plan.study.name}' belongs to another study in this store: {place}. "
        "Give this one a name of its own, with `name:` in the file or --set name=NAME."
    )


def _is_the_same_study(plan: Plan, stored: Manifest, home: Home) -> bool:
    data, stored_data = {row.setting.dataset.data.digest for row in plan.rows}, {table.data for table in stored.tables}
    file = StudyFile.of(plan.study, home)
    if file and stored.file:
        if _is_in_the_same_place(file, stored.file, home):
            return True
        if file.content == stored.file.content and data == stored_data:
            return True
        was_moved = file.host == stored.file.host and not Path(stored.file.path).exists()
        return bool(data & stored_data) and (was_moved or file.path == stored.file.path)
    # A mapping has no place but the current folder, and format 1 did not record the file.
    if str(plan.study.folder.resolve()) == stored.folder and (stored.format == 1 or not (file or stored.file)):
        return True
    return bool(data & stored_data)


def _is_in_the_same_place(new: StudyFile, stored: StudyFile, home: Home) -> bool:
    if new.path == stored.path and (new.host == stored.host or new.from_results is None):
        return True
    return not home.other_store and new.from_results is not None and new.from_results == stored.from_results
