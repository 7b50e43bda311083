"""Poses go to the frames that they name."""

import json
import re

import numpy as np
import pytest
from PIL import Image

from memtax.core.errors import InputError
from memtax.media.read import read_frames
from memtax.media.write import write_video
from tests.datasets.test_pose_check import REAL_WALKS
from tests.support.datasets import put
from tests.support.rooms import (
    FOCAL,
    HFOV,
    TO_OPENGL,
    dataset,
    elsewhere,
    numbered,
    only_case,
    path_of,
    quaternions,
    video,
    write_poses,
)

PATH = path_of(33, pitch=0, to=(1, 0, 0))
"""It turns and moves evenly, so interpolating between any of its poses gives the others."""


def poses_of(folder, line, **keys):
    return only_case(dataset(folder, line, **keys)).request().camera_to_world


def along(frames, path=PATH):
    frames = list(frames)
    return pytest.approx(np.linalg.inv(path[frames[0]]) @ path[frames], abs=1e-5)


def frame_folder(folder, names, frames=None):
    for name, frame in zip(names, numbered(len(names)) if frames is None else frames, strict=True):
        Image.fromarray(frame).save(put(folder / name))


def transforms(folder, frames):
    entries = [
        {"file_path": f"images/frame_{frame + 1:05d}.png", "transform_matrix": (PATH[frame] @ TO_OPENGL).tolist()}
        for frame in frames
    ]
    put(folder / "transforms.json", json.dumps({"w": 160, "h": 90, "fl_x": FOCAL, "frames": entries}))
    return {"video": "images", "poses": "transforms.json"}


@pytest.fixture
def folder(tmp_path):
    video(tmp_path / "truth.mp4", numbered(33))
    frame_folder(tmp_path / "images", [f"frame_{number:05d}.png" for number in range(1, 34)])
    return tmp_path


@pytest.mark.parametrize("frames", [range(1, 33), range(10, 19), range(10, 22), range(32)])
def test_frames_outside_the_named_ones_are_refused_with_the_range(folder, frames):
    line, first, last = transforms(folder, frames), frames[0], frames[-1]
    with pytest.raises(InputError, match=f'Set "start_frame": {first} and "end_frame": {last}'):
        poses_of(folder, line, frames=33)
    assert poses_of(folder, line | {"start_frame": first, "end_frame": last}) == along(frames)


@pytest.mark.parametrize("clip", ["images", "truth.mp4"])
def test_frames_that_an_estimator_skipped_are_interpolated(folder, clip):
    line = transforms(folder, [0, 1, 2, 9, 10, 11, 12, 30, 32]) | {"video": clip}
    assert poses_of(folder, line, frames=33) == along(range(33))


@pytest.mark.parametrize("frames", [range(10, 22), [0, 1, 2, 9, 10, 30], range(32)])
def test_a_range_says_whether_names_count_a_videos_frames_from_0_or_1(folder, frames):
    line, first, last = transforms(folder, frames) | {"video": "truth.mp4"}, frames[0], frames[-1]
    advice = f"{first} and {last} if their names count from 1, or to {first + 1} and {last + 1} if"
    for other_range in ({}, {"start_frame": 20, "end_frame": 31}):
        with pytest.raises(InputError, match=advice):
            poses_of(folder, line | other_range)
    assert poses_of(folder, line | {"start_frame": first, "end_frame": last}) == along(range(first, last + 1))


def test_a_folder_may_count_from_0_and_its_poses_from_1(folder):
    frame_folder(folder / "from_0", [f"{number}.png" for number in range(33)])
    line = transforms(folder, [*range(7), *range(8, 33)]) | {"video": "from_0"}
    assert poses_of(folder, line, frames=33) == along(range(33))


def test_poses_numbered_from_0_on_a_folder_from_1(folder):
    frames = np.r_[0:31:5, 32]
    np.savetxt(folder / "tum.txt", np.c_[frames, quaternions(PATH[frames])])
    assert poses_of(folder, {"video": "images", "poses": "tum.txt"}, frames=33) == along(range(33))


