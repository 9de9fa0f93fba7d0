"""The options that the classification task offers a model."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from swathbench.platform.options import Options, options_of
from swathbench.platform.training.recipe import Recipe

LARGEST_PATCH = 127


def _odd(patch: int) -> int:
    if patch % 2 == 0:
        raise ValueError("should be odd, so that the pixel is at its centre")
    return patch


@dataclass(frozen=True)
class _Declared:
    patch: Annotated[
        int, Field(ge=1, le=LARGEST_PATCH, description="side of the window around a pixel"), AfterValidator(_odd)
    ] = 9
    components: Annotated[
        Annotated[int, Field(ge=1)] | Literal["all", "raw"], Field(description="principal components, or raw bands")
    ] = 30
    flips: Annotated[bool, Field(description="flip training patches at random")] = False
    refit_epochs: Annotated[
        int, Field(ge=0, le=100_000, description="further epochs on training and validation pixels together")
    ] = 0
    map: Annotated[Literal["scene", "labelled"], Field(description="map every pixel, or only those of the split")] = (
        "scene"
    )


@cache
def model_options(network: bool, inputs: str) -> Options:
    """Those of a network, of an estimator on spectra, or of an estimator on positions."""
    declared = options_of(_Declared)
    if network:
        return declared | options_of(Recipe)
    if inputs == "positions":
        return {"map": declared["map"]}
    return {
        "patch": replace(declared["patch"], default=1),
        "components": replace(declared["components"], default="raw"),
        "map": declared["map"],
    }
