import pytest

import swathbench

from support import PLUGINS, cli, command, write


def failures(findings):
    return [(it.plugin, it.check) for it in findings if it.outcome == "FAILED"]


def test_each_check_can_fail():
    findings = swathbench.check(PLUGINS / "broken.py")
    first_failure = dict(reversed(failures(findings)))
    assert first_failure == {
        "bad-space": "options and search space are valid",
        "bad-shape": "shapes are right",
        "one-patch": "shapes are right",
        "blind": "it can overfit a few samples",
        "stateful": "no state is kept between calls",
        "mixing": "results do not depend on the batch",
        "forgetful": "weights survive saving and loading",
        "uncountable": "operations can be counted",
        "silent-when-evaluated": "it does as well in evaluation mode",
        "bad-middle-choice": "shapes are right",
        "detached": "gradients reach every weight",
        "probabilities": "it returns logits",
        "reversing": "each image gets its own logits",
        "squashing": "each image gets its own logits",
        "bad-choice": "shapes are right in every mode",
        "leaky": "episodes do not depend on order",
        "restless": "it is the same each time",
    }
    detail = next(it.detail for it in findings if (it.plugin, it.outcome) == ("one-patch", "FAILED"))
    assert "broken.py, line" in detail
    assert "patch=5" in detail


@pytest.mark.parametrize(
    ("kind", "flavour"),
    [
        ("model", None),
        ("model", "spiking"),
        ("model", "sklearn"),
        ("model", "saliency"),
        ("dataset", None),
        ("adapter", None),
    ],
)
def test_every_new_plugin_passes(project, kind, flavour):
    file = swathbench.new(kind, "3d-net", flavour)
    assert file.name == "3d_net.py"
    findings = swathbench.check("3d-net")
    assert all(finding.passed for finding in findings)
    assert findings[2].outcome == "ok"


def test_code_that_was_not_run_does_not_pass(project, site):
    write(
        {
            "needs_a_file.py": """
                from pathlib import Path
                import numpy as np, swathbench
                @swathbench.dataset("d")
                def d(file: Path): return swathbench.Scene(np.load(file), np.load("labels.npy"))
            """,
            "theirs.py": "from torch import nn\nclass Net(nn.Module): pass",
            "imported.py": "import swathbench\nfrom theirs import Net\nswathbench.model('m')(Net)",
            "only_imports.py": "from swathbench.models.svm import svm",
        }
    )
    for file in ("needs_a_file.py", "imported.py", "only_imports.py"):
        assert cli("check", file) == 1
    assert not cli("check", "needs_a_file.py", "--set", "file=image.npy")


def test_a_new_saliency_dataset_reads_orssd(project, real_data):
    findings = swathbench.check(swathbench.new("dataset", "mine", "saliency"), data=real_data)
    assert {finding.outcome for finding in findings} == {"ok"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("SVM", "built-in"),
        ("tiny", "already exists"),
        ("random", "would hide"),
        ("../x", "cannot name"),
        ("a b", "cannot name"),
    ],
)
def test_new_refuses_names_that_would_do_harm(project, name, message):
    with pytest.raises(swathbench.InputError, match=message):
        swathbench.new("model", name)


@pytest.mark.slow
def test_the_command_exits_with_1_for_a_failure():
    done = command("check", PLUGINS / "broken.py")
    assert (done.returncode, "FAILED  shapes are right" in done.stdout) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [it for kind in ("models", "adapters", "datasets") for it in swathbench.list_names(kind)]
)
def test_every_built_in_plugin_passes(name):
    assert [it for it in swathbench.check(name) if it.outcome == "FAILED"] == []
