"""Our own method for single images, with no backward pass. Its defaults were searched on ORSSD's held-out images.

A moving average of test statistics follows what the stream's images share, such as a sensor's noise. Blending in the
image's own follows what they do not. A layer whose statistics have hardly moved keeps the stored ones, which protects
clean images. Mirrored and turned views of the image steady all this, and their logits are averaged.
"""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from swathbench.models.adapters._norms import NormAdapter, encoder_or_all, watch_statistics
from swathbench.models.adapters._views import ViewCount, mean_over_views
from swathbench.platform.plugins import adapter

Share = Annotated[float, Field(ge=0, le=1)]


@adapter(
    "blended-stats",
    version=1,
    recipe={"batch_size": 1},
    space={
        "momentum": {"loguniform": [0.01, 0.3]},
        "own": {"uniform": [0, 0.6]},
        "prior": {"loguniform": [0.05, 3]},
        "tolerance": {"uniform": [0, 0.6]},
        "encoder_only": {"choice": [True, False]},
    },
)
class BlendedStatistics(NormAdapter):
    """Normalises views of an image by a blend of the stream's statistics and its own. Developed on ORSSD.

    Args:
        momentum: One image's share in the stream's average. The first images get more, so that it settles soon.
        own: The image's own share in what it is normalised by.
        prior: How many images the stored statistics count as.
        tolerance: The shift of a layer's statistics, in deviations, at which it is half adapted.
        views: How many turns and mirrorings are predicted. The time grows with it.
        encoder_only: Leave the rest of a model that names its `encoder` alone.
    """

    def __init__(
        self,
        model: nn.Module,
        momentum: Share = 0.076,
        own: Share = 0.53,
        prior: Annotated[float, Field(ge=0)] = 2.65,
        tolerance: Annotated[float, Field(ge=0)] = 0.3,
        views: ViewCount = 4,
        encoder_only: bool = True,
    ) -> None:
        super().__init__(model)
        self._momentum, self._own, self._views = momentum, own, views
        self._prior, self._seen, self._share = prior, 0, 0.0
        self._tolerance = tolerance
        self._kept: dict[nn.Module, Tensor] = {}
        watch_statistics(encoder_or_all(model) if encoder_only else model, self._blend)

    def update(self, images: Tensor) -> Tensor:
        """See `Adapter`."""
        self._seen += len(images)
        self._share = max(1 - (1 - self._momentum) ** len(images), len(images) / (self._seen + self._prior))
        logits = self.predict(images)
        self._share = 0.0
        return logits

    def predict(self, images: Tensor) -> Tensor:
        """See `Adapter`."""
        return mean_over_views(super().predict, images, self._views)

    def _blend(self, norm: Any, mean: Tensor, variance: Tensor) -> None:
        if norm not in self._kept:
            self._kept[norm] = torch.stack([norm.running_mean, norm.running_var]).repeat(2, 1, 1)
        (stored, average), own = self._kept[norm], torch.stack([mean, variance])
        average.lerp_(own, self._share)
        # The squared Wasserstein distance between the two, relative to their size.
        distance = (average[0] - stored[0]).square() + (average[1].sqrt() - stored[1].sqrt()).square()
        shift = (distance / ((average[1] * stored[1]).sqrt() + norm.eps)).mean()
        trust = shift / (shift + self._tolerance**2 + 1e-12)
        norm.running_mean, norm.running_var = stored.lerp(average.lerp(own, self._own), trust)
