"""What the marks, differences and notes of real studies' tables say."""

import csv
import io
import re

import numpy as np
import pytest
from scipy import stats

import swathbench
from swathbench import InputError

from support import FIELD, client_of, plan, run_here, study, write

FLAKY = """
    import numpy as np, swathbench
    from sklearn.svm import SVC

    @swathbench.model("flaky")
    class Flaky:
        def __init__(self, seed: int, fails: list[int] = []):
            assert seed not in fails
        def fit(self, spectra, classes):
            self.inner = SVC(C=100).fit(spectra[5:], classes[5:])
        def predict(self, spectra):
            return self.inner.predict(spectra)
"""


def line(text, start):
    return next(line for line in text.splitlines() if line.startswith(start))


def records(name="s", **options):
    return {row["label"]: row for row in csv.DictReader(io.StringIO(swathbench.report(name, "csv", **options)))}


def test_repeats_of_a_deterministic_model_are_tested_by_their_pixels(home):
    models = [{"name": "svm", "label": label, "C": cost} for label, cost in (("a", 1), ("b", 1.2), ("c", 1e4))]
    run_here(study(*models, seeds=3, split_seed=0))
    folders = swathbench.export("s", "out")[::3]
    test, truth = np.load(folders[0] / "split/test.npy"), np.load("labels.npy")
    a, *others = ((np.load(folder / "map.npy") == truth)[test] for folder in folders)
    found = records(against="a")
    for label, other in zip("bc", others, strict=True):
        expected = stats.binomtest(int((a & ~other).sum()), int((a != other).sum())).pvalue
        assert (float(found[label]["p"]), found[label]["test_unit"]) == (pytest.approx(expected), "pixels")
    assert [found[label]["verdict"] for label in "abc"] == ["reference", "cannot be told", "worse"]
    assert re.search(r"c .* \[-\d.*\] +[\d,]+ pixels .* worse", swathbench.report("s", against="a", rows=["c"]))
    with pytest.raises(InputError, match="could be any of 'a', 'b', 'c'"):
        swathbench.report("s", against="svm")


def test_one_seed_is_not_tested_and_a_control_never_wins(home):
    frame = run_here(study("svm", "tiny", "position")).set_index("model")
    assert frame["test/oa"].idxmax() == "position"
    text = swathbench.report("s")
    assert re.search(r"\d\?", line(text, "position [control]"))
    assert "*" not in line(text, "position [control]")
    assert "?: not tested" in text
    assert "not tested: one seed" in swathbench.report("s", layout="significance")
    assert "90 training, 30 validation and 1,176 test pixels" in text
    assert "fitted on test pixels' spectra" in text


def test_rows_are_compared_on_the_seeds_that_they_share(home):
    write({"flaky.py": FLAKY})
    whole = run_here(study("flaky", seeds=4, plugins=["flaky.py"]))["test/oa"]
    hard = whole.nsmallest(2).index.tolist()
    run_here(study({"name": "flaky", "label": "partial", "fails": hard}, "flaky", seeds=4, plugins=["flaky.py"]))
    found, text = records(), swathbench.report("s")
    assert float(found["partial"]["test/oa_mean"]) > float(found["flaky"]["test/oa_mean"])
    assert (found["partial"]["difference"], found["partial"]["shared_seeds"]) == ("0.0", "2")
    assert ("*" in line(text, "flaky"), "*" in line(text, "partial")) == (True, False)


def test_a_grids_winner_is_chosen_on_validation(home):
    frame = run_here(study({"name": "svm", "C": {"grid": [0.1, 1, 10]}}, seeds=2))
    client = client_of(home)
    worst = frame.groupby("label")["test/oa"].mean().idxmin()
    for run_id in frame[frame["label"] == worst]["run_id"]:
        client.log_metric(run_id, "val/oa", 100, step=1)
    shown = f"{frame[frame['label'] == worst]['test/oa'].mean():.2f}"
    for layout in ("comparison", "sweep", "ablation", "per-class"):
        text = swathbench.report("s", "markdown", layout=layout)
        assert f"**{shown} ± " in text
        assert "Val OA" in text
    assert "Val Kappa" in swathbench.report("s", metric="val/kappa")


