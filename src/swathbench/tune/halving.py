"""Asynchronous successive halving (ASHA; Li et al. 2020): only the best third goes on at each rung.

Ray's scheduler keeps its rungs out of what it saves and counts in absolute epochs. These rungs are rebuilt from the
recorded trials, and are shares of each trial's own length, so that `epochs` can be searched too.
"""

from collections.abc import Sequence

_FACTOR = 3
_LEVELS = 3
_EARLIEST_EPOCH = 2


def rung_epochs(epochs: int) -> dict[int, int]:
    """Maps the epochs at a 27th, a ninth and a third of a training to their rungs."""
    at = {round(epochs / _FACTOR ** (_LEVELS - rung)): rung for rung in range(_LEVELS)}
    return {epoch: rung for epoch, rung in at.items() if epoch >= _EARLIEST_EPOCH}


def survives(score: float, rivals: Sequence[float]) -> bool:
    """Whether a score is in the best third of those that reached its rung so far. The first two always are."""
    field = len(rivals) + 1
    return field < _FACTOR or sum(rival > score for rival in rivals) < field / _FACTOR