def test_a_folder_of_every_fifth_frame_keeps_its_numbers(folder):
    frames = range(2, 33, 5)
    frame_folder(folder / "fifth", [f"frame_{frame + 1:05d}.png" for frame in frames])
    line = transforms(folder, [*range(12), *range(13, 33)]) | {"video": "fifth", "stride": 1}
    assert poses_of(folder, line) == along(frames)


def test_frames_that_were_numbered_anew_do_not_take_other_frames_poses(folder):
    kept = [0, 1, 2, 3, 5, 8, 9, 13, 20, 21, 30]
    frame_folder(folder / "anew", [f"frame_{number:05d}.png" for number in range(1, 12)])
    line = {"video": "anew", "stride": 1}
    assert poses_of(folder, transforms(folder, kept) | line) == along(kept)
    with pytest.raises(InputError, match="has 13 poses for 11 frames"):
        poses_of(folder, transforms(folder, [*kept, 31, 32]) | line)


@pytest.mark.parametrize("lost", [0, 15, 32])
def test_a_lost_frames_file_still_counts(folder, lost):
    put(write_poses(folder, "each", PATH) / f"{lost}.txt", "-inf -inf -inf -inf\n" * 4)
    assert poses_of(folder, {"poses": "each", "start_frame": 10, "end_frame": 20}) == along(range(10, 21))


def test_time_stamps_in_nanoseconds_on_both_sides(tmp_path):
    stamps = 1403636579763555584 + 50_000_000 * np.arange(33)
    rows = [" ".join(map(str, [stamp, *row])) for stamp, row in zip(stamps, quaternions(PATH), strict=True)]
    put(tmp_path / "tum.txt", "\n".join(rows))
    frame_folder(tmp_path / "cam0", [f"{stamp}.png" for stamp in stamps[1:]])
    assert poses_of(tmp_path, {"video": "cam0", "poses": "tum.txt", "stride": 1}) == along(range(1, 33))


def test_a_long_gap_is_refused_only_where_the_sample_needs_it(tmp_path):
    path, kept = path_of(60, pitch=0), np.r_[0:10, 50:60]
    video(tmp_path / "truth.mp4", numbered(60))
    np.savez(tmp_path / "vipe.npz", data=path[kept], inds=kept)
    with pytest.raises(InputError, match="has no pose for frames 10 to 49"):
        poses_of(tmp_path, {"poses": "vipe.npz"})
    assert poses_of(tmp_path, {"poses": "vipe.npz", "start_frame": 50}) == along(range(50, 60), path)


@pytest.mark.parametrize(("every", "last"), [(4, 32), (5, 30), (6, 30)])
def test_inds_reach_as_far_as_their_last_frame(folder, every, last):
    np.savez(folder / "vipe.npz", data=elsewhere(PATH)[::every], inds=np.arange(0, 33, every))
    assert poses_of(folder, {"poses": "vipe.npz", "end_frame": last}) == along(range(last + 1))
    if last < 32:
        with pytest.raises(InputError, match=f'"end_frame": {last}'):
            poses_of(folder, {"poses": "vipe.npz"})


def test_inds_past_the_end_are_of_another_cut_of_the_clip(folder):
    np.savez(folder / "vipe.npz", data=path_of(60), inds=np.arange(60))
    with pytest.raises(InputError, match="has 60 poses for 33 frames"):
        poses_of(folder, {"poses": "vipe.npz"})


def test_without_a_clip_a_gap_is_refused(tmp_path):
    Image.new("RGB", (32, 18)).save(tmp_path / "a.png")
    np.savez(tmp_path / "vipe.npz", data=PATH[[0, 1, 5]], inds=[0, 1, 5])
    with pytest.raises(InputError, match="has no pose between frames 1 and 5"):
        poses_of(tmp_path, {"video": None, "image": "a.png", "poses": "vipe.npz"})


