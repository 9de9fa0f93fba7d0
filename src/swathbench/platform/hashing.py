"""Digests that are the same in every process and on every machine."""

import hashlib
import json
from typing import Any

import numpy as np

_LENGTH = 32


def digest(value: Any) -> str:
    """Hashes JSON data. The order of a mapping's keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:_LENGTH]


def digest_arrays(*arrays: np.ndarray) -> str:
    """Hashes the shapes, types and contents of arrays."""
    state = hashlib.sha256()
    for array in arrays:
        state.update(f"{array.dtype.str}{array.shape}".encode())
        state.update(np.ascontiguousarray(array).data)
    return state.hexdigest()[:_LENGTH]
