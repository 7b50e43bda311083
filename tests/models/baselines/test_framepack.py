import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtax.core.camera import Lens, yaw_poses
from memtax.core.errors import ModelError
from memtax.core.protocol import TASKS, Request
from memtax.models.framepack.adapter import FramePack
from memtax.models.framepack.plan import describe, section_prompts

RIGHT, LEFT, BOTH = "The camera turns right.", "The camera turns left.", "The camera turns right, then turns left."


def prompts(poses, prompt="", camera_phrase=True):
    return section_prompts(Request(np.zeros((4, 4, 3), np.uint8), prompt, poses, Lens(60, 40), 0), camera_phrase)


def travel(to, degrees=0):
    poses = yaw_poses(np.linspace(0, degrees, 37))
    poses[:, :3, 3] = np.linspace(0, to, 37)
    return poses


@pytest.mark.parametrize(("frames", "sections"), [(162, 5), (243, 7), (324, 9), (37, 1), (38, 2), (1, 1)])
def test_number_of_sections(frames, sections):
    assert prompts(yaw_poses(np.zeros(frames)), "A hall.") == ["The camera holds still. A hall."] * sections


def test_without_the_phrase_every_section_has_the_bare_prompt():
    assert prompts(TASKS["OV"].trajectory(), "A {hall}.", camera_phrase=False) == ["A {hall}."] * 5


def test_the_section_that_turns_back_says_so():
    assert prompts(TASKS["A"].trajectory()) == [RIGHT] * 4 + [BOTH] + [LEFT] * 4
    assert prompts(TASKS["OV"].trajectory()) == [RIGHT] * 2 + [BOTH] + [LEFT] * 2


def test_the_step_into_a_section_belongs_to_it():
    assert prompts(yaw_poses([0] * 37 + [30] * 36)) == ["The camera holds still.", RIGHT]


def test_turning_right_then_moving_forward():
    poses = yaw_poses([*np.linspace(0, 30, 19), *[30] * 18])
    poses[18:, :3, 3] = np.linspace(0, (0.5, 0, 0.866), 19)
    assert describe(poses) == "The camera turns right, then moves forward."


@pytest.mark.parametrize(
    ("poses", "words"),
    [
        (travel((1, 0, 0)), "moves right"),
        (travel((-1, 0, 0)), "moves left"),
        (travel((0, 1, 0)), "moves down"),
        (travel((0, -1, 0)), "moves up"),
        (travel((0, 0, -1)), "moves backward"),
        (travel((0.3, 0, 2)), "moves forward"),
        (travel((0, 0, 2), degrees=-20), "turns left and moves forward"),
        (travel((0, 0, 0), degrees=270), "turns right"),
        (travel((0, 0, 0.09), degrees=1.9), "holds still"),
    ],
)
def test_words(poses, words):
    assert describe(poses) == f"The camera {words}."


@pytest.mark.parametrize(("degrees", "words"), [(20, "tilts up"), (-20, "tilts down")])
def test_tilts(degrees, words):
    poses = np.tile(np.eye(4), (2, 1, 1))
    sin, cos = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    # y points down, so looking up gives the view direction (the third column) a negative y.
    poses[1, 1:3, 1:3] = [[cos, -sin], [sin, cos]]
    assert describe(poses) == f"The camera {words}."


@given(st.floats(-180, 180), st.floats(-100, 100))
def test_words_are_in_the_cameras_own_axes(heading, offset):
    world = yaw_poses([heading])[0]
    world[:3, 3] = offset
    assert describe(world @ travel((0, 0, 2), degrees=10)) == "The camera turns right and moves forward."


def test_jitter_adds_no_clause():
    poses = yaw_poses(np.linspace(0, 20, 37) + np.random.default_rng(0).normal(0, 0.3, 37))
    assert describe(poses) == RIGHT


@pytest.mark.parametrize("linked", [False, True])
def test_the_backward_variant_is_refused(tmp_path, linked):
    folder = tmp_path / "models--lllyasviel--FramePackI2V_HY/snapshots/0"
    folder.mkdir(parents=True)
    (tmp_path / "link").symlink_to(folder)
    checkpoint = tmp_path / "link" if linked else folder
    with pytest.raises(ModelError, match="last to first"):
        FramePack("cpu", "repo", checkpoint=str(checkpoint), base_model="base", image_encoder="redux")
