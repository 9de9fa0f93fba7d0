"""Assigns whole tiles to training, validation and test so that as many classes as possible reach each.

Random tiles lose half the classes, so the assignment is annealed. Pixels of one tile and class that are near the same
tiles behave alike under every assignment, so a move is scored on such groups, at a cost that the scene's size does not
change.
"""

import math

import numpy as np

from swathbench.platform.classification.leakage import within

MOST_TRAIN, MOST_VAL = 150, 50
"""Pixels a class, as in the papers' random split."""

_TRAIN, _VAL, _TEST = range(3)
_TILES = 330
_LEAST_SIDE = 8
_COUNTS_FROM = 5
_MOVES = 12_000
_HOT, _COLD = 0.5, 0.03


def assign_blocks(labels: np.ndarray, gap: int, rng: np.random.RandomState) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Returns the `train`, `val` and `test` masks, and the area of the training tiles."""
    labelled = labels >= 0
    tiles = _tiles(labelled, rng)
    part = np.append(_anneal(_Groups(labels, tiles, gap), rng), -1)[tiles]

    train = labelled & (part == _TRAIN)
    trained = np.isin(labels, _counted(labels[train]))
    free = trained & ~within(train, gap)
    val = free & (part == _VAL)
    val &= np.isin(labels, _counted(labels[val]))
    test = free & (part == _TEST) & ~within(val, gap)
    test &= np.isin(labels, _counted(labels[test]))
    masks = {
        "train": _at_most(MOST_TRAIN, train, labels, rng),
        "val": _at_most(MOST_VAL, val, labels, rng),
        "test": test,
    }
    return masks, part == _TRAIN


def _tiles(labelled: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Numbers the tiles that hold a label; the others are -1."""
    side = max(_LEAST_SIDE, round(math.sqrt(labelled.size / _TILES)))
    rows, columns = ((np.arange(length) + rng.randint(side)) // side for length in labelled.shape)
    grid = rows[:, None] * (columns[-1] + 1) + columns
    number = np.full(grid.max() + 1, -1)
    used = np.unique(grid[labelled])
    number[used] = np.arange(len(used))
    return number[grid]


class _Groups:
    """Labelled pixels, grouped by tile, class and the tiles that have a labelled pixel within the gap."""

    def __init__(self, labels: np.ndarray, tiles: np.ndarray, gap: int) -> None:
        from scipy import ndimage

        labelled = labels >= 0
        codes, classes = np.unique(labels[labelled], return_inverse=True)
        owners = np.where(labelled, tiles, -1)
        reaches = []
        signature = np.zeros(labels.shape, np.int64)
        keys = np.random.RandomState(0).randint(2**62, size=tiles.max() + 1, dtype=np.int64)
        for tile, box in enumerate(ndimage.find_objects(owners + 1)):
            window = tuple(slice(max(0, span.start - gap), span.stop + gap) for span in box)
            reach = within(owners[window] == tile, gap) & labelled[window]
            signature[window][reach] ^= keys[tile]
            reaches.append((window, reach))
        described = np.stack([tiles[labelled], classes, signature[labelled]])
        (self.tile, self.of_class, _), group, self.size = np.unique(
            described, axis=1, return_inverse=True, return_counts=True
        )
        group_at = np.zeros(labels.shape, np.intp)
        group_at[labelled] = group.ravel()
        self.near = [np.unique(group_at[window][reach]) for window, reach in reaches]
        self.class_sizes = np.bincount(classes, minlength=len(codes))


def _anneal(groups: _Groups, rng: np.random.RandomState) -> np.ndarray:
    part = np.full(len(groups.near), _TEST)
    crowding = np.zeros((3, len(groups.size)), np.int32)  # how many tiles of each part are within the gap of a group
    for reached in groups.near:
        crowding[_TEST, reached] += 1

    def move(tile: int, to: int) -> None:
        crowding[part[tile], groups.near[tile]] -= 1
        crowding[to, groups.near[tile]] += 1
        part[tile] = to

    def score() -> float:
        own = part[groups.tile]
        usable = (own == _TRAIN) | ((crowding[_TRAIN] == 0) & ((own == _VAL) | (crowding[_VAL] == 0)))
        classes = len(groups.class_sizes)
        counts = np.bincount(own * classes + groups.of_class, groups.size * usable, 3 * classes)
        return _score(counts.reshape(3, classes), groups.class_sizes)

    current = score()
    best, best_part = current, part.copy()
    for temperature in np.geomspace(_HOT, _COLD, _MOVES):
        tile = rng.randint(len(part))
        previous = part[tile]
        move(tile, (previous + rng.randint(1, 3)) % 3)
        proposed = score()
        if proposed - current >= temperature * math.log(1 - rng.random_sample()):
            current = proposed
            if current > best:
                best, best_part = current, part.copy()
        else:
            move(tile, previous)
    return best_part


def _score(counts: np.ndarray, class_sizes: np.ndarray) -> float:
    trained, validated, tested = counts >= _COUNTS_FROM
    presence = 4 * trained.sum() + 2 * (trained & tested).sum() + (trained & tested & validated).sum()
    # Among assignments with the same classes: fill each class's quotas, then test as much as possible.
    amount = (
        0.5 * np.minimum(counts[_TRAIN], MOST_TRAIN).sum() / MOST_TRAIN
        + 0.25 * np.minimum(counts[_VAL], MOST_VAL)[trained].sum() / MOST_VAL
        + 0.5 * np.minimum(counts[_TEST], MOST_TRAIN)[trained].sum() / MOST_TRAIN
        + len(class_sizes) * counts[_TEST][trained].sum() / class_sizes.sum()
    )
    return float(presence + amount)


def _counted(codes: np.ndarray) -> np.ndarray:
    values, counts = np.unique(codes, return_counts=True)
    return values[counts >= _COUNTS_FROM]


def _at_most(most: int, mask: np.ndarray, labels: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    kept = np.zeros_like(mask)
    for code in np.unique(labels[mask]):
        kept.flat[rng.permutation(np.flatnonzero(mask & (labels == code)))[:most]] = True
    return kept
