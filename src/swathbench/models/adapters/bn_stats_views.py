"""The control of a method that predicts several views of each image."""

from torch import Tensor, nn

from swathbench.models.adapters._norms import NormAdapter, use_batch_statistics
from swathbench.models.adapters._views import ViewCount, mean_over_views
from swathbench.platform.plugins import adapter


@adapter("bn-stats-views", version=1, control=True)
class BatchStatisticsOfViews(NormAdapter):
    """Control: `bn-stats` on turned and mirrored views of each image, whose logits are averaged.

    Args:
        views: How many are predicted.
    """

    def __init__(self, model: nn.Module, views: ViewCount = 4) -> None:
        super().__init__(model)
        use_batch_statistics(model)
        self._views = views

    def predict(self, images: Tensor) -> Tensor:
        """See `Adapter`."""
        return mean_over_views(super().predict, images, self._views)
