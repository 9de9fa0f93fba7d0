"""The label of the nearest training pixel. It sees no spectrum, so its score is what a split gives away."""

from typing import TYPE_CHECKING

from swathbench.platform.plugins import model

if TYPE_CHECKING:
    from sklearn.neighbors import KNeighborsClassifier


@model("position", version=1, inputs="positions", control=True)
def position() -> "KNeighborsClassifier":
    """Control: the nearest training pixel's label, with no spectra."""
    from sklearn.neighbors import KNeighborsClassifier  # here, because every command loads this file

    return KNeighborsClassifier(n_neighbors=1)
