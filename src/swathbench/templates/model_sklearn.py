from sklearn.linear_model import LogisticRegression

import swathbench


# Typed arguments are options for studies, and `space` is what `search: true` tries.
@swathbench.model("my-name", space={"C": {"loguniform": [1e-2, 1e3]}})
def my_name(C: float = 1.0):
    """Logistic regression on each pixel's spectrum, or on its flattened patch if the study sets `patch`."""
    return LogisticRegression(C=C, max_iter=2000)
