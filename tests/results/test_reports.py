import csv
import io
import json

import pytest
from markdown_it import MarkdownIt
from mlflow import MlflowClient

import swathbench

from support import FIELD, mlflow_runs, run_here, study

SPLITS = [{"name": "random", "per_class": 40}, {"name": "blocks", "gap": 2}]


def test_every_format_agrees_with_mlflow(home):
    frame = run_here(study("tiny", "position", splits=SPLITS, seeds=2))
    recorded = {run.info.run_id: run.data.metrics for run in mlflow_runs()}
    runs = json.loads(swathbench.report("s", "json"))
    assert {run["run_id"]: run["metrics"]["test/oa"] for run in runs} == {
        key: it["test/oa"] for key, it in recorded.items()
    }
    assert {"run_id", "model", "dataset", "split", "seed", "params", "metrics"} <= runs[0].keys()
    assert runs[0]["params"]["width"] == 8

    expected = frame.groupby(["split", "model"])["test/oa"].agg(["mean", "std"])
    text, markdown = swathbench.report("s"), swathbench.report("s", "markdown")
    rows = list(csv.DictReader(io.StringIO(swathbench.report("s", "csv"))))
    assert len(rows) == 4
    for row in rows:
        mean, deviation = expected.loc[row["split"], row["model"]]
        assert (float(row["test/oa_mean"]), float(row["test/oa_std"])) == pytest.approx((mean, deviation))
        assert (row["cost/parameters_mean"] == "") == (row["model"] == "position")
        assert f"{mean:.2f} ± {deviation:.2f}" in text
        assert f"{mean:.2f} ± {deviation:.2f}" in markdown
    gap = expected.loc["blocks", "position"]["mean"] - expected.loc["random", "position"]["mean"]
    for fact in (
        "random split (per_class=40)",
        "Seeds 0, 1, each with its own split",
        "overlap",
        "Hardware:",
        f"{gap:+.2f}",
    ):
        assert fact in text


def test_missing_seeds_are_shown_and_mixed_hardware_is_not_averaged(home):
    ids = run_here(study("position", seeds=3))["run_id"]
    client = MlflowClient(f"sqlite:///{home}/mlflow.db")
    client.delete_run(ids[2])
    client.set_tag(ids[1], "hardware", "another machine")
    assert "2 of 3" in swathbench.report("s")
    assert "seed 2 not run" in swathbench.report("s")
    (row,) = csv.DictReader(io.StringIO(swathbench.report("s", "csv")))
    assert (row["missing"], row["cost/test_s_mean"]) == ("1", "")
    assert swathbench.status("s").splitlines()[-1].split()[-4:] == ["2", "0", "0", "1"]
    assert len(json.loads(swathbench.report("s", "json"))) == 2


@pytest.mark.parametrize("text", ["a_b & <i>50%</i> | [x](y) *z*", "=1+1", 'it\'s "x" ../.. [bold]'])
def test_users_text_stays_text(home, text):
    run_here(study({"name": "position", "label": text}, name=text, datasets=[FIELD | {"label": text}]))
    assert swathbench.report(text).count(text) >= 2
    tokens = MarkdownIt().enable("table").parse(swathbench.report(text, "markdown"))
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text"}
    assert f"{text} [control]" in [child.content for child in inline]
    (row,) = csv.DictReader(io.StringIO(swathbench.report(text, "csv")))
    assert row["label"] == (f"'{text}" if text.startswith("=") else text)
    assert json.loads(swathbench.report(text, "json"))[0]["label"] == text
    (folder,) = swathbench.export(text, home / "out")
    assert len(folder.resolve().relative_to(home / "out").parts) == 4
