"""Which frames are paired, judged by plain arithmetic on the yaw."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from memtax.core.camera import Lens, yaw_poses
from memtax.core.protocol import CASM_HFOV, turn_path
from memtax.core.revisits import MOST_PAIRS, find_revisits
from memtax.core.views import Views
from memtax.metrics.camera import Commanded
from memtax.metrics.memory.closure import CommandedPath
from memtax.models.catalog import BASELINES
from tests.adapters import stand_ins
from tests.adapters.recorder import Recorder
from tests.memory.probes import PATHS, request_for

LENS = Lens.square_pixels(CASM_HFOV, 640, 360)
THERE_AND_BACK = np.concatenate([np.linspace(0, 1, 50), np.linspace(1, 0, 50)])


def revisits(poses):
    return find_revisits(Views(poses, LENS))


def between(a, b):
    return abs((a - b + 180) % 360 - 180)


def longest(mask):
    return max(map(len, "".join(np.where(mask, "x", " ")).split()))


@given(st.lists(st.integers(-120, 120), min_size=2, max_size=6))
def test_every_pair_of_any_turn_is_what_it_claims(turns):
    yaw = np.interp(np.linspace(0, len(turns), 20 * len(turns) + 1), range(len(turns) + 1), np.cumsum([0, *turns]))
    found = revisits(yaw_poses(yaw))
    for one in [] if isinstance(found, str) else found:
        (first, again), (start, end) = one.revisit, one.control
        turned = between(yaw[first:again], yaw[first])
        assert between(yaw[first], yaw[again]) <= 2.001
        assert longest(turned >= CASM_HFOV) >= 8 and one.away == longest(turned >= CASM_HFOV / 2)
        assert between(yaw[start], yaw[end]) >= CASM_HFOV - 1e-4
        assert 0.7 * (again - first) <= end - start <= again - first
        assert (one.kind == "invented") == (between(yaw[first], 0) >= CASM_HFOV)


def test_the_papers_tasks():
    [one] = revisits(PATHS["A"].poses)
    assert (one.revisit, one.control, one.away, one.kind) == ((0, 323), (0, 228), 230, "input")
    assert revisits(PATHS["OV"].poses) == "no revisit: the camera never leaves its first view"


def test_spin_holds_its_second_lap_against_its_first():
    found = revisits(PATHS["spin"].poses)
    assert [one.kind for one in found] == ["input", "invented", "invented", "invented"]
    assert all(one.revisit[0] <= 162 and one.revisit[1] >= 323 for one in found)
    assert all({*one.revisit} & {*one.control} for one in found)


@pytest.mark.parametrize("pause", range(4))
def test_in_linger_only_the_time_away_varies(pause):
    found = revisits(PATHS[f"pause{pause}"].poses)
    assert [(one.kind, one.away) for one in found] == [("input", 114 + 81 * pause), ("invented", 114 + 81 * pause)]
    assert [one.control[1] - one.control[0] for one in found] == [114 + 81 * pause] * 2


def test_a_long_path_has_few_pairs_and_only_the_first_sight_of_the_input_counts_as_it():
    found = revisits(turn_path([0, 90] * 8))
    assert len(found) == MOST_PAIRS
    assert [one.kind for one in found].count("input") == 1


def test_a_return_without_a_control_says_so():
    assert revisits(yaw_poses(60 * THERE_AND_BACK)).startswith("no control")


def test_a_tilt_leaves_the_view_by_the_vertical_field():
    poses = np.tile(np.eye(4), (100, 1, 1))
    poses[:, :3, :3] = Rotation.from_euler("x", 52 * THERE_AND_BACK[:, None], degrees=True).as_matrix()
    assert revisits(poses)[0].kind == "input"
    assert "never leaves" in revisits(yaw_poses(52 * THERE_AND_BACK))


@pytest.mark.parametrize(("axis", "leaves"), [(0, True), (2, False)])
def test_a_long_walk_leaves_the_view_sideways_but_not_forwards(axis, leaves):
    poses = yaw_poses(np.zeros(100))
    poses[:, axis, 3] = 40 * THERE_AND_BACK
    assert isinstance(revisits(poses), list) == leaves


def test_the_same_direction_from_another_place_is_no_revisit():
    poses = yaw_poses(120 * THERE_AND_BACK)
    poses[:, 0, 3] = np.linspace(0, 3, 100)
    assert "never comes back" in revisits(poses)


def test_poses_are_spread_over_a_video_of_another_length_and_unknowns_are_named():
    poses = PATHS["A"].poses
    assert CommandedPath(Commanded(poses, 45, 30), 81).pairings[0].revisit == (0, 80)
    assert "no poses" in CommandedPath(Commanded(None, 45, 30), 81).pairings
    assert "field of view" in CommandedPath(Commanded(poses), 81).pairings


@pytest.mark.parametrize("name", BASELINES)
def test_each_baselines_window_plan_takes_the_ready_made_tasks(name, monkeypatch, tmp_path):
    adapter = getattr(stand_ins, name)(Recorder(monkeypatch, tmp_path), {})
    for mode in PATHS.keys() - {"A", "OV"}:
        request = request_for(np.full((12, 20, 3), 90, np.uint8), mode)
        assert sum(map(len, adapter.rollout(request))) == request.num_frames
