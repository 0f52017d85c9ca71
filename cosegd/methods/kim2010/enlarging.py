"""Label maps at an image's own size."""

import numpy as np

from cosegd.methods.common.compiled import compiled


def enlarged(labels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Each pixel takes the label with the most bilinear weight, so borders have no stairs."""
    if labels.shape == shape:
        return labels
    sides = list(zip(labels.shape, shape, strict=True))
    down, across = (np.clip((np.arange(n) + 0.5) * m / n - 0.5, 0, m - 1) for m, n in sides)
    large = _vote(labels, down, across)
    # A label of a single pixel could lose every vote.
    large[np.ix_(*((2 * np.arange(m) + 1) * n // (2 * m) for m, n in sides))] = labels
    return large


@compiled()
def _vote(labels: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    large = np.empty((len(down), len(across)), labels.dtype)
    for row, y in enumerate(down):
        above, below = labels[int(y)], labels[min(int(y) + 1, len(labels) - 1)]
        v = y - int(y)
        for column, x in enumerate(across):
            left, right = int(x), min(int(x) + 1, len(above) - 1)
            corners = above[left], above[right], below[left], below[right]
            winner = corners[0]
            if not winner == corners[1] == corners[2] == corners[3]:
                u, most = x - left, 0.0
                shares = (1 - v) * (1 - u), (1 - v) * u, v * (1 - u), v * u
                for label in corners:
                    votes = 0.0
                    for corner in range(4):
                        votes += shares[corner] * (corners[corner] == label)
                    if votes > most:
                        winner, most = label, votes
            large[row, column] = winner
    return large
