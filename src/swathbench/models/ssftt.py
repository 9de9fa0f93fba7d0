"""SSFTT: two convolutions, a tokeniser that sums positions into four tokens, and one transformer layer.

Sun, Zhao, Zheng and Wu, IEEE TGRS 2022, after the authors' code (zgr6010/HSI_SSFTT). Patches [B, bands, P, P] in,
logits out. Departures: the best epoch on validation pixels is kept, not the last; fewer than 3 bands, or a patch under
5, are padded with zeros.
"""

import torch
from torch import Tensor, nn

from swathbench.models._shared import CNN_SPACE, AtLeast, Residual
from swathbench.platform.plugins import model

_WIDTH, _TOKENS, _HEADS, _DROPOUT = 64, 4, 8, 0.1


@model(
    "ssftt",
    version=1,
    recipe={
        "patch": 13,
        "components": 30,
        "optimizer": "adam",
        "lr": 1e-3,
        "weight_decay": 0,
        "schedule": "constant",
        "epochs": 100,
    },
    space=CNN_SPACE,
)
class Ssftt(nn.Module):
    """Spectral-spatial feature tokenisation transformer (Sun et al. 2022)."""

    def __init__(self, bands: int, classes: int, patch: int) -> None:
        super().__init__()
        pad = AtLeast(bands, patch, least_bands=3, least_side=5)
        self.convolutions = nn.Sequential(
            *(pad, nn.Unflatten(1, (1, pad.bands)), nn.Conv3d(1, 8, 3), nn.BatchNorm3d(8), nn.ReLU(), nn.Flatten(1, 2)),
            *(nn.Conv2d(8 * (pad.bands - 2), _WIDTH, 3), nn.BatchNorm2d(_WIDTH), nn.ReLU(), nn.Flatten(2)),
        )
        self.queries = nn.Parameter(0.0791 * torch.randn(_TOKENS, _WIDTH))
        self.values = nn.Parameter(0.0219 * torch.randn(_WIDTH, _WIDTH))
        self.class_token = nn.Parameter(torch.zeros(1, 1, _WIDTH))
        self.positions = nn.Parameter(0.02 * torch.randn(_TOKENS + 1, _WIDTH))
        self.transformer = nn.Sequential(
            nn.Dropout(_DROPOUT),
            Residual(nn.LayerNorm(_WIDTH), _Attention(), nn.Linear(_WIDTH, _WIDTH), nn.Dropout(_DROPOUT)),
            Residual(
                *(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 8), nn.GELU(), nn.Dropout(_DROPOUT)),
                *(nn.Linear(8, _WIDTH), nn.Dropout(_DROPOUT)),
            ),
        )
        self.head = nn.Linear(_WIDTH, classes)
        nn.init.xavier_uniform_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, patches: Tensor) -> Tensor:
        """Classifies patches."""
        features = self.convolutions(patches)
        tokens = (self.queries @ features).softmax(dim=2) @ (features.transpose(1, 2) @ self.values)
        tokens = torch.cat([self.class_token.expand(len(tokens), -1, -1), tokens], dim=1)
        return self.head(self.transformer(tokens + self.positions)[:, 0])


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(_WIDTH, 3 * _WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.project(tokens).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        # The code scales by the whole width, not by a head's.
        return ((query @ key.mT * _WIDTH**-0.5).softmax(dim=3) @ value).transpose(1, 2).flatten(2)
