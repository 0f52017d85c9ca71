"""Choosing K with no truth, which the paper leaves open.

A logistic model says how likely a person is to put two pixels in one region. That gives each
candidate segmentation an expected Rand index, and the highest wins.
"""

import numpy as np

from cosegd.methods.kim2010.descriptors import unit

CANDIDATES = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 35, 40)
_SAMPLES_A_SIDE = 16
PAIRS = np.triu_indices(_SAMPLES_A_SIDE**2, 1)

# By the number of cues. `python -m benchmarks.segment fit` prints these from BSDS300's train split.
_COEFFICIENTS = {
    6: (0.29, 0.89, 1.23, -0.39, -0.13, -0.57),
    7: (-0.59, 0.48, 1.34, 0.32, -0.06, -0.42, 1.42),
}
_LEANING = 0.15  # toward fewer regions: it costs no Rand index, and lowers VoI


def sample_points(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of an even grid of pixels."""
    steps = 2 * np.indices((_SAMPLES_A_SIDE,) * 2).reshape(2, -1) + 1
    rows, columns = steps * np.array(shape[:2])[:, None] // (2 * _SAMPLES_A_SIDE)
    return rows, columns


def together(labels: np.ndarray) -> np.ndarray:
    """For each row of labels of the sample, which pairs it joins."""
    return labels[:, PAIRS[0]] == labels[:, PAIRS[1]]


def pair_cues(
    joined: np.ndarray,
    embedding: np.ndarray,
    positions: np.ndarray,
    lab: np.ndarray,
    descriptors: np.ndarray | None,
) -> np.ndarray:
    """(cues, pairs). `joined` is `together` of the candidates; the others have a row a pixel."""

    def cosine(vectors: np.ndarray) -> np.ndarray:
        return (unit(vectors) @ unit(vectors).T)[PAIRS]

    def distance(vectors: np.ndarray) -> np.ndarray:
        return np.linalg.norm(vectors[PAIRS[0]] - vectors[PAIRS[1]], axis=1)

    cues = [
        np.ones(joined.shape[1]),
        cosine(embedding),
        joined.mean(axis=0),
        distance(positions),
        np.log1p(distance(lab[:, :1])),
        np.log1p(distance(lab[:, 1:])),
    ]
    return np.array(cues if descriptors is None else [*cues, cosine(descriptors)])


def likeliest(joined: np.ndarray, cues: np.ndarray) -> int:
    """The candidate with the highest expected Rand index. Joining a pair gains 2p - 1."""
    log_odds = np.array(_COEFFICIENTS[len(cues)]) @ cues + _LEANING
    return int((joined @ np.tanh(log_odds / 2)).argmax())
