"""The probability of the class that an estimator chose.

One without `predict_proba`, such as an SVM, has only margins. Their softmax is its probability, at a temperature that
is fitted on the validation pixels.
"""

from typing import Any

import numpy as np

UNFITTED_SCALE = 2.0
_SCALES = np.geomspace(1e-3, 1e3, 121)
_SMALLEST = 1e-12


def has_only_margins(model: Any) -> bool:
    """Whether its probabilities need a fitted scale."""
    return hasattr(model, "decision_function") and not hasattr(model, "predict_proba")


def leads(model: Any, inputs: np.ndarray, chosen: np.ndarray, classes: int) -> np.ndarray:
    """How far each pixel's chosen class is ahead of each class, as [pixels, classes]."""
    pixels = np.arange(len(chosen))
    last = model.steps[-1][1] if hasattr(model, "steps") else model
    if classes > 2 and hasattr(last, "decision_function_shape"):
        # An SVM's score for a class mostly counts votes. Its margins are those between pairs of classes.
        shape, last.decision_function_shape = last.decision_function_shape, "ovo"
        try:
            pairs = model.decision_function(inputs)
        finally:
            last.decision_function_shape = shape
        first, second = np.triu_indices(classes, 1)
        columns, signs = np.zeros((classes, classes), int), np.zeros((classes, classes))
        columns[first, second] = columns[second, first] = np.arange(len(first))
        signs[first, second], signs[second, first] = 1, -1
        return pairs[pixels[:, None], columns[chosen]] * signs[chosen]
    scores = np.asarray(model.decision_function(inputs), float).reshape(len(chosen), -1)
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    if scores.shape[1] != classes:
        raise ValueError(f"`decision_function` returned {scores.shape[1]} scores for {classes} classes")
    return scores[pixels, chosen][:, None] - scores


def probability(margins: np.ndarray, scale: float) -> np.ndarray:
    """The softmax of the chosen class, given its `leads`."""
    return np.exp(-np.logaddexp.reduce(-scale * margins, axis=1))


def fitted_scale(margins: np.ndarray, is_right: np.ndarray) -> float:
    """The scale with the least log loss. As in Platt's method, targets short of 0 and 1 keep it finite."""
    targets = np.where(is_right, (is_right.sum() + 1) / (is_right.sum() + 2), 1 / ((~is_right).sum() + 2))
    losses = []
    for scale in _SCALES:
        chances = probability(margins, scale).clip(_SMALLEST, 1 - _SMALLEST)
        losses.append(-(targets * np.log(chances) + (1 - targets) * np.log1p(-chances)).mean())
    return float(_SCALES[np.argmin(losses)])
