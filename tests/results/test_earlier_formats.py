"""Results folders as earlier releases wrote them. Never rewrite one: add an archive for each new format version.

Each holds the studies `scene` (tiny, svm) and `images` (spot with tent) on the generated test data, its plugin files,
and `expected.json`: the two studies' JSON reports at the time.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio

import swathbench


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("archive", sorted((Path(__file__).parent / "stored").glob("*.zip")), ids=lambda it: it.stem)
def test_results_and_models_still_open(archive, photos, project):
    shutil.unpack_archive(archive, project)
    expected = json.loads(Path("expected.json").read_bytes())
    for name, runs in expected.items():
        now = json.loads(swathbench.report(name, "json"))
        assert [{key: run[key] for key in then} for run, then in zip(now, runs, strict=True)] == runs
        assert "<img" in swathbench.report(name, "html")

    for run, folder in zip(expected["scene"], swathbench.export("scene", "out"), strict=True):
        with rasterio.open(swathbench.predict(run["run_id"], "image.npy", "map.tif", plugin="tiny.py")) as file:
            assert (file.read(1) == np.load(folder / "map.npy")).mean() > 0.999
    adapted = expected["images"][-1]
    maps = swathbench.predict(adapted["run_id"], photos / "test-images", "maps", plugin="spot.py")
    assert swathbench.score(maps, photos / "test-masks")["test/s"] == pytest.approx(
        adapted["metrics"]["test/s"], abs=1e-3
    )