@pytest.mark.parametrize("every", [1, 2])
def test_poses_of_just_the_range_or_the_chosen_frames(folder, every):
    np.save(folder / "poses.npy", PATH[5:26:every])
    assert poses_of(folder, {"start_frame": 5, "end_frame": 25, "stride": 2}) == along(range(5, 26, 2))


def test_poses_that_were_resampled_for_the_whole_clip_are_not_squeezed_into_a_range(folder):
    np.save(folder / "poses.npy", PATH[::2])
    assert poses_of(folder, {}, frames=17) == along(range(0, 33, 2))
    with pytest.raises(InputError, match="has 17 poses for 33 frames"):
        poses_of(folder, {"end_frame": 20}, frames=17)


def test_a_count_that_fits_a_range_and_the_latents_is_refused(folder):
    np.save(folder / "poses.npy", PATH[10:19])
    with pytest.raises(InputError, match=r"could be of frames 10 to 18 of truth.mp4, or of more of it"):
        poses_of(folder, {"start_frame": 10, "end_frame": 18})


def test_tum_poses_go_to_a_folders_time_stamps(tmp_path):
    """The poses come at 100 Hz, from before the first frame. The camera drops a frame."""
    path, frames = path_of(201, pitch=0), [20, 23, 26, 32, 35, 38, 41, 44, 47]
    seconds = 1305031102.1753 + np.arange(201) / 100
    np.savetxt(tmp_path / "groundtruth.txt", np.c_[seconds, quaternions(path)], "%.9f")
    frame_folder(tmp_path / "rgb", [f"{second:.6f}.png" for second in seconds[frames]])
    assert poses_of(tmp_path, {"video": "rgb", "poses": "groundtruth.txt"}, frames=9) == along(frames, path)


def timed(folder, frames, seconds):
    np.savetxt(folder / "tum.txt", np.c_[seconds, quaternions(PATH[frames])])
    return {"poses": "tum.txt"}


@pytest.mark.parametrize(
    ("keyframes", "chosen"),
    [
        ([0, 3, 4, 11, 20, 21, 32], range(33)),
        ([0, 2, 5, 8, 11, 20, 24, 29, 32], range(33)),
        ([0, 2, 5, 8, 11, 14, 19, 20, 22], range(23)),
        ([*range(0, 33, 2)], range(17)),
        ([*range(10, 19)], range(10, 19)),
    ],
)
def test_times_go_by_a_videos_clock_whatever_their_count_fits(folder, keyframes, chosen):
    line = timed(folder, keyframes, np.divide(keyframes, 16)) | {"start_frame": chosen[0], "end_frame": chosen[-1]}
    assert poses_of(folder, line) == along(chosen)


@pytest.mark.parametrize("first_s", [0, 0.5])
def test_made_up_times_give_way_to_the_count(folder, first_s):
    line = timed(folder, range(0, 33, 4), first_s + np.arange(9) / 30)
    assert poses_of(folder, line, frames=33) == along(range(33))


def test_times_and_a_count_that_both_fit_a_range_are_refused(folder):
    line = timed(folder, range(0, 21, 2), np.arange(11) / 8)
    with pytest.raises(InputError, match="could be of frames 0 to 10"):
        poses_of(folder, line | {"end_frame": 10})


@pytest.mark.parametrize("has_indexes", [False, True])
def test_spatialvid_has_five_poses_a_second(tmp_path, has_indexes):
    write_video(tmp_path / "truth.mp4", [numbered(33)], fps=30, lossless=True)
    np.save(tmp_path / "poses.npy", quaternions(np.linalg.inv(PATH[::6])))
    np.save(tmp_path / "intrinsics.npy", [[FOCAL / 160, FOCAL / 90, 0.5, 0.5]] * 6)
    if has_indexes:
        put(tmp_path / "indexes.txt", "# total 6 indexes\r\n" + "".join(f"{row} {6 * row}\r\n" for row in range(6)))
    request = only_case(dataset(tmp_path, {"end_frame": 30, "hfov": None})).request()
    assert request.camera_to_world == along(range(31)) and request.lens.hfov == pytest.approx(HFOV)
    assert poses_of(tmp_path, {"end_frame": 20, "stride": 4}) == along(range(0, 21, 4))


