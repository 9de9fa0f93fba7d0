"""One study with sweeps and awkward names, in every layout and format."""

import csv
import io
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

import swathbench
from swathbench.platform.home import Home
from swathbench.platform.reports.charts import pareto_front
from swathbench.platform.reports.published import _read, counterpart, departures
from swathbench.platform.results.manifest import Manifest
from swathbench.platform.results.store import Store
from swathbench.platform.results.study_results import RowResults, SeedResult

from support import FIELD, PLUGINS, plan, run_here, small_scene, study

AWKWARD, FORMULA = "a_b & <i>50%</i>", "=1+1"
TEX = r"$\x{#^~}$ -- [1]"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layouts")
    for name, array in zip(("image.npy", "labels.npy"), small_scene(), strict=True):
        np.save(folder / name, array)
    sweep = {"name": "tiny", "epochs": 1, "width": {"grid": [2, 8]}, "flips": {"grid": [False, True]}}
    shared = {"datasets": [FIELD | {"class_names": [AWKWARD, FORMULA, TEX]}], "folder": folder, "seeds": 3}
    shared["plugins"] = [PLUGINS / "tiny.py"]
    frame = run_here(study(sweep, **shared), home=folder / "one")
    run_here(
        study(
            {"name": "position", "label": AWKWARD},
            {"name": "tiny", "label": FORMULA},
            **shared | {"seeds": 1},
            name="odd",
        ),
        home=folder / "two",
    )
    return folder, frame


def report(stored, format="text", names="s", **options):
    return swathbench.report(names, format, home=stored[0] / "one", also=[stored[0] / "two"], **options)


def grid(markdown):
    lines = [line for line in markdown.split("## ")[1].splitlines() if line.startswith("|")]
    return [[cell.strip(" *†?↑") for cell in line.strip("|").split("|")] for line in lines if "--" not in line]


def test_a_sweep_over_two_options(stored):
    means = stored[1].groupby(["params.width", "params.flips"])["test/aa"].mean()
    header, narrow, wide = grid(report(stored, "markdown", layout="sweep", metric="aa"))
    assert header == ["Model", "width", "flips=false", "flips=true", "In patches, at most"]
    assert narrow[:2] == ["tiny", "2"]
    assert wide[2].startswith(f"{means[8, False]:.2f} ± ")
    assert [row[:2] for row in grid(report(stored, "markdown", layout="sweep", over="flips"))[1:3]] == [
        ["tiny (width=2)", "false"],
        ["tiny (width=2)", "true"],
    ]


def test_an_ablation_ticks_what_each_row_has(stored):
    header, *rows = grid(report(stored, "markdown", layout="ablation"))
    assert header[:3] == ["Model", "width", "flips"]
    assert [row[2] for row in rows] == ["–", "✓", "–", "✓"]


def test_per_class_has_a_column_for_each_chosen_row_in_order(stored):
    rows = {"tiny (width=8, flips=true)": "Ours", "tiny (width=2, flips=false)": "Base"}
    header, first, second, *_ = grid(report(stored, "markdown", layout="per-class", rows=rows))
    assert header == ["Class", "Ours", "Base"]
    assert second[0] == FORMULA
    assert first[1] == f"{stored[1].set_index('label').loc[next(iter(rows)), 'test/class/3'].mean():.2f}"
    assert grid(report(stored, "markdown", rows=["tiny (width=2, flips=true)=T=2"]))[1][0] == "T=2"
    with pytest.raises(swathbench.InputError, match="unknown row"):
        report(stored, rows=["tony"])


def test_studies_from_two_stores_meet_in_one_table(stored):
    rows = list(csv.DictReader(io.StringIO(report(stored, "csv", ["s", "odd"]))))
    assert [row["seeds"] for row in rows] == ["3"] * 4 + ["1"] * 2
    assert report(stored, names=["s", "odd"]).count("Leakage") == 1
    assert len(json.loads(report(stored, "json", ["s", "s"]))) == 12


