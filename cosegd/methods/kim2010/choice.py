"""Choosing K with no truth, which the paper leaves open.

A logistic model says how likely a person is to put two pixels in one region. That gives each
candidate segmentation an expected Rand index, and the highest wins.
"""

import numpy as np

from cosegd.methods.kim2010.descriptors import unit
from cosegd.methods.kim2010.settings import Choosing


def sample_points(shape: tuple[int, ...], side: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of an even grid of `side` x `side` pixels."""
    steps = 2 * np.indices((side,) * 2).reshape(2, -1) + 1
    rows, columns = steps * np.array(shape[:2])[:, None] // (2 * side)
    return rows, columns


def together(labels: np.ndarray) -> np.ndarray:
    """For each row of labels of the sample, which pairs it joins."""
    first, second = np.triu_indices(labels.shape[1], 1)
    return labels[:, first] == labels[:, second]


def pair_cues(
    joined: np.ndarray,
    embedding: np.ndarray,
    positions: np.ndarray,
    lab: np.ndarray,
    descriptors: np.ndarray | None,
) -> np.ndarray:
    """(cues, pairs). `joined` is `together` of the candidates; the others have a row a pixel."""
    pairs = np.triu_indices(len(positions), 1)

    def cosine(vectors: np.ndarray) -> np.ndarray:
        return (unit(vectors) @ unit(vectors).T)[pairs]

    def distance(vectors: np.ndarray) -> np.ndarray:
        return np.linalg.norm(vectors[pairs[0]] - vectors[pairs[1]], axis=1)

    cues = [
        np.ones(joined.shape[1]),
        cosine(embedding),
        joined.mean(axis=0),
        distance(positions),
        np.log1p(distance(lab[:, :1])),
        np.log1p(distance(lab[:, 1:])),
    ]
    return np.array(cues if descriptors is None else [*cues, cosine(descriptors)])


def most_likely(joined: np.ndarray, cues: np.ndarray, settings: Choosing) -> int:
    """The K with the highest expected Rand index. Joining a pair gains 2p - 1."""
    described = len(cues) > len(settings.coefficients)
    coefficients = settings.described_coefficients if described else settings.coefficients
    log_odds = np.array(coefficients) @ cues + settings.bias
    return settings.candidates[(joined @ np.tanh(log_odds / 2)).argmax()]
