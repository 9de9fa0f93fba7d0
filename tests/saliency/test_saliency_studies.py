import json
import re

import numpy as np
import pytest
from PIL import Image
from ruamel.yaml import YAML

import swathbench
from swathbench import InputError
from swathbench.platform.saliency import evaluation

from support import mlflow_runs, plan, run_here, saliency_study

OWN = "none (ttt-rot's model)"
NOISE = {"name": "gaussian-noise", "severity": 5}


@pytest.fixture
def trainings(monkeypatch):
    """How many models have been trained."""
    calls, train = [], evaluation.train
    monkeypatch.setattr(evaluation, "train", lambda *arguments: calls.append(1) or train(*arguments))
    return calls


def scores(frame, metric="test/s"):
    return frame.set_index(["adapter_label", "corruption"])[metric]


def test_a_model_is_trained_once_for_all_who_can_share_it(home, photos, trainings):
    run_here(saliency_study("tent", corruptions=[NOISE]))
    assert len(trainings) == 1
    frame = run_here(saliency_study("tent", "ttt", "ttt-rot", "uda", corruptions=[NOISE], name="more"))
    assert len(trainings) == 1 + 1 + 2  # ttt-rot's own model, and uda's for each test set
    assert set(frame["status"]) == {"finished"}
    assert frame["val/rotation_accuracy"].notna().sum() == 1
    assert len(mlflow_runs()) == len(frame) == 16

    s, text = scores(frame), swathbench.report("more")
    line = next(line for line in text.splitlines() if " ttt-rot " in line)
    gain = float(re.findall(r"\((.*?)\)", line)[1])
    assert gain == pytest.approx(s["ttt-rot", "gaussian-noise"] - s[OWN, "gaussian-noise"], abs=5e-5)
    control = "bn-stats (batch_size=1, ttt-rot's model)"
    assert f"{s['ttt-rot', 'gaussian-noise'] - s[control, 'gaussian-noise']:+.4f} [" in line
    assert "uda [transductive]" in text
    assert "ms/image" in text
    macs = scores(frame, "cost/macs")
    assert macs["none", "clean"] == 16 * 16 * (27 * 6 + 6) < macs["tent", "clean"] < macs["ttt", "clean"]
    (run, *_) = json.loads(swathbench.report("more", "json"))
    assert {"run_id", "model", "dataset", "split", "seed", "params", "metrics", "adapter", "corruption"} <= run.keys()
    assert {name[5:] for name in run["metrics"] if name.startswith("test/")} <= {name[4:] for name in run["metrics"]}


@pytest.mark.slow
def test_predict_and_score_repeat_a_runs_figures_and_outside_maps_join_its_table(home, photos, project):
    frame = run_here(saliency_study("running-stats", corruptions=[NOISE]))
    run_id = scores(frame, "run_id")["running-stats", "gaussian-noise"]
    swathbench.corrupt(photos / "test-images", "noisy", "gaussian-noise", 5)
    for adapter, label in ((None, "running-stats"), ("none", "none")):
        swathbench.predict(run_id, "noisy", label, adapter=adapter)
        again = swathbench.score(label, photos / "test-masks")
        assert again["test/s"] == pytest.approx(scores(frame)[label, "gaussian-noise"], abs=1e-6)
    with pytest.raises(InputError, match="trained for it"):
        swathbench.predict(run_id, "noisy", "out", adapter="ttt-rot")

    place = {"study": "s", "label": "Theirs", "corruption": "gaussian-noise"}
    swathbench.score("none", photos / "test-masks", **place, severity=5)
    line = next(line for line in swathbench.report("s", figures="figures").splitlines() if "Theirs [outside]" in line)
    assert f"{again['test/s']:.4f}" in line
    assert {"photos-gaussian-noise-examples.pdf", "photos-clean-precision-recall.png"} <= {
        it.name for it in (project / "figures").iterdir()
    }
    with pytest.raises(InputError, match="unknown corruption"):
        swathbench.score("none", photos / "test-masks", **place, severity=1)
    with pytest.raises(InputError, match="not the test masks"):
        swathbench.score(photos / "train-masks", photos / "train-masks", **place)

    import mlflow

    mlflow.set_tracking_uri(f"sqlite:///{home}/mlflow.db")
    try:
        loaded = mlflow.pyfunc.load_model(
            swathbench.register(scores(frame, "run_id")["none", "gaussian-noise"], "spot")
        )
    finally:
        mlflow.set_tracking_uri(None)
    maps = loaded.predict(np.asarray(Image.open("noisy/00.png"))[None])
    assert np.abs(maps[0].astype(int) - np.asarray(Image.open("none/00.png"))).max() <= 1


