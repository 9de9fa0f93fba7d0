import pytest
import torch

import swathbench
from swathbench.models._shared import interleave
from swathbench.models.contextualnet import _ResponseNorm
from swathbench.platform.plugins import ModelPlugin
from swathbench.platform.registry import Registry
from swathbench.platform.study.components import Model

from support import run_here, study

PLUGINS = {plugin.name: plugin for plugin in Registry().all(ModelPlugin) if plugin.task == "classification"}
NETWORKS = [name for name, plugin in PLUGINS.items() if plugin.network and not name.startswith("frm-snn-")]
SCENES = {"IP": (200, 16), "PU": (103, 9), "HC": (274, 16), "HU": (144, 15)}


def build(name, bands, classes, patch, **given):
    model = Model(PLUGINS[name])
    options = model.configure({key: it for key, it in given.items() if key in model.options}, {}, None).options
    return model.blueprint.build(options, bands=bands, classes=classes, patch=patch)


@pytest.mark.parametrize(
    ("name", "patch", "options", "counts"),
    [
        ("snn-dp", 13, {}, {(20, 16): 883_808, (20, 9): 867_680, (30, 16): 889_568, (30, 9): 873_440}),
        ("snn-ssem", 13, {}, {(20, 16): 511_744, (20, 9): 495_616}),
        ("snn-ssem", 17, {}, {(20, 16): 540_416, (20, 9): 511_744}),
        ("ssrn", 9, {}, {"IP": 364_168, "PU": 216_537, "HC": 477_832, "HU": 278_127}),
        ("a2s2k-resnet", 9, {}, {"IP": 365_812, "PU": 218_181, "HC": 486_333 - 6_857, "HU": 283_443 - 3_672}),
        ("contextualnet", 9, {}, {"IP": 554_128, "PU": 357_385, "HC": 648_848, "HU": 472_079}),
        ("resnet34", 9, {}, {"IP": 21_910_672, "PU": 21_602_889, "HC": 22_142_736, "HU": 21_734_543}),
        ("dpyresnet", 9, {}, {"IP": 22_388_912, "PU": 22_073_947, "HC": 22_620_976, "HU": 22_211_757}),
        ("presnet", 11, {}, {"IP": 1_125_936, "PU": 1_110_169, "HC": 1_136_592, "HU": 1_117_615}),
        ("presnet", 11, {"width": 32, "growth": 100}, {"IP": 4_670_072, "PU": 4_638_433}),
        ("hybridsn", 25, {}, {(30, 16): 5_122_176, (15, 9): 4_844_793}),
        ("ssftt", 13, {}, {(30, 16): 153_224, (30, 9): 152_769}),
    ],
)
def test_parameter_counts_equal_the_public_codes(name, patch, options, counts):
    with torch.device("meta"):
        built = {scene: build(name, *SCENES.get(scene, scene), patch, **options) for scene in counts}
    assert {scene: sum(it.numel() for it in model.parameters()) for scene, model in built.items()} == counts


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(("bands", "patch"), [(3, 5), (16, 19)])
def test_every_network_trains_on_any_shape_and_keeps_samples_apart(name, bands, patch):
    torch.manual_seed(0)
    model, patches = build(name, bands, 4, patch, steps=6).double(), 3 * torch.randn(3, bands, patch, patch).double()
    torch.nn.functional.cross_entropy(model(patches), torch.arange(3)).backward()
    assert all(it.grad is not None and it.grad.isfinite().all() for it in model.parameters())
    with torch.no_grad():
        torch.testing.assert_close(model.eval()(patches)[1:], model(patches[1:]))


@pytest.mark.parametrize("name", PLUGINS)
def test_every_declared_space_is_valid(name):
    if PLUGINS[name].space:
        assert Model(PLUGINS[name]).configure({"search": True}, {}, None).space.keys() == PLUGINS[name].space.keys()
    else:
        assert name == "position"


def test_interleave():
    assert interleave(torch.arange(6).view(1, 6, 1, 1)).flatten().tolist() == [0, 3, 1, 4, 2, 5]


def test_response_norm_equals_pytorchs():
    inputs = 100 * torch.randn(2, 128, 3, 3)
    torch.testing.assert_close(_ResponseNorm(128)(inputs), torch.nn.LocalResponseNorm(128)(inputs))


def test_a_reconstruction_says_so_under_any_label(home):
    run_here(study({"name": "snn-ssem", "label": "Theirs", "steps": 1, "patch": 1, "epochs": 1, "map": "labelled"}))
    shown = [swathbench.report("s", format) for format in ("text", "markdown", "csv", "json")]
    shown += [swathbench.status("s"), swathbench.show("snn-ssem"), swathbench.list_names("models")["snn-ssem"]]
    assert all("reconstruction" in text.lower() for text in shown)
