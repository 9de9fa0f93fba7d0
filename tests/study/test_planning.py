from pathlib import Path

import numpy as np
import pytest

from swathbench import InputError
from swathbench.platform.study.spaces import Choice, Range

from support import FIELD, edit, plan, study

pytestmark = pytest.mark.usefixtures("project")


def tiny(**options):
    return {"name": "tiny", **options}


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (study("svm", seed=3), "unknown key 'seed'. Did you mean 'seeds'"),
        (study("frm_snn"), "unknown model 'frm_snn'. Did you mean 'frm-snn'"),
        (study(tiny(widht=3)), "unknown key 'widht'. Did you mean 'width'"),
        (study({"name": "frm-snn", "surrogate": "sigmod"}), "Did you mean 'sigmoid'"),
        (study({"name": "svm", "epochs": 3}), "unknown key 'epochs'"),
        (study("svm", datasets=["indian-pine"]), "Did you mean 'indian-pines'"),
        (study("svm", datasets=[FIELD | {"image": "imag.npy"}]), "imag.npy does not exist. Did you mean 'image.npy'"),
        (study("svm", datasets=[FIELD, FIELD]), "two datasets are called 'field'"),
        (study("svm", plugins=["tiny.pyx"]), "Did you mean 'tiny.py'"),
        (study("svm", splits=["block"]), "Did you mean 'blocks'"),
        (study("svm", splits=[{"name": "blocks", "gaps": 3}]), "Did you mean 'gap'"),
        (study("svm", splits=[{"name": "random", "per_class": 5, "fraction": 0.1}]), "not both"),
        (study("svm", seeds=0), "seeds cannot be 0"),
        (study("svm", seeds=[-1]), "seeds cannot be"),
        (study("svm", resources={"gpus": 1.5}), "whole number"),
        (study("svm", resources={"gpu": 1}), "Did you mean 'gpus'"),
        (study(), "models cannot be"),
        (study({"lr": 3}), "has no name"),
        (study(tiny(patch=8)), "patch cannot be 8: it should be odd"),
        (study({"name": "frm-snn", "patch": 3}), "patch cannot be 3.*5"),
        (study(tiny(lr=-1)), "lr cannot be -1"),
        (study(tiny(lr=float("nan"))), "lr cannot be nan"),
        (study(tiny(epochs=True)), "not a switch"),
        (study(tiny(epochs=[1, 2])), "epochs cannot be"),
        (study(tiny(width={"grid": 4})), "should be a list"),
        (study(tiny(per_dataset={"feild": {"lr": 1}})), "Did you mean 'field'"),
        (study(tiny(per_dataset={"indian-pines": {"rl": 1}})), "unknown key 'rl'"),
        (study(tiny(only={"split": "randm"})), "Did you mean 'random'"),
        (study(tiny(patch=9), splits=[{"name": "blocks", "gap": 2}]), "patch cannot be 9.*gap: 4"),
        (study(tiny(patch={"choice": [3, 9]}), splits=[{"name": "blocks", "gap": 2}]), "gap: 4"),
        (study(tiny(lr={"logunifrom": [1, 2]})), "Did you mean 'loguniform'"),
        (study(tiny(lr={"uniform": [2, 1]})), "the lower first"),
        (study(tiny(weight_decay={"loguniform": [0, 1]})), "above 0"),
        (study({"name": "position", "search": True}), "declares no search space"),
        (study(tiny(search=True), search={"objectives": ["test/oa"]}), "would choose on the test set"),
        (study(tiny(search=True), search={"objectives": ["val/ao"]}), "They have val/oa"),
        (study(tiny(search=True), search={"constraints": ["small"]}), "is no constraint"),
        (study(tiny(search=True), search={"time_budget": "soon"}), "30min"),
        (study(tiny(**{name: {"grid": list(range(1, 1001))} for name in ("width", "epochs", "lr")})), "1,000,000,000"),
        (study(tiny(search=True, width={"grid": [1, 2]}), search={"trials": 50_000}), "the limit is 100,000"),
        ("quickstrat", "Did you mean 'quickstart'"),
        ("nothing.yaml", "nothing.yaml does not exist"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_the_way_out(written, message):
    with pytest.raises(InputError, match=message):
        plan(written)


def test_no_split_means_random_and_blocks():
    settings = [row.setting for row in plan(study("svm", splits=None)).rows]
    assert [(it.label, it.condition.options) for it in settings] == [
        ("random", {"per_class": 200}),
        ("blocks", {"gap": 8}),
    ]


def test_grids_make_rows_that_can_be_told_apart():
    models = [tiny(patch={"grid": [3, 5]}, label="Ours"), tiny(width=2), tiny(width=3), "svm", "svm"]
    rows = plan(study(*models, splits=[{"name": "random", "per_class": {"grid": [10, 20]}}])).rows
    assert [row.label for row in rows[:5]] == [
        "Ours (patch=3)",
        "Ours (patch=5)",
        "tiny (width=2)",
        "tiny (width=3)",
        "svm",
    ]
    assert [row.setting.label for row in rows[::5]] == ["random (per_class=10)", "random (per_class=20)"]


def test_per_dataset_options():
    rows = plan(study(tiny(width=2, per_dataset={"b": {"width": 5}}), datasets=[FIELD, FIELD | {"name": "b"}])).rows
    assert [row.configuration.options["width"] for row in rows] == [2, 5]


def test_defaults_and_declared_spaces_are_narrowed_to_the_gap():
    default, searched = plan(study("frm-snn", tiny(search=True), splits=[{"name": "blocks", "gap": 2}])).rows
    assert default.configuration.options["patch"] == 5
    assert searched.configuration.space["patch"] == Choice((3, 5))


def test_a_plain_value_pins_a_searched_option_and_ranges_follow_the_options_type():
    (row,) = plan(study(tiny(search=True, lr=0.5, patch={"uniform": [3, 9]}, dropout={"uniform": [0, 1]}))).rows
    assert row.configuration.options["lr"] == 0.5
    assert row.configuration.space == {
        "width": Choice((4, 8, 16)),
        "patch": Range(3, 9, False, 2),
        "dropout": Range(0.0, 1.0, False, None),
    }


@pytest.mark.parametrize(
    ("model", "keys", "split_seeds"),
    [
        (tiny(), {}, [3, 4]),
        (tiny(), {"split_seed": 7}, [7, 7]),
        (tiny(search=True), {}, [0, 0]),
        (tiny(search=True), {"search": {"per_split": True}}, [3, 4]),
    ],
)
def test_every_model_gets_the_split_that_the_search_gets(model, keys, split_seeds):
    planned = plan(study(model, "svm", seeds=[3, 4], **keys))
    assert [list(row.split_seeds.values()) for row in planned.rows] == [split_seeds] * 2
    for spec in planned.searches:
        assert spec.trial({"lr": 0.1, "width": 4, "patch": 3}).job().split.test is None


def key(written):
    return plan(written).runs[0].key


def test_identity_ignores_what_cannot_change_the_result():
    before = key(study("tiny"))
    edit("tiny.py", "Two linear layers.", "Another docstring.")
    edit("tiny.py", "super().__init__()", "super().__init__( )  # a comment\n")
    Path("image.npy").rename("moved.npy")
    changed = study(tiny(label="x", lr=0.02, width=8), "svm", name="other", datasets=[FIELD | {"image": "moved.npy"}])
    assert key(changed) == before


def test_identity_follows_everything_that_can():
    keys = [
        key(study("tiny")),
        key(study(tiny(width=9))),
        key(study("tiny", seeds=[1])),
        key(study("tiny", split_seed=1)),
        key(study("tiny", splits=[{"name": "random", "per_class": 41}])),
    ]
    for file in ("image.npy", "labels.npy"):
        array = np.load(file)
        array[0, 0] += 3
        np.save(file, array)
        keys.append(key(study("tiny")))
    edit("tiny.py", "nn.Tanh()", "nn.ReLU()")
    keys.append(key(study("tiny")))
    assert len(set(keys)) == len(keys)