def test_an_earlier_runs_model_is_adapted_without_training(home, photos, trainings):
    first = run_here(saliency_study(models=[{"name": "spot", "width": 4}], seeds=[7]))
    entry = {"name": "spot", "from_run": first["run_id"][0]}
    frame = run_here(saliency_study("tent", models=[entry], name="later"))
    assert len(trainings) == 1
    assert scores(frame)["none", "clean"] == pytest.approx(first["test/s"][0])
    assert set(frame["split_hash"]) == {first["split_hash"][0]}
    with pytest.raises(InputError, match="width was settled"):
        plan(saliency_study(models=[entry | {"width": 5}]))


def test_an_adapter_is_searched_once_on_held_out_images_alone(home, photos, trainings, monkeypatch):
    seen, evaluate = [], evaluation._Run.evaluate

    def watched(run, images, *rest, **named):
        seen.extend(image.path.parent.name for image in images if run.job.wanted)
        assert (run.selection.test_masks is None) == bool(run.job.wanted)
        return evaluate(run, images, *rest, **named)

    monkeypatch.setattr(evaluation._Run, "evaluate", watched)
    frame = run_here(saliency_study({"name": "tent", "search": True}, corruptions=[NOISE], search={"trials": 3}))
    assert (len(trainings), len(mlflow_runs("trial")), set(seen)) == (1, 3, {"train-images"})
    assert frame.loc[frame["adapter"] == "tent", "params.adapter.lr"].nunique() == 1
    assert "6 already done" in swathbench.dry_run(YAML(typ="safe").load(swathbench.winners("s")))


def test_a_searched_models_winner_is_shared_by_the_adapters(home, photos, trainings):
    searched = [{"name": "spot", "width": {"choice": [2, 4]}}]
    frame = run_here(saliency_study("tent", models=searched, corruptions=["contrast"]))
    assert (len(trainings), len(frame), frame["params.width"].nunique()) == (3, 6, 1)
    assert set(frame["status"]) == {"finished"}


def test_runs_that_need_a_failed_model_are_left_undone(home, photos):
    frame = run_here(saliency_study({"name": "tent", "search": True}, models=[{"name": "spot", "broken": True}]))
    assert list(frame["status"]) == ["failed", "missing", "missing"]
    assert "this model is broken" in swathbench.report("s")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"adapters": ["tent"], "models": [{"name": "spot", "norm": False}]}, "tent cannot adapt spot: it needs batch"),
        ({"adapters": ["ttt"], "models": [{"name": "ttt-sod-lite", "auxiliary": False}]}, "`reconstructor`"),
        ({"adapters": ["tnet"]}, "Did you mean 'tent'"),
        ({"adapters": [{"name": "uda", "task_weight": {"choice": [1, 2]}}]}, "with a grid"),
        ({"corruptions": [{"name": "contrast", "severity": 6}]}, "severity cannot be 6"),
        ({"splits": ["random"]}, "Remove splits"),
        ({"models": ["spot", "svm"]}, "two studies"),
        ({"datasets": ["indian-pines"]}, "needs images and masks"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(photos, changes, message):
    with pytest.raises(InputError, match=message):
        plan(saliency_study(**changes))


@pytest.mark.slow
def test_a_short_saliency_quickstart_learns_from_real_images(real_data, project):
    """It downloads ResNet-18, as the quickstart does."""
    shorter = {"size": 64, "epochs": 2, "corruptions": "contrast", "adapters": "bn-stats"}
    s = run_here("quickstart-saliency", shorter, data=real_data).set_index(["adapter", "corruption"])["test/s"]
    assert s["none", "clean"] > 0.6
    assert s["bn-stats", "contrast"] > s["none", "contrast"] + 0.03
