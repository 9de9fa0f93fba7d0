import json
import subprocess
import sys

import jsonschema
import numpy as np
import pytest
import rasterio
import torch
from ruamel.yaml import YAML
from torch import nn

import swathbench
from swathbench.platform.listing import built_in_studies
from swathbench.platform.plugins import Plugin
from swathbench.platform.registry import Registry

from support import ROOT, run_here, study

CELL = """
from torch import nn
import swathbench

SCALE = {scale}

def scaled(patches):
    return patches.flatten(1) * SCALE

@swathbench.model("cell", recipe={{"patch": 1, "components": 4, "epochs": 1}})
class Cell(nn.Linear):
    "{doc}"
    def __init__(self, bands: int, classes: int):
        super().__init__(bands, classes)
    def forward(self, patches):
        return super().forward(scaled(patches))
"""


def notebook_class(scale=1, doc="A linear model."):
    exec(CELL.format(scale=scale, doc=doc), names := {"__name__": "__main__"})
    return names["Cell"]


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_class_from_a_notebook_runs_and_goes_stale_only_when_its_code_changes(home):
    def run_ids(model):
        return list(run_here(study({"name": model, "lr": 0.1}, "position"))["run_id"])

    first = run_ids(notebook_class())
    assert run_ids(notebook_class(doc="Reworded.")) == first
    changed = run_ids(notebook_class(scale=2))
    assert (changed[0] != first[0], changed[1]) == (True, first[1])
    assert [run["run_id"] for run in json.loads(swathbench.report("s", "json"))] == changed

    with rasterio.open(swathbench.predict(first[0], "image.npy", "map.tif", plugin=notebook_class())) as file:
        assert set(np.unique(file.read(1))) <= {3, 7, 11}
    with pytest.raises(swathbench.InputError, match="not the code"):
        swathbench.predict(first[0], "image.npy", "map.tif", plugin=notebook_class(scale=2))


def test_a_models_own_loss_or_step_is_what_trains_it(home):
    class Base(nn.Linear):
        def __init__(self, bands: int, classes: int):
            super().__init__(bands, classes)

        def forward(self, patches):
            return super().forward(patches.flatten(1))

    recipe = {"patch": 1, "components": 4, "epochs": 4, "lr": 0.1, "batch_size": 16}

    @swathbench.model("usual", recipe=recipe)
    class Usual(Base):
        pass

    @swathbench.model("contrary", recipe=recipe)
    class Contrary(Base):
        def training_loss(self, patches, classes):
            return nn.functional.cross_entropy(-self(patches), classes)

    @swathbench.model("by-hand", recipe=recipe)
    class ByHand(Base):
        def training_step(self, patches, classes, optimizer):
            (loss := nn.functional.cross_entropy(self(patches), classes)).backward()
            optimizer.step()
            return loss

    usual, contrary, by_hand = run_here(study(Usual, Contrary, ByHand))["test/oa"]
    assert by_hand == usual > contrary + 25


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_mlflow_loads_a_registered_model_with_its_preprocessing(home, project):
    import mlflow

    run_id = run_here(study("tiny"))["run_id"][0]
    (folder,) = swathbench.export("s", "out")
    (project / "tiny.py").unlink()
    mlflow.set_tracking_uri(f"sqlite:///{home}/mlflow.db")
    try:
        assert swathbench.register(run_id, "field model") == "models:/field model/1"
        model = mlflow.pyfunc.load_model("models:/field model/1")
    finally:
        mlflow.set_tracking_uri(None)
    assert (model.predict(np.load("image.npy")) == np.load(folder / "map.npy")).all()


def test_a_model_that_cannot_run_in_bf16_runs_in_fp32(home, monkeypatch):
    capabilities = dict(torch.cpu.get_capabilities()) | {"avx512_bf16": True}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)

    @swathbench.model("picky", recipe={"patch": 1, "components": 4, "epochs": 1})
    class Picky(nn.Linear):
        def __init__(self, bands: int, classes: int):
            super().__init__(bands, classes)

        def forward(self, patches):
            return (logits := super().forward(patches.flatten(1))) + 0 * logits.detach().numpy().sum()

    frame = run_here(study(Picky, {"name": Picky, "precision": "bf16", "lr": 0.1}, "tiny", resources={"gpus": 0}))
    assert list(frame["status"]) == ["finished", "failed", "finished"]
    assert list(frame["params.precision"]) == ["fp32", "bf16", "bf16"]
    assert "precision: fp32" in frame["error"][1]


@pytest.mark.parametrize("kind", ["model", "dataset", "adapter"])
def test_list_reads_what_the_registry_imports(kind):
    imported = {plugin.name: plugin.summary for plugin in Registry().all(Plugin) if plugin.kind == kind}
    assert swathbench.list_names(f"{kind}s") == imported


def test_help_and_list_import_nothing_heavy():
    script = "from swathbench.cli import app\nimport sys\n"
    script += "for word in ('--help', 'list'): app([word], standalone_mode=False)\n"
    script += "print({'torch', 'numpy', 'mlflow'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.endswith("set()\n")


def test_loading_the_built_in_plugins_does_not_import_numba():
    script = "from swathbench.platform.registry import Registry\nimport sys\n"
    script += "Registry([])\nassert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_schema_takes_every_shipped_study_and_catches_slips():
    schema = json.loads(swathbench.schema())
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    for file in (*built_in_studies().values(), *(ROOT / "examples").glob("*.yaml")):
        validator.validate(YAML(typ="safe").load(file))
    validator.validate(study("my-model", search={"objectives": "val/oa", "time_budget": "2h"}))
    for slip in ({"seed": 3}, {"models": [{"name": "frm-snn", "step": 4}]}, {"models": [{"name": "svm", "C": "x"}]}):
        assert not validator.is_valid(study("svm") | slip)