def test_a_folder_of_time_stamps_may_hold_only_some_of_the_frames(tmp_path):
    write_poses(tmp_path, "re10k.txt", PATH)
    frames = [3, 4, 5, 7, 8, 9, 10, 15, 16]
    frame_folder(tmp_path / "walk", [f"{33366 * frame}.png" for frame in frames])
    assert poses_of(tmp_path, {"video": "walk", "poses": "re10k.txt"}, frames=9) == along(frames)


@pytest.mark.parametrize("walk", REAL_WALKS)
@pytest.mark.parametrize(
    ("kept", "line", "frames"),
    [
        (range(16), {"stride": 1, "end_frame": 15}, range(16)),
        (range(3, 14), {"start_frame": 0}, range(3, 14)),
        (range(16), {"start_frame": 4, "end_frame": 12}, range(4, 13)),
        (range(16), {"stride": 2}, range(0, 16, 2)),
    ],
)
def test_real_walks_give_exactly_their_frames_poses(tmp_path, real_data, walk, kept, line, frames):
    file = real_data / "realestate10k-walks" / f"{walk}.txt"
    table, pictures = np.loadtxt(file, skiprows=1), np.stack(list(read_frames(file.with_suffix(".mp4"))))
    views = np.tile(np.eye(4), (16, 1, 1))
    views[:, :3] = table[:, 7:].reshape(-1, 3, 4)
    frame_folder(tmp_path / "walk", [f"{stamp:.0f}.png" for stamp in table[kept, 0]], pictures[kept])
    for clip in ["walk", str(file.with_suffix(".mp4"))] if len(kept) == 16 else ["walk"]:
        case = only_case(dataset(tmp_path, line | {"video": clip, "poses": str(file), "hfov": None}))
        case.sample.check()
        assert case.request().camera_to_world == along(frames, np.linalg.inv(views))
        assert np.array_equal(list(read_frames(case.sample.truth())), pictures[frames])


def drive(frames, metres_a_frame):
    return path_of(frames, 2, 0, to=(0, 0, metres_a_frame * (frames - 1)))


def test_a_car_in_metres_passes_and_a_squeezed_walk_names_frames(tmp_path):
    Image.new("RGB", (32, 18)).save(tmp_path / "road.png")
    line = {"video": None, "image": "road.png", "poses": "kitti.txt"}
    write_poses(tmp_path, "kitti.txt", car := drive(25, 1.3))
    assert poses_of(tmp_path, line, frames=25) == pytest.approx(car, abs=1e-9)
    assert poses_of(tmp_path, line, frames=49, cycle=True)[:25] == pytest.approx(car, abs=1e-9)
    write_poses(tmp_path, "kitti.txt", drive(961, 0.08))
    with pytest.raises(InputError, match=r"961 frames squeezed into 25.* Set `frames` under \[datasets.rooms\] to 78"):
        poses_of(tmp_path, line, frames=25)
    assert len(poses_of(tmp_path, line, frames=78)) == 78
    write_poses(tmp_path, "kitti.txt", drive(25, 130))
    with pytest.raises(InputError, match="Set `pose_scale`"):
        poses_of(tmp_path, line, frames=25)


@pytest.mark.parametrize("cycle", [False, True])
def test_the_frames_that_a_winding_walk_is_told_are_enough(tmp_path, cycle):
    Image.new("RGB", (32, 18)).save(tmp_path / "road.png")
    walk, line = drive(961, 0.08), {"video": None, "image": "road.png"}
    walk[:, 0, 3] = np.sin(np.arange(961) / 8)
    np.save(tmp_path / "poses.npy", walk)
    with pytest.raises(InputError, match="squeezed") as refusal:
        poses_of(tmp_path, line, frames=25, cycle=cycle)
    needed = int(re.search(r"to (\d+) or more", str(refusal.value))[1])
    assert len(poses_of(tmp_path, line, frames=needed, cycle=cycle)) == needed
