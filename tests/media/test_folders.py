import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from memtax.core.errors import InputError
from memtax.media.folders import frame_files
from memtax.media.read import lazy_frames
from tests.support.videos import assert_refused, noise, read_all

CLEAN = noise(12, 6, 4)


def fill(folder, names):
    for name, frame in zip(names, CLEAN, strict=False):
        Image.fromarray(frame).save(folder / name, "PNG")
    return folder


@pytest.mark.parametrize("start", [0, 1, 1195])
@pytest.mark.parametrize(
    "pattern",
    [
        "{}.png",
        "{:04d}.png",
        "frame_{:04d}.jpg",
        "NewLevelSequence12.{:04d}.jpg",
        "NewLevelSequence_test.{:04d}.jpg",
        "Cam2 take ({}).JPEG",
        "{}_rgb_720p.PNG",
        "100%: 帧{}.png",
    ],
)
def test_frames_come_in_the_order_of_their_numbers(tmp_path, pattern, start):
    assert np.array_equal(read_all(fill(tmp_path, map(pattern.format, range(start, start + 12)))), CLEAN)


@pytest.mark.parametrize(
    "names",
    [
        ["99966533.png", "99999900.png", "100033267.png", "100100000.png"],
        ["1305031102.975304.png", "1305031103.011275.png", "1305031103.043211.png"],
        ["9.96667.png", "10.000000.png", "10.033333.png"],
        ["1.png", "6.png", "11.png"],
    ],
)
def test_time_stamps_and_even_steps_may_skip(tmp_path, names):
    assert np.array_equal(read_all(fill(tmp_path, names)), CLEAN[: len(names)])


def test_other_files_are_passed_over(tmp_path):
    fill(tmp_path, ["0.png", "1.PNG", "2.jpg"])
    for name in (".DS_Store", "._0.png", "._3.png", "Thumbs.db", "input.png", "poses.json", "preview.mp4", "1.mp4"):
        (tmp_path / name).write_bytes(b"\0\5\26\7")
    (tmp_path / "3.png").mkdir()
    assert np.array_equal(read_all(tmp_path), CLEAN[:3])


def test_a_folder_of_one_frame(tmp_path):
    assert np.array_equal(read_all(fill(tmp_path, ["clip3_0000.png"])), CLEAN[:1])


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["0.png", "1.png", "3.png", "9.png"], "missing 2, 4 to 8"),
        (["1.png", "01.png", "2.png"], r"duplicate frame numbers: 1 \(01.png, 1.png\)"),
        (["1.png", "2.png", "2.jpg"], r"duplicate frame numbers: 2 \(2.jpg, 2.png\)"),
        (["0.png", "1.png", "cover.png"], "unlike cover.png"),
        (["0.png", "1.png", "1 (1).png"], r"unlike 1 \(1\).png"),
        (["rgb_0.png", "rgb_1.png", "depth_0.png"], "unlike depth_0.png"),
        (["cam0_0.png", "cam0_1.png", "cam1_0.png"], "more than one number changes"),
        (["first.png", "last.png"], "no frame numbers"),
        (["still.png"], "no frame numbers"),
        (["input.png", "video.mp4"], "Name the video itself: video.mp4"),
        (["0.png", "video.mp4"], "Name the video itself: video.mp4"),
        (["take_1.png", "take_2.png", "take_1.mp4", "take_2.mp4"], "itself: take_1.mp4, take_2.mp4"),
        (["take_1.png", "take_2.png", "take_3.png", "take_1.mp4", "take_2.mp4"], "itself: take_1.mp4, take_2.mp4"),
        (["thumb_1.jpg", "thumb_2.jpg", "a.mp4", "b.webm"], "itself: a.mp4, b.webm"),
        (["video.mp4"], "Name the video itself: video.mp4"),
        ([".hidden.png"], "holds no frames"),
    ],
)
def test_a_doubtful_series_is_refused(tmp_path, names, cause):
    assert_refused(fill(tmp_path, names), cause)


def test_mixed_sizes_are_named(tmp_path):
    Image.new("RGB", (4, 6)).save(fill(tmp_path, ["0.png", "1.png"]) / "2.png")
    assert_refused(tmp_path, r"2\.png: mixed frame sizes: it is 4×6, but 0\.png is 6×4")


def test_a_link_to_nothing_is_not_a_shorter_series(tmp_path):
    (fill(tmp_path, ["0.png", "1.png"]) / "2.png").symlink_to("gone")
    assert_refused(tmp_path, r"2\.png: no such file")


def test_a_frame_is_read_only_when_asked_for(tmp_path):
    fill(tmp_path, ["0.png", "1.png", "2.png"])
    (tmp_path / "1.png").write_bytes((tmp_path / "1.png").read_bytes()[:-30])
    _, broken, last = lazy_frames(tmp_path)
    assert np.array_equal(last(), CLEAN[2])
    with pytest.raises(InputError, match=r"1\.png: truncated"):
        broken()


def test_listed_files_keep_their_order(tmp_path):
    fill(tmp_path, ["a.png", "b.png"])
    assert np.array_equal(read_all(tuple(tmp_path / f"{name}.png" for name in "bab")), CLEAN[[1, 0, 1]])
    with pytest.raises(InputError, match="empty"):
        read_all(())


@given(
    st.lists(st.sampled_from(["a", "Take", "7_", "01.", "3-", " "]), max_size=4).map("".join),
    st.sampled_from(["", "_v2", ".rgb"]),
    st.integers(0, 5),
    st.integers(0, 1000),
    st.integers(3, 15),
)
def test_any_series_is_ordered_and_any_gap_is_named(prefix, ending, padding, start, count):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{prefix}{start + index:0{padding}}{ending}.png") for index in range(count)]
        for path in paths:
            path.touch()
        assert frame_files(Path(folder)) == paths
        paths[count // 2].unlink()
        assert_refused(Path(folder), rf"missing {start + count // 2}\.", frame_files)
