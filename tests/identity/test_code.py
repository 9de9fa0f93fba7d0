"""A run's identity follows the code that runs, and nothing else."""

import importlib
import linecache
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.tree import DecisionTreeClassifier

import swathbench
from swathbench import InputError
from swathbench.platform.identity import syntax

from support import edit, load_registered, plan, run_here, save, study, write

pytestmark = [
    pytest.mark.usefixtures("site"),
    pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning"),
]

HELPER = """
from sklearn.tree import DecisionTreeClassifier
DEPTH = 1
def make():
    return DecisionTreeClassifier(max_depth=DEPTH + 0, random_state=0)
"""
MINE = study("mine", plugins=["code/mine.py"])


def plugin(top="", body="return make()"):
    return f"import importlib, sys, pathlib, swathbench\n{top}\n@swathbench.model('mine')\ndef mine():\n    {body}\n"


def key(written=MINE):
    return plan(written).runs[0].key


def install(name="lab", folder="site"):
    write(
        {
            f"{folder}/{name}-1.dist-info/METADATA": f"Name: {name}\nVersion: 1\n",
            f"{folder}/{name}-1.dist-info/entry_points.txt": f"[swathbench.plugins]\n{name} = {name}.models\n",
            f"{folder}/{name}/__init__.py": "",
            f"{folder}/{name}/models/__init__.py": "",
        }
    )
    importlib.invalidate_caches()


BY_PATH = """
spec = importlib.util.spec_from_file_location("far", pathlib.Path(__file__).parents[1] / "far/helper.py")
far = importlib.util.module_from_spec(spec)
spec.loader.exec_module(far)
"""
ADDED_PATH = "sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / 'far'))"
WAYS = {
    "beside": ("code/helper.py", plugin("from helper import make")),
    "star": ("code/helper.py", plugin("from helper import *")),
    "attribute": ("code/parts/helper.py", plugin("import parts.helper", "return parts.helper.make()")),
    "on the path": ("site/helper.py", plugin("import helper as h", "return h.make()")),
    "added to the path": ("far/helper.py", plugin(f"{ADDED_PATH}\nfrom helper import make")),
    "added, late": ("far/helper.py", plugin(ADDED_PATH, "import helper; return helper.make()")),
    "late": ("code/parts/helper.py", plugin("", "from parts import helper; return helper.make()")),
    "by a literal": ("site/helper.py", plugin("", "return importlib.import_module('helper').make()")),
    "by a computed name": ("code/helper.py", plugin("make = importlib.import_module('hel' + 'per').make")),
    "by its file": ("far/helper.py", plugin(BY_PATH, "return far.make()")),
    "looked up": ("code/helper.py", plugin("import helper", "return getattr(helper, 'ma' + 'ke')()")),
    "through globals": ("code/helper.py", plugin("from helper import make", "return globals()['make']()")),
    "in a table": ("code/helper.py", plugin("import helper\nT = {'a': [helper.make]}", "return T['a'][0]()")),
    "cached": ("code/helper.py", plugin("import functools, helper\nmake = functools.cache(helper.make)")),
}


@pytest.mark.parametrize(("helper", "source"), WAYS.values(), ids=WAYS)
def test_a_helper_counts_however_it_is_imported(helper, source):
    write({helper: HELPER, "code/mine.py": source})
    keys = [key()]
    edit(helper, "def make():", 'def make():\n    "A docstring."  # and a comment')
    assert key() == keys[0]
    for old, new in (("DEPTH = 1", "DEPTH = 2"), ("+ 0", "+ 1")):
        edit(helper, old, new)
        keys.append(key())
    assert len(set(keys)) == 3


@pytest.mark.parametrize("way", ["on the path", "added, late"])
def test_the_edited_helper_is_what_then_runs_and_predict_notices(home, way):
    helper, source = WAYS[way]
    write({helper: HELPER, "code/mine.py": source})
    stump = run_here(MINE).iloc[0]
    edit(helper, "DEPTH = 1", "DEPTH = 6")
    assert run_here(MINE)["test/oa"][0] > stump["test/oa"] + 5
    with pytest.raises(InputError, match="not the code that trained"):
        swathbench.predict(stump["run_id"], "image.npy", "map.tif")
    loaded = load_registered(swathbench.register(stump["run_id"], "stump"), home)
    assert len(np.unique(loaded.predict(np.load("image.npy")))) == 2


