"""What a rollout may yield."""

import numpy as np
import pytest
from PIL import Image

from memtax.media.arrays import KEYWORD_FIX
from memtax.models.process.frames import WrongFrames, checked

VIDEO = np.random.default_rng(0).integers(0, 256, (9, 6, 8, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    "pieces",
    [
        [VIDEO[:4], VIDEO[:0], VIDEO[4:]],
        VIDEO,
        [Image.fromarray(frame) for frame in VIDEO],
        [VIDEO.transpose(3, 0, 1, 2)[None] / 127.5 - 1],
    ],
)
def test_frames_come_in_any_form(pieces):
    assert np.array_equal(np.concatenate(list(checked(pieces, 9, output_range=(-1, 1)))), VIDEO)


def test_the_tail_is_dropped_and_counted():
    frames = checked([VIDEO[:4], VIDEO[4:7], VIDEO[7:]], 5, trim_tail=True)
    assert np.array_equal(np.concatenate(list(frames)), VIDEO[:5])
    assert frames.trimmed == 4


@pytest.mark.parametrize(
    ("pieces", "keywords", "words"),
    [
        ([VIDEO, VIDEO[:3]], {}, "12 frames so far. Expected 9 in all. .* add `trim_tail = true`"),
        ([VIDEO, VIDEO[:3]], {"fix": KEYWORD_FIX}, "pass `trim_tail=True`"),
        ([VIDEO[:8]], {"trim_tail": True}, "8 frames. Expected 9"),
        ([VIDEO / 255], {}, r"Add `output_range = \[0, 1\]`"),
        ([VIDEO[:4], VIDEO[4:, ::2]], {}, r"\(3, 8, 3\). Expected \(6, 8, 3\)"),
        (None, {}, "returned NoneType"),
        ("out.mp4", {}, "returned str"),
    ],
)
def test_anything_else_is_refused_with_the_fix(pieces, keywords, words):
    with pytest.raises(WrongFrames, match=words):
        list(checked(pieces, 9, **keywords))
