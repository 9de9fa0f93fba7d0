"""Class names decide no result, so they follow the study: those in a run's own files are replaced as it is read."""

import csv
import io
import json
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.results.manifest import ExpectedTable, Manifest
from swathbench.platform.results.records import StoredRun, Tag
from swathbench.platform.results.store import Store
from swathbench.platform.text import class_name, csv_text, unguarded


def read_legend(content: bytes) -> dict[int, tuple[str, str]]:
    """Reads `classes.csv`: the name and colour of each code."""
    return {int(code): (unguarded(name), colour) for code, name, colour in _rows(content)[1:]}


def renamed(files: Mapping[str, bytes], names: Mapping[int, str] | None) -> dict[str, bytes]:
    """Gives a run's files, or its model's, other class names. With None they keep their own."""
    changed = dict(files)
    if names is None:
        return changed
    for name in files.keys() & {"model.json", "model/model.json"}:
        description = json.loads(files[name])
        if any(it["name"] != class_name(it["code"], names) for it in description.get("classes", ())):
            description["classes"] = [it | {"name": class_name(it["code"], names)} for it in description["classes"]]
            changed[name] = json.dumps(description, indent=2).encode()
    legend = read_legend(files["classes.csv"]) if "classes.csv" in files else {}
    if any(name != class_name(code, names) for code, (name, _) in legend.items()):
        lines = [(code, class_name(code, names), colour) for code, (_, colour) in legend.items()]
        changed["classes.csv"] = csv_text([_rows(files["classes.csv"])[0], *lines]).encode()
        (corner, *_), *counts = _rows(files["confusion.csv"])
        tested, *codes = (np.load(io.BytesIO(files[it])) for it in ("split/test.npy", "split/labels.npy", "map.npy"))
        new = [class_name(code, names) for code in np.union1d(*(array[tested] for array in codes)).tolist()]
        rows = [[name, *map(int, row[1:])] for name, row in zip(new, counts, strict=True)]
        changed["confusion.csv"] = csv_text([[corner, *new], *rows]).encode()
    return changed


def current_table(store: Store, run: StoredRun) -> ExpectedTable | None:
    """The table of a study that expects a run: of the run's own study, or else of the newest."""
    for experiment in dict.fromkeys([run.experiment_id, *reversed(store.studies().values())]):
        with suppress(InputError):
            manifest = Manifest.stored(store, experiment)
            for table in manifest.tables if manifest else ():
                if any(row.digest == run.tags.get(Tag.ROW) for row in table.rows):
                    return table
    return None


def _rows(content: bytes) -> list[list[str]]:
    return list(csv.reader(io.StringIO(content.decode(), newline="")))