def test_parquet_is_the_csv_with_types_and_prices_rescale_the_energy(stored):
    typed = pd.read_parquet(io.BytesIO(report(stored, "parquet", "odd")))
    assert list(typed["label"]) == [AWKWARD, FORMULA]
    assert list(typed) == next(csv.reader(io.StringIO(report(stored, "csv", "odd"))))
    cheap = pd.read_parquet(io.BytesIO(report(stored, "parquet", "odd", prices="int32")))
    assert np.isnan(cheap["cost/energy_uj_mean"][0])
    assert cheap["cost/energy_uj_mean"][1] == pytest.approx(typed["cost/energy_uj_mean"][1] * 3.2 / 4.6)


def test_the_page_is_self_contained_and_names_stay_text(stored):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed(report(stored, "html", "odd", layout="per-class", figures=stored[0] / "figures"))
    assert [texts.count(text) for text in (AWKWARD, f"{AWKWARD} [control]", FORMULA)] == [1, 1, 2]
    assert not {"i", "script", "link"} & {name for name, _ in tags}
    sources = [dict(attributes)["src"] for name, attributes in tags if name == "img"]
    assert [source[:15] for source in sources] == ["data:image/png;"] * 4
    assert {file.read_bytes()[1:4] for file in (stored[0] / "figures").iterdir()} == {b"PNG", b"PDF"}


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and poppler")
def test_latex_compiles_and_names_stay_text(stored, tmp_path):
    tables = [
        report(stored, "latex", ["s", "odd"], layout=layout) for layout in ("comparison", "per-class", "ablation")
    ]
    document = r"\documentclass{article}\usepackage{booktabs,graphicx,amssymb}\begin{document}%s\end{document}"
    (tmp_path / "paper.tex").write_text(document % "\n".join(["", *tables]), encoding="utf-8")
    subprocess.run(["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True)
    text = subprocess.run(
        ["pdftotext", "-layout", "paper.pdf", "-"], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert re.search(r"a.b & <i>50%</i>", text)
    assert FORMULA in text
    assert r"\textbf{" in tables[0]


def test_mlflow_has_the_names_as_they_are_and_the_direct_reader_agrees_with_its_client(stored):
    home = Home(stored[0] / "two")
    store, client = Store(home), MlflowClient(home.tracking_uri)
    runs = store.find([store.experiment("odd")], "run")
    assert {run.params["label"] for run in runs} == {AWKWARD, FORMULA}
    for run in runs:
        theirs = client.get_run(run.run_id).data
        assert (run.params, run.tags) == (theirs.params, theirs.tags)
        assert run.metrics == {name: value for name, value in theirs.metrics.items() if not name.startswith("epoch/")}


def test_the_pareto_front():
    assert pareto_front([(3, 5), (1, 2), (2, 1), (4, 5), (1, 1), (9, 6)]) == [(1, 2), (3, 5), (9, 6)]


def test_published_figures_stand_only_beside_the_same_network_and_protocol(project):
    models = [{"name": "frm-snn", "patch": 15, "epochs": 3, "width": {"grid": [64, 32]}}, "snn-dp"]
    manifest = Manifest.of(plan({"name": "s", "datasets": ["indian-pines"], "models": models}), {})
    rows = [
        RowResults(manifest, table, row, [SeedResult(row.runs[0], row.options, None)], None)
        for table in manifest.tables
        for row in table.rows
    ]
    figures = [it and it.figures["test/oa"].mean for it in map(counterpart, rows)]
    assert figures == [98.62, None, 98.00, None, None, None]
    assert departures(rows[0]) == {"epochs": 3}


def test_the_papers_misprints_are_marked():
    marked = {(row.source[-2:].strip(), *row.misprints) for row in _read("classification") if row.misprints}
    assert {table for table, metric in marked if metric == "test/kappa"} == {"2", "10", "13", "15"}
    above = [row for row in _read("classification") if row.figures["test/kappa"].mean > row.figures["test/oa"].mean]
    assert [row.misprints for row in above] == [
        {"test/kappa": "the published kappa is above its OA, which cannot be"}
    ] * 2
