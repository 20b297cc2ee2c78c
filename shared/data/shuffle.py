"""Random orders that a run can count on."""

import numpy as np


def permutation(size: int, *seed: int) -> np.ndarray:
    # NumPy promises that RandomState's stream never changes, so a run survives an upgrade.
    return np.random.RandomState(seed).permutation(size)
