"""Seeded pictures that differ in colour and structure, so that a network tells them apart."""

import numpy as np


def pictures(count: int, side: int, seed: int) -> np.ndarray:
    """Whole numbers from 0 to 255, as float32 of shape [count, side, side, 3]."""
    random = np.random.default_rng(seed)
    rows, columns = np.mgrid[:side, :side][..., None] / side
    batch = []
    for _ in range(count):
        picture = random.uniform(60, 200, 3) + random.normal(0, 12, (side, side, 3))
        for scale in (4, 16, 64):
            down, across, phase = random.normal(0, scale, (3, 3))
            picture += random.uniform(10, 40, 3) * np.sin(down * rows + across * columns + phase)
        batch.append(picture)
    return np.clip(batch, 0, 255).round().astype(np.float32)
