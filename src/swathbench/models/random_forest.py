"""A random forest (Breiman 2001) on each pixel's spectrum, with scikit-learn's defaults and 200 trees."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from swathbench.platform.plugins import model

if TYPE_CHECKING:
    from sklearn.ensemble import RandomForestClassifier


@model("random-forest", version=1, space={"features": {"uniform": [0.02, 0.5]}, "leaf": {"choice": [1, 2, 4]}})
def random_forest(
    seed: int,
    trees: Annotated[int, Field(ge=1)] = 200,
    features: Annotated[float, Field(gt=0, le=1)] | Literal["sqrt"] = "sqrt",
    leaf: Annotated[int, Field(ge=1)] = 1,
) -> "RandomForestClassifier":
    """A random forest on spectra alone.

    Args:
        trees: How many.
        features: The share of the bands that each node chooses among, or the square root of their number.
        leaf: The fewest training pixels in a leaf.
    """
    from sklearn.ensemble import RandomForestClassifier  # here, because every command loads this file

    return RandomForestClassifier(trees, max_features=features, min_samples_leaf=leaf, random_state=seed)
