import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.cluster import KMeans

from cosegd.methods.kim2010.descriptors import unit
from cosegd.methods.kim2010.enlarging import enlarged
from cosegd.methods.kim2010.kmeans import centres_of, cluster
from cosegd.methods.kim2010.segmentation import Segmentation
from cosegd.methods.kim2010.settings import Clustering, Solving


def test_k_means_is_as_good_as_scikit_learns():
    random = np.random.default_rng(0)
    points = np.repeat(random.normal(size=(12, 5)), 30, axis=0) + random.normal(0, 0.2, (360, 5))
    points, weights = unit(points).astype(np.float32), random.integers(1, 99, 360).astype(float)
    labels, centres = cluster(points, weights, centres_of(points, weights, 8, Clustering()), 50)
    theirs = KMeans(8, n_init=4, random_state=0).fit(points, sample_weight=weights).inertia_
    assert weights @ ((points - centres[labels]) ** 2).sum(1) < 1.05 * theirs


@given(arrays(np.float32, (6, 2), elements=st.sampled_from([0, 1])), st.integers(1, 6))
def test_no_cluster_is_empty_even_among_equal_points(points, k):
    labels, _ = cluster(points, np.ones(6), centres_of(points, np.ones(6), k, Clustering()), 50)
    assert set(labels) == set(range(k))


@given(st.permutations(range(12)), st.integers(3, 20), st.integers(5, 20))
def test_enlarging_keeps_every_label(values, rows, columns):
    large = enlarged(np.array(values, np.uint8).reshape(3, 4), (rows, columns))
    assert large.shape == (rows, columns)
    assert set(large.ravel()) == set(values)


def test_an_enlarged_diagonal_has_smaller_stairs():
    small, truth = np.tri(20, dtype=np.uint8), np.tri(200, k=4, dtype=np.uint8)
    stairs = small.repeat(10, axis=0).repeat(10, axis=1)
    assert (enlarged(small, truth.shape) != truth).sum() < (stairs != truth).sum() / 2


def test_descriptors_decide_where_colour_cannot():
    stripes = np.repeat(np.arange(40)[None] // 4, 8, axis=0)
    grey = np.full((8, 40, 3), 128, np.uint8)
    patches = np.eye(2)[[[0] * 3 + [1] * 7]]
    layers = np.stack([stripes] * 3)
    assert np.bincount(Segmentation(grey, layers, None, Solving()).labels(2)[0]).tolist() == [
        20,
        20,
    ]
    assert np.array_equal(Segmentation(grey, layers, patches, Solving()).labels(2), stripes < 3)
