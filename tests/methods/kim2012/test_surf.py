import cv2
import numpy as np
import pytest
from skimage import data

from cosegd.methods.kim2012.settings import Surf
from cosegd.methods.kim2012.surf import descriptors, keypoints

PHOTO = cv2.resize(data.camera(), (256, 256), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("deviation", [3, 5, 9])
def test_a_blob_is_found_at_its_centre_with_a_scale_that_follows_its_size(deviation):
    y, x = np.indices((90, 120))
    blob = 200 * np.exp(-((y - 41) ** 2 + (x - 66) ** 2) / (2 * deviation**2))
    row, column, scale = keypoints(blob, Surf())[0]
    assert (row, column) == pytest.approx((41, 66), abs=0.6)
    assert scale == pytest.approx(0.7 * deviation, rel=0.15)


def test_a_flat_image_has_no_points_and_no_texture():
    flat = np.full((30, 40), 77.3)
    assert descriptors(flat, keypoints(flat, Surf())).shape == (0, 64)
    assert not descriptors(flat, np.array([[0, 39, 1.2]])).any()


@pytest.mark.parametrize(("degrees", "zoom"), [(90, 1), (35, 1), (0, 0.7)])
def test_descriptors_match_after_a_turn_a_zoom_and_a_change_of_light(degrees, zoom):
    move = cv2.getRotationMatrix2D((127.5, 127.5), degrees, zoom)
    moved = 0.7 * cv2.warpAffine(PHOTO, move, (256, 256), borderMode=cv2.BORDER_REPLICATE) + 30
    points, others = keypoints(PHOTO, Surf(most_keypoints=100)), keypoints(moved, Surf())
    matches = (descriptors(PHOTO, points) @ descriptors(moved, others).T).argmax(axis=1)
    expected = points[:, 1::-1] @ move[:, :2].T + move[:, 2]
    assert np.mean(np.linalg.norm(others[matches, 1::-1] - expected, axis=1) < 3) > 0.45
