import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from memtax.core.errors import InputError
from memtax.media.read import count_frames, read_frames
from tests.support.videos import assert_refused, noise, read_all

CLEAN = noise(5, 12, 8)
SAVERS = [("npy", np.save), ("npz", np.savez), ("npz", np.savez_compressed)]


@pytest.mark.parametrize(("suffix", "save"), SAVERS)
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2), (3, 0, 1, 2)])
def test_each_saved_form_gives_the_same_frames(tmp_path, suffix, save, order, axes):
    for array in (CLEAN.transpose(axes), CLEAN.transpose(axes)[None]):
        save(tmp_path / f"clip.{suffix}", array.copy(order))
        assert np.array_equal(read_all(tmp_path / f"clip.{suffix}"), CLEAN)


def test_the_frames_are_found_among_other_arrays(tmp_path):
    np.savez(
        tmp_path / "clip.npz", poses=np.zeros((1, 5, 3, 4)), rgb=CLEAN, depth=CLEAN[..., 0], input=CLEAN[0], fps=16
    )
    assert np.array_equal(read_all(tmp_path / "clip.npz"), CLEAN)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"pred": CLEAN, "gt": CLEAN / 255}, r"2 videos among its arrays \(pred \(5, 8, 12, 3\), gt "),
        ({"poses": np.zeros((5, 4, 4)), "fps": 16}, "no videos among"),
        ({"poses": np.zeros((5, 4, 4))}, r"shape \(5, 4, 4\)"),
        ({"frames": CLEAN / 255}, "dtype float64.*Save them as uint8"),
        ({"frames": CLEAN.astype(object)}, "dtype object"),
        ({"frames": CLEAN[:0]}, "has no frames"),
        ({"frames": np.zeros((1, 1, 20_000, 3), np.uint8)}, "past the limit"),
    ],
)
def test_a_doubtful_file_is_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "clip.npz", **arrays)
    assert_refused(tmp_path / "clip.npz", cause, count_frames)


@pytest.mark.parametrize(("suffix", "save"), SAVERS)
def test_a_cut_is_never_a_shorter_array(tmp_path, suffix, save):
    path = tmp_path / f"clip.{suffix}"
    save(path, CLEAN)
    data = path.read_bytes()
    for cut in (20, len(data) // 2, len(data) - CLEAN[0].size, len(data) - 1):
        path.write_bytes(data[:cut])
        assert_refused(path, "truncated or damaged", count_frames)


@given(st.sampled_from(SAVERS), st.integers(-150, 200), st.binary(min_size=1, max_size=4))
def test_changed_headers_give_frames_or_a_message(tmp_path_factory, saver, start, junk):
    path = tmp_path_factory.getbasetemp() / f"changed.{saver[0]}"
    saver[1](path, CLEAN)
    data = bytearray(path.read_bytes())
    data[start : start + len(junk)] = junk
    path.write_bytes(data)
    try:
        frames = list(read_frames(path))
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert count_frames(path) == len(frames)


def test_a_long_file_is_read_a_frame_at_a_time(tmp_path):
    np.savez_compressed(tmp_path / "clip.npz", np.zeros((200, 128, 128, 3), np.uint8))
    tracemalloc.start()
    count = sum(1 for _ in read_frames(tmp_path / "clip.npz"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 200
    assert peak < 20 * 128 * 128 * 3


def test_a_saved_tensor_and_an_archive_are_named_as_such(tmp_path):
    torch.save(torch.from_numpy(CLEAN), tmp_path / "clip.pt")
    assert_refused(tmp_path / "clip.pt", r"a PyTorch .*numpy\.save")
    assert_refused((tmp_path / "clip.pt").rename(tmp_path / "clip.zip"), "an archive. Unpack it")
