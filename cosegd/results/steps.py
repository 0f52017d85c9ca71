"""The steps that a cosegmentation recipe stored for one image, from its raw arrays."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from cosegd.methods.common.hierarchy import Hierarchy


def affinity(arrays: Mapping[str, np.ndarray]) -> sparse.csr_array:
    upper = arrays["affinity_weights"].astype(float), tuple(arrays["affinity_pairs"])
    W = sparse.csr_array(upper, (Hierarchy.from_arrays(arrays).starts[-1],) * 2)
    return W + W.T


def constraints(arrays: Mapping[str, np.ndarray]) -> sparse.csr_array:
    hierarchy = Hierarchy.from_arrays(arrays)
    if "leaf_colours" in arrays:
        from cosegd.methods.kim2012.affinities import layer_constraints

        return layer_constraints(hierarchy)
    return hierarchy.constraints()


def descriptors(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    hierarchy = Hierarchy.from_arrays(arrays)
    if "leaf_colours" in arrays:
        from cosegd.methods.kim2012.histograms import pooled

        return pooled(hierarchy, arrays["leaf_colours"])
    from cosegd.methods.semantic.scene import Scene

    scene = Scene(arrays)
    return np.concatenate([scene.descriptors(layer) for layer in range(len(hierarchy.layers))])
