"""What a user could run in place of cosegd, one image at a time."""

from pathlib import Path

import cv2
import numpy as np
from scipy import linalg, ndimage

from cosegd.image.picture import Picture
from cosegd.methods.common.smoothing import full_size_mask, smooth_along_edges
from cosegd.methods.semantic.patches import unit
from cosegd.models.backbone.tokens import tokens_of

PEER_PATCHES = 784
_WEAK = 1e-5
_BOX_MARGIN = 1 / 6
_GRABCUT_ROUNDS = 5


def tokencut(picture: Picture, graph: Path, tau: float = 0.5) -> np.ndarray:
    """Wang et al. 2022: a normalized cut of the patches, joined where their cosine is over tau.

    The object is the connected piece, on one side of the second eigenvector's mean, that holds
    its largest magnitude. An edge-aware smoother stands in for the paper's bilateral solver.
    Its tau of 0.2 is for DINO's keys; on these tokens 0.5 scores far better.
    """
    patches = tokens_of(graph, picture, PEER_PATCHES).patches
    features = unit(patches.reshape(-1, patches.shape[2]))
    W = np.where(features @ features.T > tau, 1, _WEAK).astype(np.float32)
    scale = W.sum(axis=1) ** -0.5
    second = len(W) - 2
    vector = scale * linalg.eigh(scale[:, None] * W * scale, subset_by_index=[second] * 2)[1][:, 0]
    seed = np.abs(vector).argmax()
    side = (vector > vector.mean()) == (vector[seed] > vector.mean())
    pieces = ndimage.label(side.reshape(patches.shape[:2]))[0]
    coarse = np.where(pieces == pieces.flat[seed], 1, -1).astype(np.float32)
    score = smooth_along_edges(cv2.resize(coarse, picture.rgb.shape[1::-1]), picture.rgb)
    return full_size_mask(score, picture.shape)


def grabcut(picture: Picture) -> np.ndarray:
    """OpenCV's, from a centred box of two thirds of each side."""
    rows, columns = picture.rgb.shape[:2]
    x, y = round(columns * _BOX_MARGIN), round(rows * _BOX_MARGIN)
    labels, box = np.zeros((rows, columns), np.uint8), (x, y, columns - 2 * x, rows - 2 * y)
    cv2.setRNGSeed(0)
    cv2.grabCut(picture.rgb, labels, box, None, None, _GRABCUT_ROUNDS, cv2.GC_INIT_WITH_RECT)
    inside = np.isin(labels, (cv2.GC_FGD, cv2.GC_PR_FGD))
    return full_size_mask(np.where(inside, 1, -1).astype(np.float32), picture.shape)
