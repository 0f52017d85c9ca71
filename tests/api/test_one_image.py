import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from scipy import io
from skimage import data

import cosegd
from cosegd.errors import ImageError, UsageError
from cosegd.evaluation.region_metrics import Partition, region_scores
from cosegd.methods.kim2010.settings import Choosing

PHOTO = data.coffee()[::4, ::4]
COLOURS = np.array([(30, 120, 40), (220, 220, 60), (40, 40, 200)], np.uint8)


def scene(scale=1):
    """A bar and a disc on a field, numbered by area."""
    y, x = (np.indices((60 * scale, 90 * scale)) + 0.5) / scale
    return np.where(x < 20, 1, 2 * (np.hypot(y - 30, x - 60) < 15))


@pytest.mark.parametrize("solver", ["reduced", "exact"])
@pytest.mark.parametrize("layer", [0, 2])
def test_plain_shapes_are_found_through_noise(solver, layer):
    noise = np.random.default_rng(0).integers(0, 4, (60, 90, 3), np.uint8)
    labels = cosegd.segment(COLOURS[scene()] + noise, 3, solver=solver, layer=layer)
    assert np.array_equal(labels, scene())


def test_auto_finds_how_many_there_are():
    assert np.array_equal(cosegd.segment(COLOURS[scene()]), scene())


def test_a_large_image_comes_back_at_its_own_size():
    labels = cosegd.segment(Image.fromarray(COLOURS[scene(20)]), 3)
    assert (labels == scene(20)).mean() > 0.995


def test_each_k_gives_that_many_labels_whatever_else_is_asked():
    maps = cosegd.segment(PHOTO, [7, 1, 256, 30])
    assert [len(np.unique(labels)) for labels in maps] == [7, 1, 256, 30]
    assert np.array_equal(maps[0], cosegd.segment(PHOTO, 7))
    assert np.all(np.diff(np.bincount(maps[3].ravel())) <= 0)


def test_the_layers_agree_with_the_pixels_but_are_coarser():
    pixels, regions = (cosegd.segment(PHOTO, 8, layer=layer) for layer in (0, 3))
    assert 0.9 < (pixels == regions).mean() < 1


@pytest.mark.parametrize("solver", ["reduced", "exact"])
def test_a_pixel_is_most_akin_to_its_own_shape(solver):
    values = cosegd.affinity(COLOURS[scene()], 60, 25, solver=solver)
    assert values[scene() == 2].min() > 10 * values[scene() != 2].max() > 0


@given(
    arrays(
        np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=6), elements=st.integers(0, 255)
    ),
    st.sampled_from(["reduced", "exact"]),
)
def test_any_tiny_image_works(image, solver):
    labels = cosegd.segment(image, solver=solver)
    assert labels.shape == image.shape
    assert set(labels.ravel()) == set(range(labels.max() + 1))
    assert np.all(cosegd.affinity(image, 0, 0, solver=solver) > 0)


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 3000, 3), (3000, 2, 4), (40, 40)])
def test_one_colour_is_one_region(shape):
    image = np.zeros(shape, np.uint8)
    assert np.array_equal(cosegd.segment(image), np.zeros(shape[:2]))
    with pytest.raises(ImageError, match="can give at most 1"):
        cosegd.segment(image, 2)


def test_descriptors_work_on_degenerate_images():
    assert cosegd.segment(np.zeros((1, 1), np.uint8), descriptors=True).tolist() == [[0]]
    row = np.array([[0] * 600 + [255] * 400], np.uint8)
    assert np.mean(cosegd.segment(row, 2, descriptors=True) == row // 255) > 0.99


@pytest.mark.parametrize(
    "options",
    [
        *({"k": k} for k in (0, -1, 257, 2.0, True, None, "10", [], [3, 0])),
        {"layer": 4},
        {"solver": "fast"},
        {"weights": "somewhere"},
    ],
)
def test_a_wrong_call_is_refused(options):
    with pytest.raises(UsageError):
        cosegd.segment(PHOTO, **options)


def test_a_pixel_must_be_in_the_image():
    with pytest.raises(ImageError, match="outside this 150x100 image"):
        cosegd.affinity(PHOTO, 10, 100)
    with pytest.raises(UsageError):
        cosegd.affinity(PHOTO, -1, 0)


@pytest.mark.parametrize(("descriptors", "pri", "voi"), [(False, 0.82, 1.62), (True, 0.81, 1.68)])
def test_accuracy_on_photographs(shared, descriptors, pri, voi):
    best, auto = [], []
    for file in sorted(shared.glob("data/bsds300/images/train/*.jpg"))[::40]:
        truth = io.loadmat(shared / f"data/bsds300/groundTruth/train/{file.stem}.mat")
        humans = [Partition(each["Segmentation"][0, 0]) for each in truth["groundTruth"][0]]
        with Image.open(file) as image:
            maps = cosegd.segment(image, ["auto", *Choosing.candidates], descriptors=descriptors)
        scores = [region_scores(labels, humans) for labels in maps]
        best.append(max(scores))
        auto.append(scores[0].pri)
    found = np.mean(best, axis=0)
    assert found[0] > pri and found[1] < voi
    assert np.mean(auto) > pri - 0.03


@pytest.mark.parametrize("pattern", [np.bitwise_and, np.bitwise_xor], ids=["dots", "chessboard"])
def test_repeated_eigenvalues_give_repeatable_labels(pattern):
    image = (pattern(*np.indices((120, 120)) // 4 % 2) * 255).astype(np.uint8)
    first, second = (cosegd.segment(image, [2, 40, "auto"]) for _ in range(2))
    assert np.array_equal(first, second)
    assert [len(np.unique(labels)) for labels in first[:2]] == [2, 40]
