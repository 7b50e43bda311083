import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from memtax.core.errors import InputError
from memtax.media.arrays import KEYWORD_FIX, as_frames
from tests.support.videos import noise

CLEAN = noise(5, 12, 8)
TENSOR = torch.from_numpy(CLEAN)
IMAGES = [Image.fromarray(frame) for frame in CLEAN]
FORMS = {
    "run": CLEAN,
    "batch of one": CLEAN[None],
    "frames first": TENSOR.permute(0, 3, 1, 2),
    "channels first": TENSOR.permute(3, 0, 1, 2),
    "batch, channels first": TENSOR.permute(3, 0, 1, 2)[None],
    "images": IMAGES,
    "images with alpha": [image.convert("RGBA") for image in IMAGES],
    "a pipeline's batch of images": [IMAGES],
    "tensors": tuple(TENSOR.permute(0, 3, 1, 2)),
    "mixed": [IMAGES[0], CLEAN[1], TENSOR[2:3].permute(0, 3, 1, 2), CLEAN[3:]],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("output_range", [None, (-1, 1)])
def test_each_form_gives_the_same_frames(form, output_range):
    frames = as_frames(FORMS[form], output_range)
    assert (frames.dtype, frames.flags.c_contiguous) == (np.uint8, True)
    assert np.array_equal(frames, CLEAN)


def test_one_frame_and_three_frames():
    for one in (CLEAN[0], IMAGES[0], TENSOR[0].permute(2, 0, 1)):
        assert np.array_equal(as_frames(one), CLEAN[:1])
    assert np.array_equal(as_frames(CLEAN[:3, :3]), CLEAN[:3, :3])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("black", "white"), [(0, 1), (-1, 1), (0, 255)])
def test_every_level_comes_back_from_floats(dtype, black, white):
    levels = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 16, 16, 3)
    assert np.array_equal(as_frames((black + levels / 255 * (white - black)).astype(dtype), (black, white)), levels)


def test_a_bfloat16_tensor_in_a_graph():
    output = (TENSOR / 127.5 - 1).requires_grad_().bfloat16().permute(3, 0, 1, 2)[None]
    assert np.abs(as_frames(output, (-1, 1)).astype(int) - CLEAN).max() <= 1


def test_overshoot_is_clamped():
    floats, expected = CLEAN / 255, CLEAN.copy()
    floats[0], floats[1], floats[2, 0, 0] = 1.05, -0.05, 1.6
    expected[0], expected[1], expected[2, 0, 0] = 255, 0, 255
    assert np.array_equal(as_frames(floats, (0, 1)), expected)


@pytest.mark.parametrize(
    ("value", "output_range", "cause"),
    [
        (CLEAN / 255, None, r"float64, with values from 0 to 1.*`output_range = \[0, 1\]`"),
        (CLEAN.astype(np.int64), None, "int64.*output_range"),
        (CLEAN / 127.5 - 1, (0, 1), r"from -1 to 1.*far outside output_range \[0, 1\]"),
        (CLEAN * 1.0, (-1, 1), "far outside"),
        (np.where(CLEAN == 7, np.nan, 0), (0, 1), "NaN"),
        (np.where(CLEAN == 7, -np.inf, 0), (0, 1), "infinity"),
        (CLEAN / 255, (1, 1), "black and white"),
        (CLEAN > 0, (0, 1), "dtype bool"),
        (TENSOR[:3].permute(0, 3, 1, 2), None, "either 3"),
        (np.stack([CLEAN, CLEAN]), None, r"\(2, 5, 8, 12, 3\).*one video"),
        (np.zeros((3, 8, 12, 4), np.uint8), None, "Expected RGB"),
        (CLEAN[..., 0], None, "Expected RGB"),
        (CLEAN[:, :0], None, "Expected RGB"),
        ([CLEAN[0], CLEAN[0, :6]], None, "from 12×8 to 12×6"),
        (Image.new("I;16", (8, 8)), None, "mode I;16"),
        ([], None, "empty"),
        ({"frames": CLEAN}, None, "type dict"),
        ("video.mp4", None, "type str"),
    ],
)
def test_what_is_doubtful_is_refused(value, output_range, cause):
    with pytest.raises(InputError, match=cause):
        as_frames(value, output_range)


def test_the_caller_words_the_fix():
    with pytest.raises(InputError, match=r"Pass `output_range=\(0, 1\)`"):
        as_frames([CLEAN / 255], fix=KEYWORD_FIX)


def test_it_imports_only_numpy():
    code = "import sys, memtax.media.arrays; sys.exit(bool({'torch', 'PIL', 'av'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
