"""A run in the caller's process neither depends on that process's settings nor changes them."""

import gc
import random
import weakref
from contextlib import ExitStack, suppress

import numpy as np
import pytest
import sklearn
import torch

import swathbench
from swathbench.platform.study.schema import Resources
from swathbench.platform.threads import usable_threads
from swathbench.platform.training.settings import standard_settings
from swathbench.tune.resources import Node, choose_request, this_machine

from support import contents, run_here, study

BACKENDS = torch.backends


def state():
    switches = (BACKENDS, BACKENDS.cudnn, BACKENDS.cudnn.conv, BACKENDS.cudnn.rnn, BACKENDS.cuda.matmul)
    found = [switch.fp32_precision for switch in (*switches, BACKENDS.mkldnn.matmul, BACKENDS.mkldnn.conv)]
    for read in (lambda: BACKENDS.cudnn.allow_tf32, torch.get_float32_matmul_precision):
        with suppress(RuntimeError):
            found.append(read())
    found += [torch.get_default_dtype(), torch.get_default_device(), torch.is_grad_enabled(), torch.get_num_threads()]
    found += [torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu"), torch.is_anomaly_enabled()]
    found += [torch.are_deterministic_algorithms_enabled(), BACKENDS.cudnn.benchmark, BACKENDS.mkldnn.enabled]
    return [*found, np.geterr(), random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()]


def newer_switches(stack):
    BACKENDS.cudnn.conv.fp32_precision, BACKENDS.fp32_precision = "ieee", "tf32"
    stack.enter_context(torch.inference_mode())
    stack.enter_context(torch.autocast("cpu"))
    stack.enter_context(np.errstate(all="raise"))
    stack.enter_context(sklearn.config_context(transform_output="pandas"))


def older_switches(stack):
    BACKENDS.cudnn.allow_tf32, BACKENDS.cudnn.benchmark, BACKENDS.mkldnn.enabled = False, True, False
    torch.set_float32_matmul_precision("medium")
    torch.set_default_dtype(torch.float64)
    torch.use_deterministic_algorithms(True)
    stack.callback(torch.use_deterministic_algorithms, False)
    stack.enter_context(torch.no_grad())
    stack.enter_context(torch.device("meta"))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("change", [newer_switches, older_switches])
def test_a_run_works_under_the_callers_settings_and_leaves_them(home, change):
    written = study({"name": "tiny", "dropout": 0.2}, "svm")
    plain = run_here(written)
    with standard_settings(), ExitStack() as stack:  # which puts this process's own back
        change(stack)
        before = state()
        frame = run_here(written, {"name": "other", "epochs": 4})
        swathbench.predict(frame["run_id"][0], "image.npy", "map.tif")
        swathbench.check("tiny.py")
        assert state() == before
        again = run_here(written, home="again")
    assert list(again["test/kappa"]) == list(plain["test/kappa"])
    ours, theirs = (swathbench.export("s", f"out{at}", home=it)[0] for at, it in enumerate((home, "again")))
    assert contents(ours / "model") == contents(theirs / "model")


def test_omp_num_threads_limits_what_a_trial_gets(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1,2")
    assert usable_threads() == choose_request(Resources(), [this_machine()], False).cpus == 1
    assert choose_request(Resources(), [Node(16, 0, most_threads=2)], True).cpus == 2
    assert choose_request(Resources(cpus=8), [Node(16, 0, most_threads=2)], True).cpus == 8


def test_a_run_keeps_no_scene_afterwards(home):
    held = []

    @swathbench.dataset("mine")
    def mine():
        scene = swathbench.Scene(np.load("image.npy"), np.load("labels.npy"))
        held.append(weakref.ref(scene.imagery.values))
        return scene

    gc.disable()
    try:
        run_here(study("svm", datasets=[mine]))
    finally:
        gc.enable()
    assert [reference() for reference in held] == [None]


def test_a_large_scenes_maps_and_masks_are_stored_compressed(home):
    labels = np.zeros((1100, 1000), int)
    labels[::50, ::50] = np.arange(20) % 2 + 1
    np.save("labels.npy", labels)
    np.save("image.npy", np.ones((*labels.shape, 2), np.float32))
    run_here(study({"name": "position", "map": "labelled"}))
    assert sum(map(len, contents(home / "artifacts").values())) < 400_000
    (folder,) = swathbench.export("s", "out")
    assert np.array_equal(np.load(folder / "split/labels.npy").clip(0), labels)
    assert np.array_equal(np.load(folder / "map.npy") > 0, labels > 0)
    assert "<img" in swathbench.report("s", "html")