@pytest.mark.parametrize("line", ["from lab.layers import make", "from ..layers import make"])
@pytest.mark.parametrize("folder", ["site", "site-packages"])
def test_a_plugin_package_counts_with_its_helpers(home, monkeypatch, line, folder):
    install(folder=folder)
    monkeypatch.syspath_prepend(Path(folder).resolve())
    write({f"{folder}/lab/layers.py": HELPER, f"{folder}/lab/models/mine.py": plugin(line)})
    stump = run_here(written := study("mine", plugins=[])).iloc[0]
    swathbench.predict(stump["run_id"], "image.npy", "map.tif")
    edit(f"{folder}/lab/layers.py", "DEPTH = 1", "DEPTH = 6")
    assert run_here(written)["test/oa"][0] > stump["test/oa"] + 5
    with pytest.raises(InputError, match="not the code that trained"):
        swathbench.predict(stump["run_id"], "image.npy", "map.tif")


def test_an_installed_library_counts_and_predict_warns_of_it(home, monkeypatch, capsys):
    write({"site-packages/tools/__init__.py": "from tools.inner import make", "site-packages/tools/inner.py": HELPER})
    write({"code/mine.py": plugin("import tools", "return tools.make()")})
    monkeypatch.syspath_prepend(Path("site-packages").resolve())
    run_id, before = run_here(MINE)["run_id"][0], key()
    edit("site-packages/tools/inner.py", "DEPTH = 1", "DEPTH = 2")
    assert key() != before
    swathbench.predict(run_id, "image.npy", "map.tif")
    assert "uses tools, which has changed" in capsys.readouterr().err


def test_code_loaded_by_a_name_computed_as_it_runs_is_never_reused(home, capsys):
    write(
        {"code/helper.py": HELPER, "code/mine.py": plugin("N = 'helper'", "return importlib.import_module(N).make()")}
    )
    first, second = run_here(MINE), run_here(MINE)
    assert [*first["status"], *second["status"]] == ["finished"] * 2
    assert first["run_id"][0] != second["run_id"][0]
    assert "mine.py, line 5 loads code by a computed name, so its runs are never reused" in capsys.readouterr().err


def test_a_helper_that_a_library_imports_unseen_is_never_reused(home, trainings, capsys):
    write({"code/helper.py": HELPER, "code/mine.py": plugin("import pydoc", "return pydoc.locate('helper.make')()")})
    for _ in range(2):
        assert list(run_here(MINE | {"seeds": 2})["status"]) == ["finished"] * 2
    assert len(trainings) == 4
    assert "the module helper was imported in a way that cannot be hashed" in capsys.readouterr().err


TWO_MODELS = """
import dataclasses, enum, logging, os, pathlib, random, threading, typing
from random import random as draw
import torch, swathbench
from torch import nn

HERE, LOG, LOCK = pathlib.Path(__file__).parent, logging.getLogger(__name__), threading.Lock()
torch.set_printoptions(precision=4)

class Kind(enum.Enum):
    A = 1
class Pair(typing.NamedTuple):
    first: int = 2
@dataclasses.dataclass
class Sizes:
    hidden: int = 3
    more: list = dataclasses.field(default_factory=lambda: [4])

class Block(nn.Module):
    gain, _activation = 5, nn.functional.relu
    @torch.no_grad()
    def initialise(self, by=6):
        with LOCK:
            LOG.info(f"{HERE / 'w'} {draw():{by}.2f} {self.gain!r}")
    @property
    def width(self):
        return [size * Kind.A.value * Pair().first for size in Sizes().more]

FIRST, SECOND = lambda x: x + 7, lambda x: x + 8

@swathbench.model("mine", space={"lr": {"choice": [0.1, 0.2]}})
class Mine(Block):
    def forward(self, x):
        return FIRST(x) * int(os.environ.get("UNSET", 9))

@swathbench.model("other")
class Other(nn.Module):
    def forward(self, x):
        return SECOND(x) * 10
"""


