"""A run is failed, not scored, if its model gives anything but what the contract asks for."""

import numpy as np
import pytest
from torch import nn

import swathbench
from swathbench.platform.runner import run_job

from support import plan, study

FAULTS = {
    "one NaN": lambda logits: logits.log(),
    "infinite": lambda logits: logits / 0,
    "one row": lambda logits: logits[:2],
    "one class": lambda logits: logits[:, :1] if len(logits) > 2 else logits,
}
ANSWERS = {
    "codes": lambda count: np.full(count, 11),
    "negative": lambda count: np.full(count, -1),
    "fractions": lambda count: np.full(count, 0.5),
    "NaN": lambda count: np.full(count, np.nan),
    "probabilities": lambda count: np.eye(3)[np.zeros(count, int)],
    "too few": lambda count: np.zeros(1, int),
}


@swathbench.model("faulty", version=1, recipe={"patch": 1, "epochs": 1, "components": "raw"})
class Faulty(nn.Linear):
    def __init__(self, bands: int, classes: int, fault: str = ""):
        super().__init__(bands, classes)
        self.fault = fault

    def forward(self, patches):
        logits = super().forward(patches.flatten(1))
        return logits if self.training else FAULTS[self.fault](logits)


@swathbench.model("answering", version=1)
class Answering:
    def __init__(self, answer: str = ""):
        self.answer = answer

    def fit(self, spectra, classes):
        pass

    def predict(self, spectra):
        return ANSWERS[self.answer](len(spectra))


def error_of(entry):
    return run_job(plan(study(entry)).runs[0].job(), threads=1, gpu=False).error.splitlines()[-1]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_network(project, fault):
    assert ("not logits of shape" if "one " in fault and "NaN" not in fault else "not finite") in error_of(
        {"name": Faulty, "fault": fault}
    )


@pytest.mark.parametrize("answer", ANSWERS)
def test_an_estimator(project, answer):
    assert "`predict` returned" in error_of({"name": Answering, "answer": answer})
