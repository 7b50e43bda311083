import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from memtax.models.toys.warp import Texture, shrink, to_frame

PICTURE = np.random.default_rng(0).integers(0, 256, (45, 70, 3), dtype=np.uint8)


def test_sampling_matches_scipy_inside_and_past_the_edges():
    x, y = np.random.default_rng(1).integers(-48, 75 * 16, (2, 4000)).astype(np.float32) / 16
    [colours] = to_frame(Texture(PICTURE).sample(x, y), len(x), 1)
    for channel in range(3):
        expected = map_coordinates(PICTURE[..., channel].astype(float), [y - 0.5, x - 0.5], order=1, mode="nearest")
        assert np.abs(colours[:, channel] - expected).max() <= 0.5


@pytest.mark.parametrize(("side", "size"), [(14, (14, 9)), (31, (31, 20))])
def test_shrinking_matches_opencv(side, size):
    expected = cv2.resize(PICTURE, size, interpolation=cv2.INTER_AREA)
    assert np.abs(shrink(PICTURE, side).astype(int) - expected).max() <= 1
