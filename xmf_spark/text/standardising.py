"""Bringing an encoder's output to the one scale that the rating models expect."""

import numpy as np

# Smaller differences between users are rounding error.
_NEGLIGIBLE = 1e-5


def centre_and_scale(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`(codes - centre) * scale` has mean 0 and variance 1. A constant column becomes 0."""
    codes = codes.astype(np.float64)
    spread = codes.std(axis=0)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > _NEGLIGIBLE)
    return codes.mean(axis=0).astype(np.float32), scale.astype(np.float32)
