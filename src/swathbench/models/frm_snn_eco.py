"""FRM-SNN made frugal. It is our own, not the paper's, and was developed on Indian Pines by the study `search-eco`."""

from swathbench.models.frm_snn import FrmSnn
from swathbench.platform.plugins import model


@model(
    "frm-snn-eco",
    version=1,
    recipe={
        **{"patch": 15, "steps": 2, "width": 48, "branches": 1, "kernels": "small", "head_gain": 1, "smoothing": 0.165},
        **{"optimizer": "adamw", "lr": 0.012, "weight_decay": 0.02, "epochs": 36},
    },
    space={"lr": {"loguniform": [0.005, 0.04]}, "patch": {"choice": [9, 13, 15, 17]}, "width": {"choice": [32, 48]}},
    variants={"frm-cnn-eco": {"activation": "relu", "steps": 1}},
)
class FrmSnnEco(FrmSnn):
    """A narrow FRM-SNN with two time steps and one branch. Developed on Indian Pines.

    `swathbench show frm-snn` explains the options.
    """
