from pathlib import Path

import numpy as np
import pytest

import swathbench
from swathbench import InputError

from support import plan, run_here, study

HEAD = "from __future__ import annotations\nimport swathbench\nfrom torch import nn\n"
LINEAR = """
@swathbench.model("mine")
def mine(classes: int, bias: bool = True) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(classes, bias))
"""


def mine(source):
    Path("mine.py").write_text(HEAD + source)
    return study("mine", plugins=["mine.py"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import missing_package", r"mine.py, line 4: ModuleNotFoundError"),
        ("def broken(:", "SyntaxError"),
        ("x = 1", "registers nothing"),
        (LINEAR.replace('"mine"', '"SVM"'), "two models are named 'SVM'"),
        (LINEAR.replace("bias: bool = True", "lr: float = 1"), "'lr' belongs to the platform"),
        (LINEAR.replace("bias: bool = True", "patch: int = 5"), "'patch' belongs to the platform"),
        (LINEAR.replace("bias: bool = True", "bias: bool"), "'bias' is missing"),
        (LINEAR.replace('"mine"', '"mine", recipe={"epoch": 1}'), "Did you mean 'epochs'"),
        (LINEAR.replace('("mine")', ""), "registers nothing"),
        (LINEAR.replace('"mine"', '"my model"'), "cannot name a model"),
    ],
)
def test_a_faulty_plugin_is_refused_with_its_reason(project, source, message):
    with pytest.raises(InputError, match=message):
        plan(mine(source))


def test_functions_estimator_classes_and_datasets_are_plugins(home):
    source = f"""{LINEAR}
import numpy as np
from sklearn.neighbors import NearestCentroid

@swathbench.model("centroid")
class Centroid(NearestCentroid):
    def __init__(self, metric="euclidean"):
        super().__init__(metric=metric)

@swathbench.dataset("cropped")
def cropped(rows: int = 40):
    return swathbench.Scene(np.load("image.npy")[:rows], np.load("labels.npy")[:rows])
"""
    models = [{"name": "mine", "epochs": 1}, {"name": "centroid", "metric": "manhattan"}]
    results = run_here(mine(source) | {"models": models, "datasets": [{"name": "cropped", "rows": 20}]})
    assert results["status"].tolist() == ["finished"] * 2
    assert results["test/pixels"].tolist() == [18 * 36 - 3 * 40] * 2


def test_arguments_as_people_write_them(home):
    arguments = "bias=True, hidden: int = None, act=nn.ReLU, last: nn.Module = nn.Sequential(nn.Tanh()), **rest"
    written = mine(LINEAR.replace("bias: bool = True", arguments)) | {"seeds": range(2)}
    results = run_here(written, {"epochs": np.int64(1)})
    assert results["status"].tolist() == ["finished"] * 2
    assert results["params.act"][0] == "ReLU"
    assert run_here(written, {"epochs": 1})["run_id"].equals(results["run_id"])


def test_a_plugins_own_modules_are_part_of_its_identity_and_are_reloaded(home):
    source = """
import sizes
@swathbench.model("mine", recipe={"epochs": 1, "patch": 1})
def mine(bands: int, classes: int) -> nn.Module:
    from parts.late import activation
    return nn.Sequential(nn.Flatten(), nn.Linear(bands, sizes.WIDTH), activation(), nn.Linear(sizes.WIDTH, classes))
"""
    Path("parts").mkdir()
    Path("parts/late.py").write_text("from torch.nn import Tanh as activation")
    counts = []
    for width in (2, 3):
        Path("sizes.py").write_text(f"WIDTH = {width}")
        counts += run_here(mine(source))["cost/parameters"].tolist()
    assert counts == [7 * 2 + 3 * 3, 7 * 3 + 4 * 3]


def test_entry_points_add_plugins_and_a_broken_one_breaks_nothing_else(project, monkeypatch):
    site = project / "site"
    (site / "extra-1.dist-info").mkdir(parents=True)
    (site / "extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    (site / "extra-1.dist-info/entry_points.txt").write_text("[swathbench.plugins]\na = extra_good\nb = extra_bad\n")
    (site / "extra_good.py").write_text(HEAD + LINEAR)
    (site / "extra_bad.py").write_text("raise OSError('no licence')")
    monkeypatch.syspath_prepend(site)
    assert {"mine", "svm"} <= swathbench.list_names("models").keys()
    with pytest.raises(InputError, match="extra_bad could not be loaded: OSError: no licence"):
        plan(study("absent"))


def test_show_gives_options_defaults_and_source(project):
    shown = " ".join(swathbench.show("tiny", plugins=["tiny.py"]).split())
    assert "width 8 Hidden units." in shown
    assert "epochs 3" in shown
    assert f"Source: {project / 'tiny.py'}" in shown
    assert "CC BY 3.0" in swathbench.show("indian-pines")


@pytest.mark.parametrize("kind", ["models", "datasets", "splits", "studies"])
def test_everything_listed_can_be_shown(kind):
    for name, summary in swathbench.list_names(kind).items():
        assert summary in swathbench.show(name)
