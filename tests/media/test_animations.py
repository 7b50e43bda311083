import av
import numpy as np
import pytest
from PIL import Image

from memtax.media import limits
from memtax.media.read import count_frames
from tests.support.videos import animate, assert_refused, noise, read_all

CLEAN = np.repeat(noise(1, 32, 16) // 128 * 200, 6, axis=0)
for _index, _frame in enumerate(CLEAN):
    _frame[5:9, _index * 4 : _index * 4 + 4] = (10, 99, 250)


@pytest.mark.parametrize("duration", [0, 60, 1000 / 16, 1000 / 24, [50, 80, 200, 50, 130, 50]])
@pytest.mark.parametrize("suffix", ["webp", "png", "apng", "gif"])
def test_an_animation_gives_its_frames(tmp_path, suffix, duration):
    assert np.array_equal(read_all(animate(tmp_path / f"clip.{suffix}", CLEAN, duration)), CLEAN)


@pytest.mark.parametrize("rate", [8, 16, 24, 30, 60])
@pytest.mark.parametrize(("suffix", "pix_fmt"), [("apng", "rgb24"), ("gif", "rgb8")])
def test_ffmpegs_rounded_delays_are_not_taken_for_merged_frames(tmp_path, suffix, pix_fmt, rate):
    frames = CLEAN[[0, 0, 0, 1, 2, 3, 4, 5, 5]]
    with av.open(tmp_path / f"clip.{suffix}", "w") as file:
        stream = file.add_stream(suffix, rate=rate, width=32, height=16, pix_fmt=pix_fmt)
        for frame in (*(av.VideoFrame.from_ndarray(pixels, format="rgb24") for pixels in frames), None):
            file.mux(stream.encode(frame))
    read = read_all(tmp_path / f"clip.{suffix}")
    assert len(read) == len(frames)
    assert suffix == "gif" or np.array_equal(read, frames)


def test_a_pngs_fallback_picture_is_no_frame(tmp_path):
    assert np.array_equal(read_all(animate(tmp_path / "clip.png", CLEAN, default_image=True)), CLEAN[1:])


@pytest.mark.parametrize("duration", [60, 1000 / 16, 1000 / 24, 1000 / 30])
@pytest.mark.parametrize("order", [[0] * 9 + [1, 2, 3], [0, 1, 1, 2, 3], [0, 1, 2, 3, 3, 3]], ids=["0", "1", "3"])
@pytest.mark.parametrize("suffix", ["gif", "webp", "png"])
def test_merged_frames_are_refused(tmp_path, suffix, order, duration):
    path = animate(tmp_path / f"clip.{suffix}", CLEAN[order], duration)
    with Image.open(path) as image:
        assert image.n_frames == 4
    cause = rf"frame {max(order, key=order.count)} lasts \d+ ms.*equal frames were probably merged"
    assert_refused(path, cause)
    assert_refused(path, cause, count_frames)


@pytest.mark.parametrize("suffix", ["webp", "png"])
def test_a_cut_is_never_a_shorter_animation(tmp_path, suffix):
    path = animate(tmp_path / f"clip.{suffix}", CLEAN)
    data = path.read_bytes()
    for cut in range(70, len(data), 23):
        path.write_bytes(data[:cut])
        assert_refused(path, "truncated or damaged", count_frames)
    path.write_bytes(data[: len(data) * 3 // 4].ljust(len(data), b"\0"))
    assert_refused(path, "truncated or damaged", count_frames)


def test_limits_hold_for_animations(tmp_path, monkeypatch):
    path = animate(tmp_path / "clip.webp", CLEAN)
    monkeypatch.setattr(limits, "MAX_SIDE", 31)
    assert_refused(path, "32×16 is past the limit")
    monkeypatch.setattr(limits, "MAX_FRAMES", 5)
    assert_refused(path, "limit of 5 frames", count_frames)
