import numpy as np
import pytest
from PIL import Image

from memtax.core.errors import InputError
from memtax.media.read import InMemory, Trimmed, count_frames, first_frame, name_of
from tests.support.videos import encode_exact, noise, read_all

CLEAN = noise(6, 16, 12)


def test_frames_in_memory_are_read_and_left_as_they_are():
    source = InMemory(CLEAN.copy(), "the rollout")
    first_frame(source)[:] = 0
    assert np.array_equal(read_all(source), CLEAN)
    with pytest.raises(InputError, match="the rollout: has no frames"):
        count_frames(InMemory(CLEAN[:0], "the rollout"))


@pytest.mark.parametrize("count", [1, 4, 6, 9])
def test_any_source_can_be_trimmed(tmp_path, count):
    files = tuple(tmp_path / f"{index}.png" for index in range(len(CLEAN)))
    for path, frame in zip(files, CLEAN, strict=True):
        Image.fromarray(frame).save(path)
    video = encode_exact(tmp_path / "clip.mp4", CLEAN)
    for source, name in ((video, video), (tmp_path, tmp_path), (files, tmp_path), (InMemory(CLEAN, "run"), "run")):
        assert np.array_equal(read_all(Trimmed(source, count)), CLEAN[:count])
        assert name_of(Trimmed(source, count)) == str(name)
