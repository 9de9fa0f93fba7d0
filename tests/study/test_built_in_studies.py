import pytest

import swathbench
from swathbench.platform.listing import built_in_studies
from swathbench.platform.reports.published import _read, counterpart
from swathbench.platform.results.manifest import Manifest
from swathbench.platform.results.study_results import RowResults, SeedResult

from support import plan, run_here, toy_size

STUDIES = list(built_in_studies())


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
    frame = run_here(name, toy_size(name))
    assert set(frame["status"]) == {"finished"}
    assert "Hardware:" in swathbench.report(name)
