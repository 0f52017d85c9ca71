import numpy as np
import pytest

from cosegd.methods.common.hierarchy import Hierarchy
from cosegd.methods.kim2012 import histograms
from cosegd.methods.kim2012.codebooks import learn_codebook, nearest_words
from cosegd.methods.kim2012.contours import to_lab
from cosegd.methods.kim2012.settings import Histograms


def test_the_colour_pyramid_has_1008_bins_and_knows_where_a_colour_is():
    rgb = np.zeros((8, 8, 3), np.uint8)
    rgb[:4, 4:] = 255
    pyramid = histograms.colour_pyramid(to_lab(rgb), Histograms())
    assert pyramid.shape == (1008,)
    cells = 9 * pyramid[:336].reshape(21, 16)  # of L; three channels and three levels share 1
    assert cells[0, [0, 15]] == pytest.approx([0.75, 0.25])
    assert cells[1:5, 15] == pytest.approx([0, 0.25, 0, 0])


def test_the_gradient_pyramid_has_680_bins_and_tells_orientations_apart():
    ramp = np.tile(np.arange(16, dtype=np.float32), (16, 1))
    across, down = (histograms.gradient_pyramid(x, Histograms()) for x in (ramp, ramp.T.copy()))
    assert across.shape == (680,)
    assert across.reshape(-1, 8).sum(axis=0) == pytest.approx(np.eye(8)[0])
    assert down.reshape(-1, 8).sum(axis=0) == pytest.approx(np.eye(8)[4])


def test_a_regions_histograms_are_those_of_its_pixels():
    leaves = np.repeat([[0] * 8 + [1] * 24], 8, axis=0)
    hierarchy = Hierarchy(leaves, np.array([[0, 1], [0, 0]]))
    words = histograms.word_histograms(hierarchy, np.array([0, 1, 1, 2]), 3, 8)
    assert words == pytest.approx(np.array([[1, 0, 0], [0, 2 / 3, 1 / 3], [0.25, 0.5, 0.25]]))
    lab = to_lab(np.dstack([leaves * 255] * 3))
    colour = 3 * histograms.pooled(hierarchy, histograms.leaf_colours(leaves, lab, Histograms()))
    assert colour[:, [0, 31, 48, 80]].tolist() == [[1, 0, 1, 1], [0, 1, 1, 1], [0.25, 0.75, 1, 1]]


def test_geometry_is_the_centroid_and_the_eccentricity():
    leaves = np.repeat([[0] * 4 + [1] * 8], 4, axis=0)
    square, oblong = histograms.geometry(Hierarchy(leaves, np.array([[0, 1]])))
    assert square == pytest.approx([2 / 12, 0.5, 0], abs=1e-6)
    assert oblong == pytest.approx([8 / 12, 0.5, (1 - 15 / 63) ** 0.5])


@pytest.mark.filterwarnings("error")
def test_a_codebook_finds_the_clusters_and_survives_too_few_vectors():
    vectors = np.array([[0, 0], [0, 2], [10, 0], [10, 2], [10, 4]])
    assert sorted(learn_codebook(vectors, 2, 8).tolist()) == [[0, 1], [10, 2]]
    words = learn_codebook(vectors, 8, 8)
    assert np.array_equal(words[nearest_words(vectors, words)], vectors)
    assert learn_codebook(vectors[:0], 8, 8).shape == (8, 2)
    assert learn_codebook(np.ones((50, 2)), 8, 8).tolist() == [[1, 1]] * 8
