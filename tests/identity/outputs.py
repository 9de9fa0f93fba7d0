"""What each built-in, and the platform itself, computes on fixed inputs. `outputs.json` pins it to their versions.

After raising a `version` or `PROTOCOL`, run `make pin`. That never changes the outputs of a version that it has.
"""

import json
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import torch
from torch import nn

import swathbench
from swathbench.platform.plugins import AdapterPlugin, ModelPlugin
from swathbench.platform.registry import Registry
from swathbench.platform.runner import run_job
from swathbench.platform.study.components import Method, Model
from swathbench.platform.study.plan import PROTOCOL
from swathbench.platform.training.loop import own_loss, seed_everything

from support import FIELD, plan, small_scene, write_photos

PINNED = Path(__file__).with_name("outputs.json")
REGISTRY = Registry()
PLATFORM = "PROTOCOL"
BUILT_INS = {
    f"{plugin.kind} {plugin.name}": plugin
    for plugin in (*REGISTRY.all(ModelPlugin), *REGISTRY.all(AdapterPlugin))
    if plugin.factory.__module__.startswith("swathbench.")
}
SMALL = {"steps": 4, "width": 8, "patch": 9, "size": 32, "weights": "random"}


def version_of(name):
    return PROTOCOL if name == PLATFORM else BUILT_INS[name].version


def outputs_of(name):
    if name == PLATFORM:
        return platform_outputs()
    plugin = BUILT_INS[name]
    component, probe = (Model(plugin), model_outputs) if plugin.kind == "model" else (Method(plugin), adapter_outputs)
    return {label: probe(component, options) for label, options in settings_of(component)}


def differences(now, pinned):
    """The probes that differ by more than rounding does between machines."""
    return [
        label
        for label, values in pinned.items()
        if len(now.get(label, ())) != len(values) or not np.allclose(now[label], values, rtol=2e-4, atol=2e-5)
    ]


def settings_of(component):
    """A small form of a plugin, and that with each other value of each of its switches and choices."""
    defaults = {name: option.default for name, option in component.options.items()}
    small = defaults | {name: value for name, value in SMALL.items() if name in defaults}
    yield "default", small
    # A variant or a subclass has the choices of the plugin that it is made from, and the full detector is slow.
    if component.name in ("frm-snn-eco", "ttt-sod") or (
        component.name.startswith("frm-") and component.name != "frm-snn"
    ):
        return
    for name, option in component.own.items():
        for value in (True, False) if option.annotation is bool else option.choices:
            if value != small[name] and name not in ("weights", "backbone"):
                yield f"{name}={value}", small | {name: value}


def summary(*tensors):
    """Two numbers that any change of the values moves: their size, and their likeness to a fixed pattern."""
    values = torch.cat([torch.as_tensor(tensor).detach().double().flatten() for tensor in tensors])
    pattern = torch.arange(len(values), dtype=torch.float64).mul(0.7).sin()
    size = values.norm().item()
    return [size, (values @ pattern).item() / (size or 1)]


def noise(*shape):
    return torch.from_numpy(np.random.RandomState(0).standard_normal(shape))


def model_outputs(model, options):
    """Networks run in float64, in which rounding flips no spike and is not magnified by a deep one."""
    seed_everything(0)
    patch, bands = options.get("patch", 1), 2 if model.plugin.inputs == "positions" else 30
    torch.set_default_dtype(torch.float64)
    try:
        built = model.blueprint.build(options, bands=bands, classes=4, patch=patch, size=32, seed=0)
    finally:
        torch.set_default_dtype(torch.float32)
    if not model.plugin.network:
        classes = np.arange(160) % 4
        samples = noise(160, bands * patch**2).numpy() + 0.3 * np.sin(np.outer(classes, np.arange(bands * patch**2)))
        return summary(built.fit(samples[:80], classes[:80]).predict(samples[80:]))
    if model.plugin.task == "saliency":
        inputs, loss = noise(2, 3, 32, 32), swathbench.saliency_loss
        targets = (inputs[:, :1] > 0).double()
    else:
        inputs, targets, loss = 3 * noise(4, bands, patch, patch), torch.arange(4), nn.functional.cross_entropy
    built.double().train()
    if model.name == "snn-dp":  # whose last layer is silent until it has been trained
        for parameter in built.parameters():
            parameter.data *= 5
    (total := own_loss(built, inputs, targets, loss)).backward()
    gradients = [parameter.grad.flatten()[:1000] for parameter in built.parameters() if parameter.grad is not None]
    with torch.no_grad():
        evaluated = built.eval()(inputs)
    evaluated = [evaluated] if isinstance(evaluated, torch.Tensor) else evaluated
    return [total.item(), *summary(*gradients), *summary(*evaluated)]


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        layers = (nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.Tanh(), nn.Conv2d(8, 8, 3, 1, 1), nn.BatchNorm2d(8))
        self.encoder, self.reconstructor, self.head = nn.Sequential(*layers), nn.Conv2d(8, 3, 1), nn.Conv2d(8, 1, 1)

    def forward(self, images):
        return self.head(self.encoder(images))


