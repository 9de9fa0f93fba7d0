from torch import nn

import swathbench


# Typed arguments after `model` are options for studies, and `space` is what `search: true` tries.
@swathbench.adapter("my-name", space={"momentum": {"loguniform": [0.01, 1]}})
class MyName(swathbench.Adapter):
    """Moves the normalisation statistics towards those of each test batch."""

    def __init__(self, model: nn.Module, momentum: float = 0.1):  # `model` is a copy, in evaluation mode
        super().__init__(model)
        self.norms = nn.ModuleList(part for part in model.modules() if isinstance(part, nn.BatchNorm2d))
        for norm in self.norms:
            norm.momentum = momentum

    @staticmethod
    def lacks(model):  # why a model cannot be adapted, or None
        return None if any(isinstance(part, nn.BatchNorm2d) for part in model.modules()) else "batch normalisation"

    def update(self, images):  # learn from a batch; the platform then calls `predict`
        self.norms.train()
        self.predict(images)
        self.norms.eval()
