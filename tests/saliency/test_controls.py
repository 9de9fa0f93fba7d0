"""Controls, gains, and models from other runs."""

import gc
import re
import shutil
import weakref

import pytest
import torch
from PIL import Image
from torch import nn

import swathbench
from swathbench import InputError
from swathbench.models.adapters.blended_stats import BlendedStatistics
from swathbench.models.adapters.running_stats import RunningStatistics
from swathbench.platform.saliency.adaptation import Adapter, Stream
from swathbench.platform.training.device import Device

from support import client_of, plan, run_here, saliency_study

NOISE = {"name": "gaussian-noise", "severity": 5}


def cells(name="s", **options):
    lines = [
        line for line in swathbench.report(name, "markdown", **options).split("## ")[1].splitlines() if "|" in line
    ]
    header, _, *rows = ([cell.strip().replace("\\", "") for cell in line.strip("|").split("|")] for line in lines)
    return {row[1]: dict(zip(header, row, strict=True)) for row in rows}


def test_an_adapter_that_learns_nothing_gains_nothing_over_its_control(home, photos):
    protocols = {"episodic": {"mode": "episodic"}, "pairs": {"batch_size": 2}, "whole": {"mode": "whole-set"}}
    idle = [{"name": "tent", "label": label, "lr": 1e-12, **options} for label, options in protocols.items()]
    frame = run_here(saliency_study(*idle, corruptions=[NOISE]))
    table = cells()
    assert all(table[label]["vs control"].startswith("+0.0000 [") for label in protocols)
    assert "**" not in "".join(row["clean"] for label, row in table.items() if label.endswith("[control]"))

    alone = cells(rows=["pairs=Ours"])["Ours"]
    assert (alone["Gain"], alone["vs control"]) == (table["pairs"]["Gain"], table["pairs"]["vs control"])
    assert re.fullmatch(r"[+-][\d.]+ \[[+-][\d.]+, [+-][\d.]+\]", alone["Gain"])
    times = frame[frame["adapter_label"] == "pairs"]["cost/image_ms"]
    assert float(alone["ms/image"]) == pytest.approx(times.mean(), rel=0.01)


def test_controls_take_an_adapters_views_and_follow_its_search(home, photos):
    searched = {"name": "tent", "batch_size": {"choice": [2, 3]}, "lr": {"choice": [1e-12]}}
    rows = plan(saliency_study("blended-stats", "running-stats", {"name": "bn-stats", "batch_size": 1})).rows
    assert [row.method_label for row in rows if row.adaptation.automatic] == [
        "bn-stats (added)",
        "bn-stats (batch_size=1, views=4)",
    ]
    frame = run_here(saliency_study(searched, corruptions=[NOISE], search={"trials": 2})).set_index("adapter_label")
    sizes = frame["params.adapter.batch_size"]
    assert list(sizes["bn-stats (as tent)"]) == list(sizes["tent"])
    assert cells()["tent"]["vs control"].startswith("+0.0000")
    assert "bn-stats" not in swathbench.winners("s")


def test_won_back_is_blank_where_corruption_costs_nothing(home, photos):
    frame = run_here(saliency_study("tent", corruptions=[{"name": "gaussian-blur", "severity": 1}]))
    clean, blurred = frame[frame["adapter"] == "none"].itertuples()
    client_of(home).log_metric(blurred.run_id, "test/s", frame["test/s"][clean.Index] - 1e-5, step=1)
    assert "Won back" not in cells()["tent"]


def test_a_model_from_another_run_is_named_keeps_its_precision_and_is_tested_by_images(home, photos):
    first = run_here(saliency_study(models=[{"name": "spot", "precision": "bf16", "epochs": 1}]))
    entry = {"name": "spot", "from_run": first["run_id"][0]}
    frame = run_here(saliency_study("bn-stats", models=[entry], name="later", seeds=3))
    assert set(frame["params.precision"]) == {"bf16"}
    text = swathbench.report("later", layout="significance")
    assert "trained on photos in bf16" in text
    assert "18 training, 2 validation and 6 test images" in text
    assert "6 images" in text


def test_a_model_from_another_run_is_not_scored_on_its_training_images_even_once_they_are_gone(home, photos):
    entry = {"name": "spot", "from_run": run_here(saliency_study())["run_id"][0]}
    later = saliency_study(models=[entry], datasets=[{"name": "other", "root": "other"}], name="later")
    other = shutil.move(photos, photos.with_name("other"))

    def test_on(change):
        for kind in ("images", "masks"):
            source = other / f"train-{kind}/09.png"
            change(Image.open(source if source.exists() else other / f"{kind}.png")).save(other / f"test-{kind}/99.png")
            if source.exists():
                source.rename(other / f"{kind}.png")

    test_on(lambda image: image.resize((72, 60), Image.Resampling.BICUBIC))
    with pytest.raises(InputError, match=r"was trained on test images of other \(99.png shows 09.png\)"):
        plan(later)
    test_on(lambda image: image.crop((4, 3, 44, 38)))
    assert "parts of its training images: 99.png shows 09.png" in plan(later).rows[0].notes[0]


def test_a_cropped_training_image_among_the_test_images_is_kept_and_named(photos):
    for kind in ("images", "masks"):
        Image.open(photos / f"train-{kind}/09.png").crop((4, 3, 44, 38)).save(photos / f"test-{kind}/99.png")
    assert "99.png shows 09.png" in swathbench.inspect(photos)


@pytest.mark.parametrize(
    "change", [lambda it: it[:, 0], lambda it: it[:1], lambda it: it.expand(-1, 2, -1, -1), lambda it: it / 0, list]
)
def test_an_adapters_wrong_outputs_fail(change):
    class Faulty(Adapter):
        def predict(self, images):
            return change(super().predict(images))

    stream = Stream(nn.Conv2d(3, 1, 1), Faulty, "online", 4, 0, Device.choose(False, "fp32", 1))
    with pytest.raises((ValueError, FloatingPointError), match=r"not logits|not finite"):
        list(stream.over(4, lambda at: torch.ones(len(at), 3, 4, 4)))


class Hooked(Adapter):
    def __init__(self, model):
        super().__init__(model)
        model.register_forward_pre_hook(self.look)

    def look(self, *_):
        pass


@pytest.mark.parametrize("adapter", [RunningStatistics, BlendedStatistics, Hooked])
def test_an_episode_frees_the_last_ones_model(adapter):
    copies, model = weakref.WeakSet(), nn.Sequential(nn.BatchNorm2d(3), nn.Conv2d(3, 1, 1))
    stream = Stream(model, lambda it: copies.add(it) or adapter(it), "episodic", 1, 0, Device.choose(False, "fp32", 1))
    gc.disable()
    try:
        assert max(len(copies) for _ in stream.over(3, lambda at: torch.randn(1, 3, 4, 4))) == 1
    finally:
        gc.enable()
