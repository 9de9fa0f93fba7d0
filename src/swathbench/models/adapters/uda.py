"""UDA: Sun et al., "Unsupervised Domain Adaptation through Self-Supervision", 2019, arXiv:1909.11825.

TTT-SOD's comparison names only "UDA"; this is the method that the TTT and TENT papers compare with. Linear heads on the
encoder's pooled last level learn turns and quadrants from training and test images together. Nothing adapts afterwards.

Departures: the losses are summed for one optimiser, each image takes one turn and one quadrant in a step, and the epoch
is chosen on clean validation images alone.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from swathbench.models.adapters._learning import feature_channels, features, four_turns, lacks_encoder
from swathbench.platform.plugins import adapter
from swathbench.platform.saliency.adaptation import Adapter


class SharedTasks(nn.Module):
    """Two tasks that need no masks."""

    def __init__(self, model: nn.Module, task_weight: Annotated[float, Field(gt=0)] = 1.0) -> None:
        super().__init__()
        self.weight = task_weight
        self.heads = nn.ModuleList(nn.Linear(feature_channels(model), 4) for _ in ("turn", "quadrant"))

    def forward(self, model: nn.Module, source: Tensor, target: Tensor) -> Tensor:
        """The weighted sum of their cross-entropies."""
        images = torch.cat([source, target])
        count, half = len(images), images.shape[-1] // 2
        corners = [images[..., y : y + half, x : x + half] for y in (0, half) for x in (0, half)]
        loss = images.new_zeros(())
        for head, forms in zip(self.heads, (four_turns(images)[0], torch.cat(corners)), strict=True):
            labels = torch.randint(4, (count,), device=images.device)
            chosen = forms[labels * count + torch.arange(count, device=images.device)]
            loss = loss + nn.functional.cross_entropy(head(features(model, chosen).mean((2, 3))), labels)
        return self.weight * loss


@adapter("uda", version=1, training=SharedTasks, transductive=True)
class DomainAdaptation(Adapter):
    """Transductive: trains anew with each test set's unlabelled images (Sun et al. 2019).

    Args:
        task_weight: Of the two self-supervised losses.
    """

    lacks = staticmethod(lacks_encoder)
