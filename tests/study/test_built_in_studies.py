import pytest

import swathbench
from swathbench.platform.listing import built_in_studies
from swathbench.platform.reports.published import _read, counterpart
from swathbench.platform.results.manifest import Manifest
from swathbench.platform.results.study_results import RowResults, SeedResult
from swathbench.platform.study import planning
from swathbench.platform.study.datasets import Dataset
from swathbench.platform.study.loading import load_study

from support import FIELD, plan, run_here

STUDIES = list(built_in_studies())


def is_saliency(name):
    return load_study(name).models[0].name.startswith("ttt-sod")


@pytest.fixture
def any_dataset(photos, monkeypatch):
    """Stands small generated data in for every benchmark, under the benchmark's name."""
    load = planning.load_dataset

    def stand_in(entry, registry, *folders):
        images = "ors" in entry.name
        written = {"name": "photos", "root": photos} if images else FIELD
        return Dataset(entry.name, entry.name, load(type(entry).parse(written, ""), registry, *folders).data)

    monkeypatch.setattr(planning, "load_dataset", stand_in)


def test_the_papers_studies_cover_every_published_row(any_dataset):
    matched = set()
    for name in (it for it in STUDIES if it.startswith("frm-snn")):
        manifest = Manifest.of(plan(name, {"seeds": 1}), {})
        for table in manifest.tables:
            rows = (RowResults(manifest, table, row, [SeedResult(row.runs[0], {}, None)], None) for row in table.rows)
            matched |= set(map(id, map(counterpart, rows)))
    assert [row for row in _read("classification") if id(row) not in matched] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_every_study_expands_and_runs_at_toy_size(home, any_dataset, name):
    whole = plan(name)
    toy = {"epochs": 1, "refit_epochs": 1, "width": 4, "size": 32, "backbone": "resnet18", "weights": "random"}
    toy |= {} if name in ("frm-snn-steps", "search-eco") else {"steps": 1}
    toy |= {} if name == "frm-snn-patch" else {"patch": 5}
    toy |= {"components": 6, "map": "labelled"}
    offered = {option for row in whole.rows for option in row.model.options}
    toy = {key: value for key, value in toy.items() if key in offered} | {
        "seeds": 1,
        "datasets": whole.study.datasets[0].name,
    }
    if is_saliency(name):
        toy |= {"corruptions": "contrast"} if whole.study.corruptions else {}
    else:
        toy["splits"] = [{"name": "random", "per_class": 8}]
    frame = run_here(name, toy | ({"search.trials": 2, "search.constraints": []} if whole.searches else {}))
    assert set(frame["status"]) == {"finished"}
    assert "Hardware:" in swathbench.report(name)
