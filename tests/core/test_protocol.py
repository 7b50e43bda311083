from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtax.core.camera import Lens, hold_last, relative_to, yaw_poses
from memtax.core.protocol import CASM_HFOV, TASKS, Request, modes_of, pair_frames, pair_phases, sample_seed
from tests.support.datasets import yaw_of

lengths = st.integers(2, 600)
angles = st.floats(-720, 720)
positions = st.tuples(*[st.floats(-1e3, 1e3)] * 3)


def test_the_tasks():
    found = {mode: (task.frames, task.closure) for mode, task in TASKS.items()}
    assert found == {"A": (324, True), "OV": (162, True)} | dict.fromkeys(["D", "synthetic", "real"], (243, False))
    assert (modes_of("casm"), modes_of("memobench")) == (["A", "OV", "D"], ["synthetic", "real"])


@pytest.mark.parametrize(("mode", "ends"), [("A", [0, 45, 45, 90, 90, 45, 45, 0]), ("OV", [0, 45, 45, 0])])
def test_a_revisit_turns_evenly_and_repeats_its_boundaries(mode, ends):
    poses = TASKS[mode].trajectory()
    chunks = yaw_of(poses).reshape(-1, 81)
    assert chunks[:, [0, -1]].ravel() == pytest.approx(ends)
    assert np.allclose(np.abs(np.diff(chunks)), 0.5625)
    assert (poses[[0, -1]] == np.eye(4)).all() and not poses[:, :3, 3].any()


def test_positive_yaw_looks_to_the_right():
    assert yaw_poses([90])[0, :3, :3] @ (0, 0, 1) == pytest.approx([1, 0, 0])


def test_the_worked_pairings():
    assert pair_frames(243, 300)[:6] == [0, 1, 2, 4, 5, 6]
    assert pair_frames(243, 150)[:6] == [0, 1, 1, 2, 2, 3]
    assert (pair_frames(243, 150)[121], pair_frames(243, 100)[143]) == (74, 58)
    assert (pair_frames(1, 9), pair_frames(3, 1)) == ([0], [0, 0, 0])


@given(lengths, lengths)
def test_pairing_equals_exact_arithmetic_with_ties_to_even(generated, reference):
    exact = [round(Fraction(i * (reference - 1), generated - 1)) for i in range(generated)]
    assert pair_frames(generated, reference) == exact
    assert pair_frames(generated, generated) == list(range(generated))


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [((100, 200), (81, 162)), ((50, 150), (40, 122)), ((0, 1), (2, 4)), ((299, 299), (239, 242))],
)
def test_the_worked_phase_boundaries(bounds, expected):
    hidden = pair_phases(243, 300, *bounds)["disappeared"]
    assert (hidden[0], hidden[-1]) == tuple(zip(expected, bounds, strict=True))


@given(st.integers(5, 400), lengths, st.data())
def test_phases_cover_the_video_and_share_their_end_frames(generated, reference, data):
    exits = data.draw(st.integers(0, reference - 1))
    reenters = data.draw(st.integers(exits, reference - 1))
    visible, hidden, back = pair_phases(generated, reference, exits, reenters).values()
    assert [frame for frame, _ in visible + hidden[1:] + back[1:]] == list(range(generated))
    assert (visible[0], visible[-1], hidden[-1]) == ((0, 0), hidden[0], back[0])
    assert (hidden[0][1], back[0][1], back[-1][1]) == (exits, reenters, reference - 1 if back[1:] else reenters)
    truths = [frame for _, frame in visible + hidden + back]
    assert truths == sorted(truths)


def test_a_seed_is_the_same_everywhere():
    # The first four bytes of `printf 42:007 | sha256sum`, less the last bit.
    assert sample_seed(42, "007") == 0x76C4DD8A >> 1


@given(st.integers(), st.text())
def test_a_seed_fits_31_bits_and_follows_both_inputs(seed, sample):
    seeds = {sample_seed(seed, sample), sample_seed(seed + 1, sample), sample_seed(seed, sample + "0")}
    assert len(seeds) == 3 and all(0 <= value < 2**31 for value in seeds)


def test_casm_intrinsics_stretch_with_the_image():
    lens = Lens.square_pixels(CASM_HFOV, 640, 360)
    request = Request(np.zeros((360, 640, 3), np.uint8), "", yaw_poses(np.zeros(170)), lens, 0)
    for height, fy in ((360, 646.476), (352, 632.110)):
        expected = np.array([[646.476, 0, 320], [0, fy, height / 2], [0, 0, 1]])
        assert request.intrinsics(640, height) == pytest.approx(expected, abs=1e-3)
    assert request.chunks() == [slice(0, 81), slice(81, 162), slice(162, 170)]


@given(angles, angles, positions, positions)
def test_relative_poses_equal_the_inverse_product(first, second, here, there):
    poses = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]) @ yaw_poses([first, second, second])
    poses[:, :3, 3] = here, there, here
    result = relative_to(poses, poses[0])
    assert np.allclose(result, np.linalg.inv(poses[0]) @ poses)
    assert not result[2, :3, 3].any()


@pytest.mark.parametrize(("count", "expected"), [(2, [1, 2]), (5, [1, 2, 3, 3, 3])])
def test_poses_are_cut_or_held(count, expected):
    assert yaw_of(hold_last(yaw_poses([1, 2, 3]), count)) == pytest.approx(expected)
