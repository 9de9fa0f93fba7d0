"""A built-in's runs are reused for as long as its version stays, so its outputs must stay too."""

import json

import pytest

from swathbench.models import frm_snn

from outputs import BUILT_INS, PINNED, PLATFORM, differences, outputs_of, version_of
from support import plan, study

PINS = json.loads(PINNED.read_bytes())


@pytest.mark.parametrize("name", [*BUILT_INS, PLATFORM])
def test_outputs_change_only_with_the_version(name):
    assert name in PINS and PINS[name]["version"] == version_of(name), "record the new version with: make pin"
    changed = differences(outputs_of(name), PINS[name]["outputs"])
    assert not changed, f"{name} gives other results. If that is meant, raise its version and run: make pin"


def test_a_small_change_to_a_built_in_is_seen(monkeypatch):
    forward = frm_snn.FrmSnn.forward
    monkeypatch.setattr(frm_snn.FrmSnn, "forward", lambda self, patches: 1.01 * forward(self, patches))
    assert differences(outputs_of("model frm-snn-w1"), PINS["model frm-snn-w1"]["outputs"])


def test_a_built_ins_identity_does_not_depend_on_where_its_code_is(project, monkeypatch):
    before = plan(study("frm-snn")).runs[0].key
    monkeypatch.setattr(frm_snn.FrmSnn, "__module__", "swathbench.models.classifiers.frm_snn")
    monkeypatch.setattr(frm_snn.FrmSnn, "reworded", lambda self: None, raising=False)
    assert plan(study("frm-snn")).runs[0].key == before
