import copy

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from swathbench import InputError, saliency_loss
from swathbench.models._encoders import ResNet18, Vgg16
from swathbench.models.adapters.blended_stats import BlendedStatistics
from swathbench.models.adapters.bn_stats import BatchStatistics
from swathbench.models.adapters.running_stats import RunningStatistics
from swathbench.models.adapters.tent import Tent
from swathbench.models.adapters.ttt import TestTimeTraining as Ttt
from swathbench.models.ttt_sod import TttSod
from swathbench.platform.saliency.adaptation import Adapter, Stream, step
from swathbench.platform.training.device import Device

IMAGES = torch.randn(4, 3, 64, 64, generator=torch.Generator().manual_seed(0)) * 0.5 + 1


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return TttSod("resnet18").eval()


def moved_by(adapter, model):
    step(adapted := adapter(copy.deepcopy(model)), IMAGES)
    before = model.state_dict()
    return {name for name, value in adapted.model.state_dict().items() if not torch.equal(value, before[name])}


def logits(model, adapter, mode, images=IMAGES, seed=0, batch_size=2):
    stream = Stream(model, adapter, mode, batch_size, seed, Device.choose(False, "fp32", 1))
    positions, found = map(np.concatenate, zip(*stream.over(len(images), lambda at: images[at.tolist()]), strict=True))
    return found[positions.argsort()]


def test_the_full_model_has_the_papers_size():
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in TttSod().parameters())
    assert count == 81_534_674
    assert count == pytest.approx(81.26e6, rel=0.01)


@pytest.mark.parametrize(
    "options",
    [{"aspp": False, "auxiliary": False}, {"auxiliary": False}]
    + [{"modulation": form} for form in ("none", "sequential", "parallel", "spatial", "channel")],
    ids=str,
)
def test_every_ablation_trains_all_that_it_has(options):
    network = TttSod("resnet18", **options)
    network.training_loss(IMAGES[:2, :, :45, :45], torch.ones(2, 1, 45, 45)).backward()
    assert [name for name, parameter in network.named_parameters() if parameter.grad is None] == []


def test_the_loss_is_cross_entropy_plus_iou_loss():
    masks = torch.tensor([[1.0, 0], [0, 0]]).expand(1, 1, 2, 2)
    assert saliency_loss([torch.zeros(1, 1, 2, 2)] * 2, masks).item() == pytest.approx(2 * (np.log(2) + 1 - 0.5 / 2.5))
    assert saliency_loss(torch.full((1, 1, 2, 2), -200.0), 0 * masks).item() == 1


def test_weights_come_from_a_local_file_and_a_wrong_one_is_named(tmp_path):
    layers = ResNet18().pretrained_layers()
    stored = {f"{prefix}.{name}": it for prefix, layer in layers.items() for name, it in layer.state_dict().items()}
    safetensors.torch.save_file(stored, file := tmp_path / "model.safetensors")
    (encoder := ResNet18()).load(file)
    assert torch.equal(encoder[4][1].conv2.weight, stored["layer4.1.conv2.weight"])
    with pytest.raises(InputError, match="timm/vgg16"):
        Vgg16().load(file)


def test_ttt_moves_only_the_encoder_and_the_reconstruction_decoder(model):
    assert {name.partition(".")[0] for name in moved_by(Ttt, model)} == {"encoder", "reconstructor"}


def test_tent_moves_only_scales_and_shifts(model):
    norms = [name for name, part in model.named_modules() if isinstance(part, nn.BatchNorm2d)]
    assert set() < moved_by(Tent, model) <= {f"{name}.{kind}" for name in norms for kind in ("weight", "bias")}


def test_running_statistics_move_only_the_encoders_statistics_by_their_share(model):
    assert all(name.startswith("encoder") and "running" in name for name in moved_by(RunningStatistics, model))
    step(adapter := RunningStatistics(copy.deepcopy(model), momentum=0.25), IMAGES[:1])
    currents = model.encoder[0][0](IMAGES[:1]).detach()
    torch.testing.assert_close(adapter.model.encoder[0][1].running_mean, 0.25 * currents.mean((0, 2, 3)))


def test_the_control_is_the_model_in_training_mode_and_one_step_of_episodic_tent(model):
    with torch.no_grad():
        expected = copy.deepcopy(model).train()(IMAGES)[0][:, 0]
    assert logits(model, BatchStatistics, "online", batch_size=4) == pytest.approx(expected.numpy(), abs=1e-3)
    assert logits(model, Tent, "episodic") == pytest.approx(logits(model, BatchStatistics, "episodic"), abs=1e-5)


@pytest.mark.parametrize("adapter", [Ttt, lambda it: Tent(it, steps=2), RunningStatistics, BlendedStatistics])
def test_episodes_ignore_order_while_streams_follow_it_and_neither_alters_the_model(model, adapter):
    before, images = copy.deepcopy(model.state_dict()), IMAGES[:3]
    assert (
        logits(model, adapter, "episodic", images) == logits(model, adapter, "episodic", images.flip(0))[::-1]
    ).all()
    streams = [logits(model, adapter, "online", images, seed, batch_size=1) for seed in (0, 1)]
    assert not np.array_equal(*streams)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert not any(part.training or part._forward_pre_hooks for part in model.modules())


def test_blended_views_come_back_upright():
    pointwise = nn.Sequential(nn.Conv2d(3, 1, 1), nn.BatchNorm2d(1))
    one, eight = (logits(pointwise, lambda it, n=n: BlendedStatistics(it, views=n), "online") for n in (1, 8))
    assert eight == pytest.approx(one, abs=1e-4)


def test_whole_set_learns_from_every_batch_before_it_predicts():
    calls = []

    class Diary(Adapter):
        def update(self, images):
            calls.append(("update", len(images)))

        def predict(self, images):
            calls.append(("predict", len(images)))
            return images[:, :1]

    logits(nn.Identity(), Diary, "whole-set", torch.zeros(9, 3, 2, 2), batch_size=8)
    assert calls == [("update", 5), ("update", 4), ("predict", 5), ("predict", 4)]
