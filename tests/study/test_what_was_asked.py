"""An entry applies where it says, or the study is refused."""

from pathlib import Path

import pytest

import swathbench
from swathbench import InputError
from swathbench.platform.study.loading import parse_overrides

from support import FIELD, plan, run_here, saliency_study, study

pytestmark = pytest.mark.usefixtures("project")


def test_a_label_does_not_switch_off_what_uses_the_name():
    models = {"name": "svm", "per_dataset": {"Mine": {"C": 3}, "field": {"C": 2, "patch": 3}}}, "tiny"
    only = {"name": "position", "only": {"dataset": "field", "split": "random"}}
    splits = [{"name": "random", "label": "few", "per_class": {"grid": [8, 9]}}, {"name": "blocks", "gap": 2}]
    rows = plan(study(*models, only, datasets=[FIELD | {"label": "Mine"}], splits=splits)).rows
    assert [rows[0].configuration.options[name] for name in ("C", "patch")] == [3, 3]
    assert [row.setting.condition.name for row in rows if row.label == "position"] == ["random"] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": {"dataset": "salinas"}}, "unknown dataset 'salinas'"),
        ({"per_dataset": {"salinas": {"C": 1}}}, "unknown dataset 'salinas'"),
        ({"only": {"seed": 7}}, "nothing in the study matches"),
        ({"only": {"dataset": []}}, "dataset cannot be"),
    ],
)
def test_an_entry_that_matches_nothing_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        plan(study("position", {"name": "svm", **options}))


def test_so_is_an_adapter(photos):
    with pytest.raises(InputError, match="adapter tent: nothing in the study matches"):
        plan(saliency_study({"name": "tent", "only": {"seed": 3}}))


def test_a_narrowed_study_leaves_such_an_entry_out_and_says_so():
    written = study("position", {"name": "svm", "only": {"dataset": "b"}}, datasets=[FIELD, FIELD | {"name": "b"}])
    narrowed = plan(written, {"datasets": "field"})
    assert [row.label for row in narrowed.rows] == ["position"]
    assert "so it is left out" in narrowed.warnings[0]


def test_names_and_labels_stay_as_typed():
    Path("s.yaml").write_text(
        """
        name: 2.50
        datasets: [{name: 2024-05-01, image: image.npy, labels: labels.npy, class_names: [007, 1e3, true]}]
        splits: [{name: random, label: 0x10}]
        models:
          - {name: svm, label: &version 1.10, C: *version, per_dataset: {2024-05-01: {patch: 3}}}
          - {name: position, only: {dataset: 2024-05-01, split: 0x10, seed: 0}}
        """
    )
    found = plan("s.yaml", parse_overrides(["models.position.label=3.00"]))
    first = found.rows[0]
    assert (found.study.name, first.setting.dataset.label, first.setting.label) == ("2.50", "2024-05-01", "0x10")
    assert [row.label for row in found.rows] == ["1.10", "3.00"]
    assert [first.configuration.options[name] for name in ("C", "patch")] == [1.1, 3]
    assert list(first.setting.condition.class_names.values()) == ["007", "1e3", "true"]


def test_a_search_that_puts_the_other_rows_on_one_split_says_so_first(home, capsys):
    written = study("position", {"name": "svm", "search": True}, seeds=2, search={"trials": 1})
    assert "puts every row on one split" in swathbench.dry_run(written)
    assert "one split" not in swathbench.dry_run(written | {"split_seed": 0})
    run_here(written)
    assert "puts every row on one split" in capsys.readouterr().err


def test_a_search_without_a_winner_cannot_be_pinned(home):
    run_here(study("position", {"name": "svm", "search": True}, search={"trials": 1, "constraints": ["val/oa > 100"]}))
    with pytest.raises(InputError, match=r"search of svm .* has no winner"):
        swathbench.winners("s")
