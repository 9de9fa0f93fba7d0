"""What several baselines share."""

from torch import Tensor, nn

ROY_RECIPE = {
    "patch": 9,
    "components": "all",
    "optimizer": "adam",
    "lr": 1e-3,
    "weight_decay": 0,
    "schedule": "constant",
    "batch_size": 16,
    "epochs": 200,
    "patience": 20,
}
"""The five CNNs of the FRM-SNN tables, as trained in suvojit-0x55aa/A2S2K-ResNet. That harness stops on the validation
loss of one mini-batch; this platform uses the accuracy of all validation pixels."""

CNN_SPACE = {
    "lr": {"loguniform": [1e-4, 1e-2]},
    "weight_decay": {"loguniform": [1e-6, 1e-2]},
    "patch": {"choice": [7, 9, 11, 13, 15, 17]},
    "flips": {"choice": [False, True]},
}

SNN_RECIPE = {
    "components": 20,
    "optimizer": "sgd",
    "lr": 0.0085,
    "schedule": "plateau",
    "lr_factor": 0.2,
    "epochs": 100,
}
"""That of SNN-DP's code."""


class AtLeast(nn.Module):
    """Pads patches with zeros up to the bands and the side that a network's unpadded layers need."""

    def __init__(self, bands: int, patch: int, *, least_bands: int = 1, least_side: int = 1) -> None:
        super().__init__()
        self.bands, self.side = max(bands, least_bands), max(patch, least_side)
        self._padding = [(self.side - patch) // 2] * 4 + [0, self.bands - bands]

    def forward(self, patches: Tensor) -> Tensor:
        """Pads [B, bands, P, P]."""
        return nn.functional.pad(patches, self._padding) if any(self._padding) else patches


class Residual(nn.Sequential):
    """The input plus these layers' output."""

    def forward(self, inputs: Tensor) -> Tensor:
        """Adds."""
        return inputs + super().forward(inputs)


def start_he_normal(network: nn.Module) -> None:
    """Initialises every 2-D convolution as ResNets do."""
    for part in network.modules():
        if isinstance(part, nn.Conv2d):
            nn.init.kaiming_normal_(part.weight, mode="fan_out", nonlinearity="relu")


def start_xavier_uniform(network: nn.Module, gain: float = 1.0) -> None:
    """Initialises every convolution and linear layer, with any bias at zero."""
    for part in network.modules():
        if isinstance(part, nn.Conv2d | nn.Conv3d | nn.Linear):
            nn.init.xavier_uniform_(part.weight, gain)
            if part.bias is not None:
                nn.init.zeros_(part.bias)


def interleave(channels: Tensor) -> Tensor:
    """Shuffles the two halves of [B, C, H, W] together: 0, C/2, 1, C/2 + 1 and so on. The result is channels last."""
    return channels.permute(0, 2, 3, 1).unflatten(3, (2, -1)).transpose(3, 4).flatten(3).permute(0, 3, 1, 2)
