"""Gaussian noise, Gaussian blur and contrast reduction, with the constants of ImageNet-C (Hendrycks et al. 2019)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from swathbench.platform.errors import unknown
from swathbench.platform.hashing import digest_arrays
from swathbench.platform.options import Options, options_of, resolve

CLEAN = "clean"


def _noise(pixels: np.ndarray, deviation: float) -> np.ndarray:
    # Seeded by the pixels, so that every method and seed gets the same noise, whatever the file is called.
    rng = np.random.RandomState(int(digest_arrays(pixels)[:8], 16))
    return pixels / 255 + deviation * rng.standard_normal(pixels.shape)


def _blur(pixels: np.ndarray, sigma: float) -> np.ndarray:
    from scipy import ndimage

    return ndimage.gaussian_filter(pixels / 255, (sigma, sigma, 0), mode="nearest", truncate=4)


def _contrast(pixels: np.ndarray, factor: float) -> np.ndarray:
    mean = np.array([pixels[..., channel].mean() for channel in range(pixels.shape[2])]) / 255
    return (pixels / 255 - mean) * factor + mean


class Kind(NamedTuple):
    """A corruption, with its strength at each severity."""

    summary: str
    apply: Callable[[np.ndarray, float], np.ndarray] | None = None
    strengths: tuple[float, ...] = ()


KINDS = {
    CLEAN: Kind("The images as they are."),
    "gaussian-noise": Kind("Noise of deviation 0.08 to 0.38 of the range.", _noise, (0.08, 0.12, 0.18, 0.26, 0.38)),
    "gaussian-blur": Kind("Blur of σ = 1 to 6 pixels.", _blur, (1, 2, 3, 4, 6)),
    "contrast": Kind("Contrast reduced to 0.4 down to 0.05.", _contrast, (0.4, 0.3, 0.2, 0.1, 0.05)),
}


@dataclass(frozen=True)
class Corruption:
    """A kind of corruption at one severity."""

    name: str = CLEAN
    severity: Annotated[int, Field(ge=1, le=5, description="from 1, the mildest, to 5")] = 3

    @classmethod
    def parse(cls, name: str, given: dict[str, Any]) -> Self:
        """Checks a name, in any letter case, and its options."""
        if (kind := name.casefold()) not in KINDS:
            raise unknown("corruption", name, KINDS)
        return cls(kind, **resolve(corruption_options(kind), given, f"corruption {kind}"))

    @property
    def options(self) -> dict[str, Any]:
        """As JSON data."""
        return {} if self.name == CLEAN else {"severity": self.severity}

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Corrupts uint8 [H, W, 3] at its own size, and truncates the result to 8 bits."""
        if not (kind := KINDS[self.name]).apply:
            return pixels
        return (kind.apply(pixels, kind.strengths[self.severity - 1]).clip(0, 1) * 255).astype(np.uint8)


def corruption_options(name: str) -> Options:
    """What a study can set."""
    return {} if name == CLEAN else options_of(Corruption, skip={"name"})