def test_only_what_a_model_uses_counts():
    write({"code/mine.py": TWO_MODELS})
    keys = [key()]
    for old, new in (
        ("* 10", "* 11"),
        ("x + 8", "x - 8"),
        ("[0.1, 0.2]", "[0.3]"),
        ("import torch", "\n\nimport torch"),
    ):
        edit("code/mine.py", old, new)
        assert key() == keys[0], new
    shutil.move("code", "moved")
    Path("moved/mine.py").rename("moved/renamed.py")
    assert key(study("mine", plugins=["moved/renamed.py"])) == keys[0]

    write({"code/mine.py": TWO_MODELS})
    for old in (
        "A = 1",
        "int = 2",
        "int = 3",
        "lambda: [4",
        "_activation = 5",
        "by=6",
        "x + 7",
        '"UNSET", 9',
        "precision=4",
    ):
        edit("code/mine.py", old, f"{old}0")
        keys.append(key())
    edit("code/mine.py", "functional.relu", "functional.elu")
    assert len({*keys, key()}) == len(keys) + 1


def test_the_hash_is_the_same_in_every_python():
    write({"code/mine.py": TWO_MODELS})
    assert plan(MINE).rows[0].model.code.digest == "6b6a6589f17b0c19742595e6b478d1dc"


@pytest.mark.parametrize("python", [f"python3.{minor}" for minor in range(11, 15)])
def test_other_pythons_read_source_alike(python):
    source = TWO_MODELS.encode() + b"""text = f'{a["b"]:>{width}} {c!s:} {{d}} {e=}' 'f' f"{'g'}"\n"""
    script = f"import runpy; print(runpy.run_path({syntax.__file__!r})['source_digest']({source!r}))"
    if not shutil.which(python) or subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip(f"needs {python}")
    assert subprocess.check_output([python, "-c", script], text=True).strip() == syntax.source_digest(source)


def test_a_value_set_on_import_counts_but_does_not_stop_predict(home, monkeypatch, capsys):
    write({"code/helper.py": HELPER.replace("= 1", "= int(__import__('os').environ['DEPTH'])")})
    write({"code/mine.py": plugin("from helper import make")})
    monkeypatch.setenv("DEPTH", "1")
    run_id, before = run_here(MINE)["run_id"][0], key()
    monkeypatch.setenv("DEPTH", "2")
    assert key() != before
    swathbench.predict(run_id, "image.npy", "map.tif")
    assert "a value that it sets on import differs" in capsys.readouterr().err


def test_a_module_edited_after_its_import_runs_and_counts_as_it_was_imported(home, capsys):
    write({"site/helper.py": HELPER, "site/mine.py": plugin("from helper import make")})
    written = study(importlib.import_module("mine").mine, plugins=[])
    assert key(written) == key(study("mine", plugins=["site/mine.py"]))
    edit("site/helper.py", "+ 0", "+ 5")
    as_imported = run_here(written).iloc[0]
    assert "helper.py was edited after it was imported" in capsys.readouterr().err

    importlib.reload(sys.modules["helper"])
    reloaded = run_here(study(importlib.reload(sys.modules["mine"]).mine, plugins=[])).iloc[0]
    assert reloaded["test/oa"] > as_imported["test/oa"] + 5


def cell(source, **values):
    """Defines a model as a notebook does: one statement at a time, with its source kept by linecache."""
    import ast

    name, namespace = f"/nowhere/cell{abs(hash(source))}.py", {"__name__": "__main__", **values}
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    for statement in ast.parse(source).body:
        exec(compile(ast.Module([statement], []), name, "exec"), namespace)
    return study(namespace["mine"], plugins=[])


class Settings:
    def __init__(self, depth):
        self.depth = depth


def long_array(last):
    return np.append(np.zeros(5000), last)


@pytest.mark.parametrize(
    "make",
    [
        Settings,
        lambda it: {"inner": [Settings(long_array(it))]},
        lambda it: torch.from_numpy(long_array(it)).bfloat16(),
        lambda it: torch.nn.Linear(2, 2).apply(lambda layer: [one.data.fill_(it) for one in layer.parameters()]),
        lambda it: DecisionTreeClassifier(random_state=0).fit([[0], [it]], [0, 1]),
        lambda it: __import__("pandas").DataFrame({"a": long_array(it)}),
        lambda it: __import__("functools").partial(max, it),
        lambda it: lambda: it,
        lambda it: np.random.default_rng(it),
        lambda it: {it, "a", (1, 2)},
    ],
)
def test_a_value_that_a_notebooks_model_uses_counts_by_its_content(make):
    source = plugin("", "return VALUE")
    assert key(cell(source, VALUE=make(1))) == key(cell(source, VALUE=make(1))) != key(cell(source, VALUE=make(2)))


