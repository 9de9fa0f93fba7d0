"""Normalisation by each test batch's own statistics, with no gradient (Nado et al. 2020; Schneider et al. 2020)."""

from torch import nn

from swathbench.models.adapters._norms import NormAdapter, use_batch_statistics
from swathbench.platform.plugins import adapter


@adapter("bn-stats", version=1, control=True, space={"batch_size": {"choice": [1, 2, 4, 8, 16]}})
class BatchStatistics(NormAdapter):
    """Control: each batch's own normalisation statistics. What a method gains beyond this, it has learnt."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__(model)
        use_batch_statistics(model)
