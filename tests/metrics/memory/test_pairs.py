"""Which frames are paired, judged by plain arithmetic on the yaw."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from memtax.core.camera import Lens, yaw_poses
from memtax.core.protocol import CASM_HFOV, turn_path
from memtax.core.revisits import MOST_PAIRS, Pairing, find_revisits
from memtax.core.views import Views
from memtax.metrics.camera import Commanded
from memtax.metrics.memory.plan import plan_revisits
from memtax.models.catalog import BASELINES
from tests.models.baselines import stand_ins
from tests.models.baselines.recorder import Recorder
from tests.support.probes import PATHS, request_for

LENS = Lens.square_pixels(CASM_HFOV, 640, 360)
THERE_AND_BACK = np.concatenate([np.linspace(0, 1, 50), np.linspace(1, 0, 50)])


def revisits(poses):
    return find_revisits(Views(poses, LENS))


def planned(poses, closes=False, context=None):
    commanded = Commanded(poses, LENS.hfov, LENS.vfov)
    return plan_revisits(commanded, context, len(poses), len(poses) - 1 if closes else None)


def between(a, b):
    return abs((a - b + 180) % 360 - 180)


def longest(mask):
    return max(map(len, "".join(np.where(mask, "x", " ")).split()))


@given(st.lists(st.integers(-120, 120), min_size=2, max_size=6))
def test_every_pair_of_any_turn_is_what_it_claims(turns):
    yaw = np.interp(np.linspace(0, len(turns), 20 * len(turns) + 1), range(len(turns) + 1), np.cumsum([0, *turns]))
    found = revisits(yaw_poses(yaw))
    for one in found:
        first, again = one.first, one.again
        turned = between(yaw[first:again], yaw[first])
        assert between(yaw[first], yaw[again]) <= 2.001
        assert longest(turned >= CASM_HFOV) >= 8 and one.away == longest(turned >= CASM_HFOV / 2)
        assert (one.kind == "invented") == (between(yaw[first], 0) >= CASM_HFOV)


def test_the_papers_tasks():
    [a], [ov] = (planned(PATHS[mode].poses, closes=True).revisits for mode in ("A", "OV"))
    assert (a.pairing, a.outing.share) == (Pairing(0, 323, 230, "input"), 1)
    assert (ov.pairing, ov.outing.share) == (Pairing(0, 161), pytest.approx(45 / CASM_HFOV - 0.05, abs=0.03))


def test_spin_holds_its_second_lap_against_its_first():
    found = revisits(PATHS["spin"].poses)
    assert [one.kind for one in found] == ["input", "invented", "invented", "invented"]
    assert all(one.first <= 162 and one.again >= 323 for one in found)


@pytest.mark.parametrize("pause", range(4))
def test_in_linger_only_the_time_away_varies(pause):
    found = revisits(PATHS[f"pause{pause}"].poses)
    assert [(one.kind, one.away) for one in found] == [("input", 114 + 81 * pause), ("invented", 114 + 81 * pause)]


def test_a_long_path_has_few_pairs_and_only_the_first_sight_of_the_input_counts_as_it():
    found = revisits(turn_path([0, 90] * 8))
    assert len(found) == MOST_PAIRS
    assert [one.kind for one in found].count("input") == 1


@pytest.mark.parametrize(("axis", "metres", "degrees"), [(0, 0, 30), (2, 5, 0)])
def test_poses_that_come_back_need_not_leave_the_view_wholly_nor_be_said_to_return(axis, metres, degrees):
    poses = yaw_poses(np.r_[degrees * THERE_AND_BACK, np.linspace(0, -25, 20)])
    poses[:100, axis, 3] = metres * THERE_AND_BACK
    plan = planned(poses)
    assert [revisit.pairing for revisit in plan.revisits] == [Pairing(0, 99)] and plan.retraces
    assert (plan.revisits[0].outing.share is None) == bool(metres)


def test_a_view_of_the_context_can_be_revisited():
    context = yaw_poses(np.r_[np.linspace(0, 40, 9), np.linspace(40, 0, 9)[1:]])
    plan = planned(yaw_poses(np.linspace(0, 50, 26)), context=context)
    assert plan.frames_of(plan.revisits[0], 26) == (-8, 20) and plan.frames_of(plan.revisits[0], 51) == (-8, 40)


def test_a_tilt_leaves_the_view_by_the_vertical_field():
    poses = np.tile(np.eye(4), (100, 1, 1))
    poses[:, :3, :3] = Rotation.from_euler("x", 52 * THERE_AND_BACK[:, None], degrees=True).as_matrix()
    assert revisits(poses)[0].kind == "input"
    assert revisits(yaw_poses(52 * THERE_AND_BACK)) == []


@pytest.mark.parametrize(("axis", "leaves"), [(0, True), (2, False)])
def test_a_long_walk_leaves_the_view_sideways_but_not_forwards(axis, leaves):
    poses = yaw_poses(np.zeros(100))
    poses[:, axis, 3] = 40 * THERE_AND_BACK
    assert bool(revisits(poses)) == leaves


def test_the_same_direction_from_another_place_is_no_revisit():
    poses = yaw_poses(120 * THERE_AND_BACK)
    poses[:, 0, 3] = np.linspace(0, 3, 100)
    assert "never comes back" in planned(poses).reason


def test_videos_of_every_length_are_tested_on_the_same_revisits():
    commanded = Commanded(PATHS["spin"].poses, 45, 30)
    short, full = (plan_revisits(commanded, None, frames, None) for frames in (98, 486))
    assert short == full and short.frames_of(short.revisits[0], 98) == (0, 65)


def test_without_poses_only_a_declared_return_is_a_revisit():
    assert "no poses" in plan_revisits(Commanded(), None, 81, None).reason
    assert [revisit.pairing for revisit in plan_revisits(Commanded(), None, 81, 80).revisits] == [Pairing(0, 80)]


def test_a_declared_return_may_end_a_little_off_but_not_elsewhere():
    assert planned(yaw_poses(40 * THERE_AND_BACK + np.linspace(0, 6, 100)), closes=True).revisits
    assert "never comes back" in planned(yaw_poses(np.linspace(0, 90, 100)), closes=True).reason


@pytest.mark.parametrize("name", BASELINES)
def test_each_baselines_window_plan_takes_the_ready_made_tasks(name, monkeypatch, tmp_path):
    adapter = getattr(stand_ins, name)(Recorder(monkeypatch, tmp_path), {})
    for mode in PATHS.keys() - {"A", "OV"}:
        request = request_for(np.full((12, 20, 3), 90, np.uint8), mode)
        assert sum(map(len, adapter.rollout(request))) == request.num_frames
