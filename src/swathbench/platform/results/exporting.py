"""Takes things out of the store: each run's files, and a search's winners as a study."""

import io
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from swathbench.platform.errors import InputError, warn
from swathbench.platform.hashing import digest
from swathbench.platform.io.arrays import expanded
from swathbench.platform.io.outputs import Outputs
from swathbench.platform.results.class_names import renamed
from swathbench.platform.results.manifest import ExpectedRow, ExpectedTable, Manifest
from swathbench.platform.results.store import Store
from swathbench.platform.results.study_results import StudyResults
from swathbench.platform.text import file_name

_ARTIFACTS = {
    "map.npy", "map.png", "classes.csv", "confusion.csv", "scene.png", "split", "images.csv", "curves.csv", "examples",
    "operations.json", "model", "traceback.txt", "output.txt",
}  # fmt: skip


def export_files(store: Store, results: StudyResults, folder: Path, outputs: Outputs) -> list[Path]:
    """Copies each run's artifacts to `DATASET/SPLIT/MODEL/seed-N` under a folder, in place of an earlier export."""
    run_folders, owners, written = [], dict[str, int](), set[Path]()
    earlier = _earlier_export(folder, outputs)
    with outputs:
        for position, row in enumerate(results.rows):
            place = folder.joinpath(*map(file_name, (row.table.dataset, row.table.split_label, row.name)))
            if owners.setdefault(str(place).casefold(), position) != position:  # labels differing only in punctuation
                place = place.with_name(f"{place.name}-{position}")
            for seed in row.seeds:
                if not seed.stored:
                    continue
                if seed.status == "finished" and (damaged := store.files.damage(seed.stored)):
                    warn(f"run {seed.stored.run_id} is left out: {damaged} is missing or cut short.")
                    continue
                run_folders.append(run_folder := place / f"seed-{seed.expected.seed}")
                files = expanded(store.files.read(seed.stored, checked=False))
                for name, content in renamed(files, row.table.class_names).items():
                    outputs.write(run_folder / name, content)
                    written.add(run_folder / name)
        outputs.remove(sorted(earlier - written))
    for emptied in {file.parent for file in earlier - written}:
        _remove_if_empty(folder, emptied)
    return run_folders


def _earlier_export(folder: Path, outputs: Outputs) -> set[Path]:
    """The files of earlier exports. What a user has put beside them is not among these."""
    files = set()
    for run_folder in folder.glob("*/*/*/seed-[0-9]*"):
        if any((run_folder / mark).exists() for mark in ("model/model.json", "traceback.txt", "images.csv")):
            for file in run_folder.rglob("*"):
                if file.is_file() and (file.relative_to(run_folder).parts[0] in _ARTIFACTS or outputs.wrote(file)):
                    files.add(file)
    return files


def _remove_if_empty(top: Path, folder: Path) -> None:
    with suppress(OSError):
        while folder != top:
            folder.rmdir()
            folder = folder.parent


def winners_study(manifest: Manifest, saved_in: Path) -> str:
    """Writes the study with every option pinned, on the searched split: a winner may be tested on no other."""
    if not (searches := [search for row in manifest.rows for search in row.searches]):
        raise InputError(f"'{manifest.name}' searches nothing, so it has no winners.")
    if not all(search.outcome for search in searches):
        raise InputError(f"a search of '{manifest.name}' has not ended. Run the study again first.")
    for row in manifest.rows:
        if any(search.outcome and not search.outcome.winner for search in row.searches):
            name = row.adapter.label if row.adapter and any("." in option for option in row.space) else row.label
            raise InputError(
                f"the search of {name} in '{manifest.name}' has no winner: no trial finished within the constraints. "
                "Loosen those, raise search.trials or remove the entry, and run the study again."
            )
    study = {key: value for key, value in manifest.written.items() if key not in ("models", "search", "folder")}
    study["name"] = f"{manifest.name}-winners"
    if (folder := os.path.relpath(manifest.folder, saved_in.resolve())) != ".":
        study["folder"] = folder
    if not manifest.written.get("search", {}).get("per_split"):
        study["split_seed"] = searches[0].split_seed
    if manifest.task == "saliency":
        study |= _pinned_saliency(manifest)
    else:
        study["models"] = [
            it for table in manifest.tables for row in table.rows for it in _pinned(row, table, manifest)
        ]
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.default_flow_style, yaml.width = None, 1000
    yaml.representer.ignore_aliases = lambda data: True
    yaml.dump(study, text)
    return text.getvalue()


def _pinned_saliency(manifest: Manifest) -> dict[str, list[dict[str, Any]]]:
    """Clean images have a row for every model, and for every adapter on it."""
    entries: dict[str, list[dict[str, Any]]] = {"models": [], "adapters": []}
    for table in (table for table in manifest.tables if table.split == "clean"):
        for row in table.rows:
            if not row.adapter or row.adapter.automatic or (row.adapter.name == "none" != row.adapter.label):
                continue
            for entry in _pinned(row, table, manifest):
                options = {key: value for key, value in entry.items() if key not in ("name", "label", "only")}
                only = {key: value for key, value in entry.get("only", {}).items() if key != "split"}
                if row.adapter.name == "none":
                    own = {key: value for key, value in options.items() if "." not in key}
                    own = {"from_run": row.from_run} if row.from_run else own
                    entries["models"].append({"name": row.model, "label": row.label, "only": only, **own})
                else:
                    own = {key.partition(".")[2]: value for key, value in options.items() if "." in key}
                    names = {"name": row.adapter.name, "label": row.adapter.label.removesuffix(" [transductive]")}
                    entries["adapters"].append({**names, "only": only | {"model": row.label}, **own})
    return entries


def _pinned(row: ExpectedRow, table: ExpectedTable, manifest: Manifest) -> Iterator[dict[str, Any]]:
    by_winner = defaultdict(list)
    for run in row.runs:
        if run.key:
            by_winner[digest(run.chosen)].append(run)
    all_seeds = {run.seed for other in manifest.rows for run in other.runs}
    for runs in by_winner.values():
        only: dict[str, Any] = (
            {"dataset": table.dataset, "split": table.split_label} if len(manifest.tables) > 1 else {}
        )
        if (seeds := [run.seed for run in runs]) and set(seeds) != all_seeds:
            only["seed"] = seeds
        label = {"label": row.label} if row.label != row.model else {}
        yield {"name": row.model, **label, **({"only": only} if only else {}), **runs[0].chosen, **row.options}