@pytest.mark.parametrize("format", ["text", "csv", "json"])
def test_an_unknown_metric_is_an_error_everywhere(home, format):
    with pytest.raises(InputError, match="unknown metric 'test/ao'"):
        plan(study("svm", report={"metric": "test/ao"}))
    run_here(study("position"))
    for metric in ("test/ao", "test/class/4"):
        with pytest.raises(InputError, match="unknown metric"):
            swathbench.report("s", format, metric=metric)


def test_oa_vs_random_takes_and_names_the_split_of_the_nearest_size(home):
    splits = [{"name": "random", "per_class": {"grid": [4, 120]}}, {"name": "blocks", "gap": 1}]
    oa = run_here(study("svm", splits=splits))["test/oa"]
    text = swathbench.report("s").partition("blocks split")[2]
    assert "OA vs random (per_class=120)" in text
    assert f"{oa[2] - oa[1]:+.2f}" in line(text, "svm")


def test_rows_meet_by_the_content_of_their_masks_and_not_by_their_names(home):
    columns = np.indices((40, 40))[1]
    for name, folder, file, width in (("a", "a", "train", 10), ("b", "b", "train", 20), ("c", "a", "other", 10)):
        write({f"{folder}/keep": ""})
        np.save(f"{folder}/{file}.npy", columns < width)
        np.save(f"{folder}/test.npy", columns >= 25)
        split = {"name": "fixed", "train": f"{folder}/{file}.npy", "test": f"{folder}/test.npy"}
        run_here(study({"name": "svm", "label": f"on-{name}"}, splits=[split], name=name))
    tables = [part for part in swathbench.report(["a", "b", "c"]).split("\n\n") if "Leakage" in part]
    assert [re.findall(r"^on-(.)", table, re.MULTILINE) for table in tables] == [["a", "c"], ["b"]]
    assert [table.splitlines()[0][-4:] for table in tables] == ["in a", "in b"]


def test_rows_on_differently_drawn_splits_do_not_meet(home):
    draws = {"a": {"seeds": 2}, "b": {"seeds": 2, "split_seed": 7}, "c": {"seeds": [7]}, "d": {"seeds": 3}}
    for name, seeds in draws.items():
        run_here(study({"name": "svm", "label": f"on-{name}"}, name=name, **seeds))
    tables = [part for part in swathbench.report(list(draws)).split("\n\n") if "Leakage" in part]
    assert [re.findall(r"^on-(.)", table, re.MULTILINE) for table in tables] == [["a", "d"], ["b", "c"]]


def test_seeds_that_were_made_differently_are_not_pooled_silently(home):
    ids = run_here(study("svm", seeds=3, datasets=[FIELD]))["run_id"]
    client_of(home).set_tag(ids[0], "version.numpy", f"{np.__version__[0]}.99")
    assert "‡" not in swathbench.report("s")
    client_of(home).set_tag(ids[2], "version.numpy", "1.26.4")
    text = swathbench.report("s")
    assert "3‡" in line(text, "svm")
    assert "differ in NumPy: 2 for seed 0, 1; 1 for seed 2" in text
    assert records()["svm"]["seeds_differ_in"] == "NumPy"


def test_uncounted_arithmetic_makes_a_lower_bound_and_a_chart_names_what_it_lacks(home):
    from swathbench.platform.home import Home
    from swathbench.platform.reports.figures import figures
    from swathbench.platform.reports.selection import Report
    from swathbench.platform.results.store import Store
    from swathbench.platform.results.study_results import StudyResults

    run_here(study("tiny", "svm"))
    assert "≥" in line(swathbench.report("s"), "tiny")
    drawn = dict(figures(Report.of([StudyResults.load(Store(Home.choose()), "s")])))
    assert "No figure for svm." in drawn["field-random-energy"].axes[0].get_xlabel()
