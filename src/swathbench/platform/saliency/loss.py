"""The field's training loss."""

from collections.abc import Sequence

from torch import Tensor, nn


def saliency_loss(outputs: Tensor | Sequence[Tensor], masks: Tensor) -> Tensor:
    """Sums binary cross-entropy and IoU loss over outputs [B, 1, h, w], each resized to the masks [B, 1, H, W]."""
    total = masks.new_zeros(())
    for output in [outputs] if isinstance(outputs, Tensor) else outputs:
        logits = resized(output.float(), masks)
        belief = logits.sigmoid()
        overlap = (belief * masks).sum((1, 2, 3))
        union = (belief + masks).sum((1, 2, 3)) - overlap
        total = total + nn.functional.binary_cross_entropy_with_logits(logits, masks)
        total = total + (1 - overlap / union.clamp(min=1e-6)).mean()
    return total


def finest(outputs: Tensor | Sequence[Tensor]) -> Tensor:
    """The prediction among a model's outputs, which is the first."""
    return outputs if isinstance(outputs, Tensor) else outputs[0]


def resized(values: Tensor, like: Tensor) -> Tensor:
    """Resizes [B, C, h, w] bilinearly to another tensor's height and width."""
    if values.shape[-2:] == like.shape[-2:]:
        return values
    return nn.functional.interpolate(values, like.shape[-2:], mode="bilinear")
