"""A support vector machine on each pixel's spectrum: what can be had without looking at any neighbour."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from swathbench.platform.plugins import model

if TYPE_CHECKING:
    from sklearn.svm import SVC


@model("svm", version=1, space={"C": {"loguniform": [1, 1e4]}, "gamma": {"loguniform": [1e-4, 1e-1]}})
def svm(
    C: Annotated[float, Field(gt=0)] = 100.0,
    gamma: Annotated[float, Field(gt=0)] | Literal["scale"] = "scale",
) -> "SVC":
    """An RBF support vector machine on spectra alone.

    Args:
        C: The cost of a misclassified training pixel.
        gamma: The kernel's inverse width; `scale` is one over the bands' summed variance.
    """
    from sklearn.svm import SVC  # here, because every command loads this file and the import takes a second

    return SVC(C=C, gamma=gamma)
