"""TENT: Wang et al., "Tent: Fully Test-Time Adaptation by Entropy Minimization", ICLR 2021, arXiv:2006.10726.

Ported to dense binary prediction: the loss is the mean over pixels of the sigmoid's entropy. As in the authors' code,
the prediction comes from the pass before the last update. Dropout stays off.
"""

import torch
from torch import Tensor, nn

from swathbench.models.adapters._learning import Learner, OptimizerName, Rate, StepCount
from swathbench.models.adapters._norms import batch_norms, use_batch_statistics
from swathbench.platform.plugins import adapter
from swathbench.platform.saliency.adaptation import Adapter


@adapter("tent", version=1, space={"lr": {"loguniform": [1e-5, 1e-2]}})
class Tent(Adapter):
    """Lowers the prediction's entropy by moving normalisation scales and shifts (Wang et al. 2021).

    Args:
        lr: The learning rate.
        steps: For each batch. An episode needs more than one to differ from `bn-stats`.
        optimizer: SGD has no momentum.
    """

    def __init__(
        self, model: nn.Module, lr: Rate = 1e-3, steps: StepCount = 1, optimizer: OptimizerName = "adam"
    ) -> None:
        super().__init__(model)
        use_batch_statistics(model)
        self._learner, self._steps = Learner(model, _scales_and_shifts(model), optimizer, lr), steps

    @staticmethod
    def lacks(model: nn.Module) -> str | None:
        """See `Adapter`."""
        return None if _scales_and_shifts(model) else "batch, group or layer normalisation with scales and shifts"

    def update(self, images: Tensor) -> Tensor | None:
        """See `Adapter`."""
        passes = []

        def entropy() -> Tensor:
            passes.append(logits := self.logits(images).float())
            return torch.mean(nn.functional.softplus(logits) - logits * logits.sigmoid())

        self._learner.descend(entropy, self._steps)
        return passes[-1] if passes else None


def _scales_and_shifts(model: nn.Module) -> list[nn.Parameter]:
    others = [part for part in model.modules() if isinstance(part, nn.GroupNorm | nn.LayerNorm)]
    return [parameter for norm in (*batch_norms(model), *others) for parameter in norm.parameters(recurse=False)]