def adapter_outputs(method, options):
    """Rates are raised, so that a change to how a method learns stands out from rounding."""
    seed_everything(0)
    model, images, found = Detector().eval(), 2 * noise(6, 3, 32, 32).float() + 1, []
    options = options | ({"lr": 0.01} if "lr" in options else {})
    options = method.prefixed(options) | method.prefixed(options, training=True)
    if method.training:
        model.auxiliary = method.training.build(options, model=model, seed=0)
        found.append(model.auxiliary(model, *images.split(3)[: 1 + method.plugin.transductive]).item())
    adapter = method.blueprint.build(options, model=model.eval(), seed=0)
    for batch in images.split(2):
        logits = adapter.update(batch)
        found += summary(adapter.predict(batch) if logits is None else logits)
    return found


@swathbench.model("probe", recipe={"patch": 3, "components": 4, "epochs": 6, "batch_size": 16, "precision": "fp32"})
class Probe(nn.Sequential):
    def __init__(self, bands: int, classes: int, patch: int):
        super().__init__(
            nn.Flatten(), nn.Linear(bands * patch**2, 8), nn.Tanh(), nn.Dropout(0.1), nn.Linear(8, classes)
        )


@swathbench.model("probe-2d", task="saliency", recipe={"size": 32, "epochs": 2, "precision": "fp32", "lr": 0.02})
class Probe2d(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv2d(3, 4, 3, 2, 1, bias=False), nn.BatchNorm2d(4), nn.Tanh(), nn.Conv2d(4, 1, 1))


def platform_outputs():
    """Splits, preprocessing, training, corruptions, scores and counts, through whole runs; and the spiking layers."""
    recipes = [
        {},
        {"optimizer": "sgd", "schedule": "step", "lr_every": 2, "flips": True, "components": "raw"},
        {"optimizer": "adam", "schedule": "plateau", "patience": 2, "refit_epochs": 2, "components": "all"},
    ]
    splits = [{"name": "random", "per_class": 40}, {"name": "random", "fraction": 0.1}, {"name": "blocks", "gap": 2}]
    splits.append({"name": "fixed", "train": "train.npy", "test": "test.npy"})
    studies = [
        {"datasets": [FIELD], "splits": splits[:1], "models": [{"name": Probe, **recipe} for recipe in recipes[1:]]},
        {"datasets": [FIELD], "splits": splits, "models": [Probe]},
        {
            "datasets": [{"name": "photos", "root": "photos"}],
            "models": [Probe2d],
            "adapters": [{"name": "bn-stats", "batch_size": 2, "mode": {"grid": ["online", "episodic", "whole-set"]}}],
            "corruptions": ["gaussian-noise", "gaussian-blur", "contrast"],
        },
    ]
    found = {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        image, labels = small_scene()
        left = np.indices(labels.shape)[1] < 20
        for name, array in {"image": image, "labels": labels, "train": left, "test": ~left}.items():
            np.save(name, array)
        write_photos(Path("photos"))
        for number, written in enumerate(studies):
            sources = {}
            for run in plan({"name": "probe", **written}).runs:
                job = run.job()
                job = type(job)(**vars(job) | {"source": run.source and sources[run.source.key]})
                result = run_job(job, threads=1, gpu=False)
                assert not result.error, result.error
                sources[run.key] = {name.removeprefix("model/"): it for name, it in result.artifacts.items()}
                scores = ("test/oa", "test/aa", "test/kappa", "val/oa", "test/s", "test/mae", "val/s", "cost/macs")
                scores += ("test/f_mean", "test/e_mean", "test/f_weighted", "split/overlap", "split/same_field")
                found[f"{number}: {run.row.title}"] = [
                    int(result.tags["split.hash"][:3], 16),
                    *(epoch.loss for epoch in result.epochs),
                    *(result.metrics[name] for name in scores if name in result.metrics),
                ]
    for surrogate in swathbench.SURROGATES:
        currents = noise(12, 16, 2, 2).requires_grad_()
        spikes = swathbench.LIF(4, swathbench.Neuron(surrogate=swathbench.SURROGATES[surrogate]))(2 * currents)
        (spikes * noise(*spikes.shape)).sum().backward()
        found[f"LIF, {surrogate}"] = [*summary(spikes), *summary(currents.grad)]
    return found


def pin():
    pinned = json.loads(PINNED.read_bytes()) if PINNED.exists() else {}
    for name in (*BUILT_INS, PLATFORM):
        now = {label: [float(f"{value:.7g}") for value in values] for label, values in outputs_of(name).items()}
        if name in pinned and pinned[name]["version"] >= version_of(name):
            if changed := differences(now, pinned[name]["outputs"]):
                sys.exit(f"{name} gives other outputs ({changed[0]}). Raise its version first.")
            now |= pinned[name]["outputs"]
        pinned[name] = {"version": version_of(name), "outputs": now}
    lines = (f"{json.dumps(name)}: {json.dumps(entry, ensure_ascii=False)}" for name, entry in sorted(pinned.items()))
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    pin()
