"""Poses against their clip."""

import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import memtax
from memtax.core.camera import Lens
from memtax.core.errors import InputError
from memtax.datasets.clips.motion import ClipMotion
from memtax.datasets.pose_files import CONVENTIONS, PoseOptions, read_track
from memtax.run.sample_checks import check_sample
from memtax.run.status import status
from tests.support.rooms import (
    dataset,
    elsewhere,
    film,
    film_indoors,
    only_case,
    path_of,
    stored_as,
    video,
    write_poses,
)

WALK = path_of(9)
REAL_WALKS = ("0bf152ef84195293", "0c9b371cc6225682", "0f68374b76390082")


def objection(folder, line=None, **keys):
    """What the run says of the sample, or None."""
    context = dataset(folder, line or {}, **{"frames": 17, **keys})
    try:
        check_sample(only_case(context), context)
    except InputError as error:
        return str(error)
    return None


def named_convention(message):
    return re.search('pose_convention = "(.*)"', message)[1]


@pytest.fixture
def folder(tmp_path):
    video(tmp_path / "truth.mp4", film(WALK))
    return tmp_path


@pytest.mark.parametrize("convention", CONVENTIONS[1:])
@pytest.mark.parametrize(
    "path",
    [elsewhere(WALK), path_of(9, 40, 0, to=0), elsewhere(path_of(9, 0, 0, to=(0, 0, 2)))],
    ids=["walk", "turn on the spot", "straight ahead"],
)
def test_a_wrong_convention_names_the_one_that_fits(tmp_path, path, convention):
    video(tmp_path / "truth.mp4", film(np.linalg.inv(path[0]) @ path))
    np.save(tmp_path / "poses.npy", stored_as(path, convention))
    fix = {"pose_convention": named_convention(objection(tmp_path))}
    assert objection(tmp_path, **fix) is None
    followed = only_case(dataset(tmp_path, frames=9, **fix)).request().camera_to_world
    assert followed == pytest.approx(np.linalg.inv(path[0]) @ path, abs=1e-9)


@pytest.mark.parametrize("jitter_deg", [0, 0.1])
@pytest.mark.parametrize("walls", [(1.2, 1.0, 1.5), (2.0, 1.3, 2.5)])
def test_a_sideways_walk_in_opengl_axes_names_the_fix(tmp_path, walls, jitter_deg):
    """Past near walls, the step could explain the picture's motion even if the camera turned the other way."""
    walk = path_of(16, 32, 0, to=(0.55, 0, -0.28))
    video(tmp_path / "truth.mp4", film_indoors(walk, Lens.square_pixels(60, 160, 90), walls=walls))
    estimated, errors = walk.copy(), np.random.default_rng(0).normal(0, jitter_deg, (16, 3))
    estimated[:, :3, :3] @= Rotation.from_rotvec(errors, degrees=True).as_matrix()
    np.save(tmp_path / "poses.npy", estimated)
    assert objection(tmp_path) is None
    np.save(tmp_path / "poses.npy", stored_as(estimated, "opengl-c2w"))
    assert named_convention(objection(tmp_path)) == "opengl-c2w"
    assert objection(tmp_path, pose_convention="opengl-c2w") is None


@pytest.mark.parametrize("walk", REAL_WALKS)
def test_real_walks_pass_and_name_the_convention_of_other_matrices(tmp_path, real_data, walk):
    file = real_data / "realestate10k-walks" / f"{walk}.txt"
    line = {"video": str(file.with_suffix(".mp4")), "poses": str(file), "hfov": None}
    assert objection(tmp_path, line) is None
    track = read_track(file)
    line |= {"poses": "poses.npy", "hfov": track.lenses[0, 0]}
    for convention in CONVENTIONS[1:3]:
        np.save(tmp_path / "poses.npy", stored_as(track.poses(PoseOptions("")), convention))
        assert named_convention(objection(tmp_path, line)) == convention


def test_a_clip_that_turns_far_between_its_twelfths_is_still_checked(tmp_path):
    spin = path_of(73, 1080, 0, to=0)
    video(tmp_path / "truth.mp4", film(spin))
    np.save(tmp_path / "poses.npy", np.linalg.inv(spin))
    assert named_convention(objection(tmp_path, frames=73)) == "opencv-w2c"


def test_a_format_that_states_another_convention_is_told_how_to_mend_it(folder):
    write_poses(folder, "numbered.json", np.linalg.inv(elsewhere(WALK)))
    assert "Its format says opencv-c2w, but opencv-w2c fits" in objection(folder, {"poses": "numbered.json"})


def test_what_cannot_be_told_passes(tmp_path):
    np.save(tmp_path / "poses.npy", np.linalg.inv(WALK))
    noise = np.random.default_rng(0).integers(0, 256, (9, 90, 160, 3), np.uint8)
    for frames in (film(path_of(9, 1, 0, to=0)), np.zeros_like(noise), noise):
        video(tmp_path / "truth.mp4", frames)
        assert objection(tmp_path) is None


def test_rough_poses_and_a_guessed_lens_pass(folder):
    rough = WALK @ path_of(9, 1, -1, to=0.02)[np.random.default_rng(0).permutation(9)]
    np.save(folder / "poses.npy", rough)
    assert [objection(folder, {"hfov": hfov}) for hfov in (45, 60, 90)] == [None] * 3


@pytest.mark.parametrize(
    ("count", "covers", "frames", "message"),
    [
        (25, 3, 17, "has 25 poses for 9 frames"),
        (25, 3, 25, "No pose_convention fits"),
        (25, 1, 25, None),
        (3, 1, 17, None),
        (4, 1, 17, "has 4 poses for 9 frames"),
        (8, 1, 17, None),
    ],
)
def test_poses_are_counted_against_frames(tmp_path, count, covers, frames, message):
    video(tmp_path / "truth.mp4", film(path_of(9, 30, 0, to=0)))
    np.save(tmp_path / "poses.npy", path_of(count, 30 * covers, 0, to=0))
    found = objection(tmp_path, frames=frames)
    assert message in found if message else found is None


def test_doctor_and_the_run_give_the_same_fault(folder):
    np.save(folder / "poses.npy", np.linalg.inv(elsewhere(WALK)))
    context = dataset(folder)
    found = status(only_case(context), context)
    (fault,) = [finding.text for finding in memtax.doctor(context.file) if finding.level == "fault"]
    assert found.action == "fail" and fault == f"{found.reason} (a)" and named_convention(fault) == "opencv-w2c"


def test_a_check_that_passed_is_made_again_only_after_a_change(folder, monkeypatch):
    calls, misfit = [], ClipMotion.misfit
    monkeypatch.setattr(ClipMotion, "misfit", lambda *arguments: calls.append(1) or misfit(*arguments))
    np.save(folder / "poses.npy", WALK)
    assert [objection(folder), objection(folder), len(calls)] == [None, None, 1]
    assert objection(folder, pose_convention="opencv-w2c")
    np.save(folder / "poses.npy", np.linalg.inv(WALK))
    assert objection(folder)
