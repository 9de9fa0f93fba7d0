from pathlib import Path

import pytest

from swathbench import InputError
from swathbench.platform.study.loading import load_study, parse_overrides

from support import plan, study

TEXT = """\
name: étude
plugins: [tiny.py]
datasets:
  - {name: field, image: image.npy, labels: labels.npy}
splits: [{name: random, per_class: 40}]
models:
  - name: tiny
    lr: 1e-4
"""


def keys(source, overrides=None):
    return [run.key for run in plan(source, overrides).runs]


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("name: tiny", "name: Tiny").replace("random", "RANDOM").encode(),
        TEXT.replace("1e-4", "0.0001").encode(),
        TEXT.replace("1e-4", "'1e-4'").encode(),
        TEXT.replace("[tiny.py]", "~/tiny.py").encode(),
        f"---\n{TEXT}seeds:\n\n".encode(),
    ],
)
def test_files_as_people_save_them(project, monkeypatch, content):
    monkeypatch.setenv("HOME", str(project))
    Path("clean.yaml").write_text(TEXT, encoding="utf-8")
    Path("typed.yaml").write_bytes(content)
    assert plan("typed.yaml").runs[0].options["lr"] == 0.0001
    assert plan("typed.yaml").study.name == "étude"
    assert keys("typed.yaml") == keys("clean.yaml")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{TEXT}name: again\n".encode(), 'line 9: found duplicate key "name"'),
        (TEXT.replace("    lr", "\tlr").encode(), "line 8.*spaces, not tabs"),
        (TEXT.encode("latin-1"), "UTF-8"),
        (b"", "is not a study"),
        (b"#" * (2 << 20), "over 1 MiB"),
        (TEXT.replace("1e-4", "!!python/name:os.getpid").encode(), "line 8"),
    ],
    ids=["duplicate", "tab", "latin-1", "empty", "huge", "python"],
)
def test_unreadable_files_are_refused(project, content, message):
    Path("study.yaml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        plan("study.yaml")


def test_paths_are_relative_to_the_file(project, monkeypatch):
    Path("study.yaml").write_text(TEXT, encoding="utf-8")
    expected = keys("study.yaml")
    monkeypatch.chdir(project.parent)
    assert keys(project / "study.yaml") == expected


def test_set(project):
    tiny = {"name": "tiny", "width": 4, "per_dataset": {"field": {"lr": 0.5}}}
    words = ["seeds=[4, 9]", "epochs=7", "models.tiny.lr=1e-3", "models=[tiny, svm]", "splits.random.per_class=9"]
    runs = plan(study(tiny, "position"), parse_overrides(words)).runs
    assert [(run.row.label, run.seed) for run in runs] == [("tiny", 4), ("tiny", 9), ("svm", 4), ("svm", 9)]
    assert [runs[0].options[name] for name in ("epochs", "lr", "width")] == [7, 0.001, 4]
    assert runs[0].row.setting.condition.options == {"per_class": 9}


@pytest.mark.parametrize(
    ("word", "message"),
    [("seeds", "KEY=VALUE"), ("seed=3", "'seeds'"), ("epoch=3", "'epochs'"), ("models.tny.lr=1", "'tiny'")],
)
def test_bad_set(project, word, message):
    with pytest.raises(InputError, match=message):
        plan(study("tiny"), parse_overrides([word]))


def test_a_study_as_people_type_it(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    lines = ["name: Étude", "plugins: [~/tiny.py]", "datasets: [Indian-Pines]", "splits: [RANDOM]", "models: [Tiny]"]
    (project / "étude.yaml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    typed = plan("~/étude.yaml")
    assert typed.study.name == "Étude"
    assert typed.runs[0].key == plan(study("tiny", datasets=["indian-pines"], splits=["random"])).runs[0].key


def laughs(levels, merge=False):
    first = "{x: 1}" if merge else "[x, x]"
    lines = [f"a0: &a0 {first}"]
    for level in range(1, levels):
        aliases = ", ".join([f"*a{level - 1}"] * 9)
        lines.append(f"a{level}: &a{level} " + (f"{{<<: [{aliases}]}}" if merge else f"[{aliases}]"))
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (laughs(12), "expands to over"),
        (laughs(12, merge=True), "expands to over"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 100}]", "expands to over"),
        ("models: &a [*a]", "holds itself"),
        ("models: " + "[" * 5000 + "]" * 5000, "nested more than"),
        ("seeds: 2027-13-45", "in quotes"),
        (
            f"datasets: [x]\nmodels: [svm]\nsplits: [{{name: blocks, a: &a {{grid: {[*range(99)]}}}, b: *a, c: *a}}]",
            "limit",
        ),
    ],
    ids=["aliases", "merges", "long text", "a cycle", "depth", "a date", "grids"],
)
def test_a_study_that_expands_past_the_limit_is_refused(tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_study(tmp_path / "s.yaml")


def test_a_mapping_that_expands_past_the_limit_is_refused():
    nested = ["x"]
    for _ in range(12):
        nested = [nested] * 9
    with pytest.raises(InputError, match="expands to over"):
        load_study({"datasets": ["indian-pines"], "models": nested})