def test_a_notebook_counts_as_the_same_code_in_a_file_does():
    source = plugin("import numpy as np", "return np.sum([1])")
    write({"code/mine.py": source})
    assert key(cell(source)) == key()


def test_a_notebooks_change_to_a_helpers_value_counts():
    write({"site/helper.py": HELPER})
    before = key(written := cell(plugin("import helper", "return helper.make()")))
    sys.modules["helper"].DEPTH = 2
    assert key(written) != before


def test_a_value_that_cannot_be_read_is_never_reused():
    written = cell(plugin("", "return VALUE, LOCK"), VALUE=(it for it in [1]), LOCK=threading.Lock())
    assert key(written) != key(written)
    assert plan(written).warnings == [
        "model mine: VALUE holds a generator, whose content cannot be read, so its runs are never reused."
    ]


def test_two_objects_of_one_name_are_refused_and_decorating_again_replaces():
    def tree(depth):
        return swathbench.model("tree")(lambda: DecisionTreeClassifier(max_depth=depth))

    with pytest.raises(InputError, match="two models are named 'tree'"):
        plan(study({"name": tree(1), "label": "a"}, {"name": tree(2), "label": "b"}))
    again = swathbench.model("tree", recipe={"patch": 3})(tree(1))
    assert plan(study(again)).runs[0].options["patch"] == 3


def test_predict_notices_a_changed_adapter(home, photos):
    source = "import swathbench\n@swathbench.adapter('mine')\nclass mine(swathbench.Adapter):\n"
    source += "    def predict(self, images):\n        return self.logits(images).detach() * 2\n"
    (trained,), (changed,) = cell(source)["models"], cell(source.replace("2", "-2"))["models"]
    written = {"name": "s", "plugins": ["spot.py"], "datasets": [{"name": "p", "root": "photos"}], "models": ["spot"]}
    run_id = run_here(written | {"adapters": [trained]})["run_id"].iloc[-1]
    swathbench.predict(run_id, photos / "test-images", "maps", plugin=trained)
    with pytest.raises(InputError, match="not the code that trained"):
        swathbench.predict(run_id, photos / "test-images", "others", plugin=changed)


def test_an_estimator_with_classes_of_its_own_is_restored_after_its_file_is_renamed(home):
    source = """
    import numpy as np, swathbench
    class Inner:
        def predict(self, x):
            return (x[:, 0] > 0).astype(int)
    @swathbench.model("mine")
    class Mine:
        def __init__(self):
            self.inner = Inner()
        def fit(self, x, y):
            return self
        def predict(self, x):
            return self.inner.predict(x)
    """
    write({"code/mine.py": source})
    frame = run_here(save(MINE))
    assert frame["cost/latency_ms"][0] > 0
    Path("code/mine.py").rename("code/theirs.py")
    assert swathbench.predict(frame["run_id"][0], "image.npy", "map.tif", plugin="code/theirs.py").exists()


def test_a_declared_version_stands_for_the_code():
    write({"code/helper.py": HELPER, "code/mine.py": plugin("from helper import make")})
    edit("code/mine.py", "'mine'", "'mine', version=1")
    before = key()
    edit("code/helper.py", "+ 0", "+ 1")
    assert key() == before
    edit("code/mine.py", "version=1", "version=2")
    assert key() != before


def test_predict_takes_a_plugins_dataset(home):
    source = "import numpy as np, swathbench\n@swathbench.dataset('mine')\n"
    write({"mine.py": f"{source}def mine():\n    return swathbench.Scene(np.load('image.npy'), np.load('labels.npy'))"})
    run_id = run_here(study("tiny"))["run_id"][0]
    assert swathbench.predict(run_id, "mine", "map.tif", plugin="mine.py").exists()
