"""Section 3.2.2 of the 2012 paper: R, the links between the top layers of a group's images."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from scipy import sparse

from cosegd.methods.kim2012.affinities import chi_square
from cosegd.methods.kim2012.histograms import Regions

Spread = Callable[[np.ndarray], float]  # gives a sigma, from one kind of distance


def mean_square(distances: np.ndarray) -> float:
    return float(np.mean(distances**2))


def region_similarity(
    colour: np.ndarray, texture: np.ndarray, geometry: np.ndarray, owners: np.ndarray, sigma: Spread
) -> np.ndarray:
    """Eqs. 8 and 9 without beta, for all pairs of rows, with the three lambdas at 1:

    exp(-chi2(H_i, H_j)^2 / sigma_H - chi2(S_i, S_j)^2 / sigma_S - |F_i - F_j|^2 / sigma_F).
    Each sigma is taken over the pairs whose `owners` differ.
    """
    apart = owners[:, None] != owners
    distances = (
        np.array([chi_square(row, colour) for row in colour]),
        np.array([chi_square(row, texture) for row in texture]),
        np.array([np.linalg.norm(row - geometry, axis=1) for row in geometry]),
    )
    return np.exp(-sum(each**2 / max(sigma(each[apart]), 1e-12) for each in distances))


def pair_links(similarity: np.ndarray, total_affinity: float, kept: float) -> np.ndarray:
    """Eq. 10 for two images: beta = (sum W^I + sum W^J) / (N_I x N_J), on the strongest `kept`."""
    strongest = similarity >= np.quantile(similarity, 1 - kept)
    return similarity * strongest * total_affinity / similarity.size


def group_links(
    images: Sequence[Regions], totals: Sequence[float], sigma: Spread, kept: float
) -> sparse.csr_array:
    """R of eq. 7: symmetric, over all the images' regions. `totals` holds each image's sum of W."""
    firsts = np.cumsum([0, *(len(image.colour) for image in images)])
    shape = (firsts[-1],) * 2
    if len(images) < 2:
        return sparse.csr_array(shape)
    tops = [np.arange(*image.hierarchy.starts[-2:]) for image in images]
    owners = np.repeat(np.arange(len(images)), [len(top) for top in tops])
    rows = [
        (i.colour[top], i.texture[top], i.geometry[top])
        for i, top in zip(images, tops, strict=True)
    ]
    colour, texture, geometry = map(np.concatenate, zip(*rows, strict=True))
    similarity = region_similarity(colour, texture, geometry, owners, sigma)
    own = [slice(*np.searchsorted(owners, [index, index + 1])) for index in range(len(images))]
    upper = np.zeros_like(similarity)
    for i, j in combinations(range(len(images)), 2):
        upper[own[i], own[j]] = pair_links(similarity[own[i], own[j]], totals[i] + totals[j], kept)
    numbers = np.concatenate(tops) + firsts[owners]
    first, second = np.nonzero(upper)
    R = sparse.csr_array((upper[first, second], (numbers[first], numbers[second])), shape)
    return R + R.T
