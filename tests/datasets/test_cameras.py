import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtax.core.camera import yaw_poses
from memtax.core.errors import ConfigError, InputError
from memtax.datasets.memobench.cameras import read_lens, read_poses
from memtax.datasets.memobench.suite import PoseSettings, list_memobench
from memtax.datasets.pose_files.arrays import MAX_ARRAY_BYTES
from memtax.datasets.poses import interpolate
from tests.support.datasets import INTRINSICS, put, real_clip, synthetic_clip, walk, yaw_of

K = [[960, 0, 960], [0, 960, 540], [0, 0, 1]]
HEADER = "frame,loc_x,loc_y,loc_z,rot_x,rot_y,rot_z,fx,fy,cx,cy"


def trajectory(root, poses, **settings):
    synthetic_clip(root, poses=poses, frames=1)
    return list_memobench(root, PoseSettings(**settings)).samples[0].trajectory()


def changed(index, factor):
    poses = walk()
    poses[index] *= factor
    return poses


@given(st.integers(3, 400))
def test_poses_are_interpolated_along_the_clip(rows):
    poses = yaw_poses(np.linspace(100, 270, rows))
    poses[:, 0, 3] = np.arange(rows)
    result = interpolate(poses, 243)
    assert result[:, 0, 3] == pytest.approx(np.arange(243) * (rows - 1) / 242)
    assert np.allclose(result[:, :3, :3], yaw_poses(np.linspace(100, 270, 243))[:, :3, :3])


def test_a_real_clip_is_relative_to_its_first_frame(tmp_path):
    origin = np.array([[1.0, 0, 0, 30], [0, 0, 1, -2], [0, -1, 0, 7], [0, 0, 0, 1]])
    clip = real_clip(tmp_path, cam_c2w=(origin @ walk(243)).astype(np.float32), intrinsic=K)
    np.savez(put(clip / "thresholded/007_mapanything.npz"), cam_c2w=walk(metres=0))
    (sample,) = list_memobench(tmp_path, PoseSettings("cm", "z,x,y")).samples
    assert np.allclose(sample.trajectory(), walk(243), atol=1e-5)
    assert sample.lens().hfov == pytest.approx(90)


def test_a_camera_that_only_turns_stays_exactly_in_place(tmp_path):
    poses = walk(metres=0)
    poses[:, :3, 3] = (0.1, 123.456, -7.7)
    result = trajectory(tmp_path, poses[:, :3])
    assert not result[:, :3, 3].any() and yaw_of(result[-1]) == pytest.approx(120)


def test_units_and_axes_are_settings(tmp_path):
    stored = walk()
    stored[:, :3, 3] = stored[:, (2, 0, 1), 3] * (-100, 100, 100)
    with pytest.raises(InputError, match=r'poses\.npy: .* set memobench_units = "cm" under \[data\]'):
        trajectory(tmp_path, stored)
    assert np.allclose(trajectory(tmp_path, stored, units="CM", axes="+y, Z, -x"), trajectory(tmp_path, walk()))


@pytest.mark.parametrize(("field", "value"), [("units", "feet"), ("units", 1), ("axes", "x,x,z"), ("axes", "xyz")])
def test_a_wrong_setting_names_its_key(field, value):
    with pytest.raises(ConfigError, match=rf"\[data\] memobench_{field}"):
        PoseSettings(**{field: value})


@pytest.mark.parametrize(
    ("poses", "message"),
    [
        (changed(np.s_[3, 0, 3], np.nan), "NaN or infinity in pose 3"),
        (changed(np.s_[3, :3, :3], 1.1), "not rigid in pose 3"),
        (changed(np.s_[3, :3, :3], 0), "not rigid in pose 3"),
        (changed(np.s_[:, :3, 1], -1), "mirrored in pose 0, 1"),
        (walk().transpose(0, 2, 1), "transposed"),
        (walk().reshape(-1, 16), r"shape \(12, 16\)"),
        (walk()[:1], r"shape \(1, 4, 4\)"),
        (walk().astype(str), "not real numbers"),
        (np.concatenate([walk(150), walk(150)]), "jumps"),
    ],
    ids=range(9),
)
def test_bad_poses_are_refused(tmp_path, poses, message):
    with pytest.raises(InputError, match=rf"poses\.npy: .*{message}"):
        trajectory(tmp_path, poses)


def test_nothing_is_unpickled(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    objects = np.array([Touch()], dtype=object)
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", cam_c2w=objects)
    for path in (tmp_path / "a.npy", tmp_path / "a.npz", put(tmp_path / "b.npy", pickle.dumps(Touch()))):
        with pytest.raises(InputError, match="not a plain NumPy array"):
            read_poses(path)
    assert not (tmp_path / "unpickled").exists()


def test_damaged_and_oversized_arrays_are_refused(tmp_path):
    np.save(tmp_path / "whole.npy", walk())
    np.savez(tmp_path / "other.npz", poses=walk())
    np.savez_compressed(tmp_path / "large.npz", cam_c2w=np.zeros(MAX_ARRAY_BYTES, np.uint8))
    put(tmp_path / "cut.npy", (tmp_path / "whole.npy").read_bytes()[:-8])
    put(tmp_path / "empty.npz")
    messages = {"other.npz": "no array named cam_c2w", "large.npz": "limit", "cut.npy": "EOF", "empty.npz": "zip"}
    for name, message in messages.items():
        with pytest.raises(InputError, match=f"{name}: .*{message}"):
            read_poses(tmp_path / name)


@pytest.mark.parametrize("stored", [K, [K, np.eye(3)], INTRINSICS, [INTRINSICS] * 3, [INTRINSICS] * 4], ids=range(5))
def test_each_form_of_intrinsics_gives_the_same_lens(tmp_path, stored):
    np.savez(tmp_path / "a.npz", intrinsic=stored)
    assert read_lens(tmp_path / "a.npz").matrix(1920, 1080) == pytest.approx(np.array(K))


@pytest.mark.parametrize("stored", [[0, 0, 0, 0], [np.nan, 1, 1, 1], [-9, 9, 9, 9], [960, 960, 0.5, 0.5], [1, 2], []])
def test_bad_intrinsics_are_refused(tmp_path, stored):
    np.save(tmp_path / "a.npy", stored)
    with pytest.raises(InputError, match=r"a\.npy: .*(field of view|shape)"):
        read_lens(tmp_path / "a.npy")


@pytest.mark.parametrize("european", [False, True])
def test_the_camera_csv_stands_in_for_the_arrays(tmp_path, european):
    rows = [f"{i},{i / 2},0,0,{-math.pi / 2},0,{i / 10},960,960,960,540" for i in range(3)]
    text = "\n".join([HEADER, *rows])
    clip = synthetic_clip(tmp_path, frames=1)
    put(clip / "camera_full1.csv", text.replace(",", ";").replace(".", ",") if european else text)
    (sample,) = list_memobench(tmp_path).samples
    last = sample.trajectory()[-1]
    assert [yaw_of(last), *last[:3, 3], sample.lens().hfov] == pytest.approx([math.degrees(0.2), 1, 0, 0, 90])
    np.save(clip / "poses.npy", walk())
    assert yaw_of(sample.trajectory()[-1]) == pytest.approx(120)


@given(st.lists(st.floats(-7, 7).map(lambda angle: round(angle, 6)), min_size=3, max_size=3))
def test_csv_angles_follow_the_documented_product(tmp_path_factory, angles):
    expected = np.diag([1.0, -1, -1])
    for (i, j), angle in zip([(1, 2), (2, 0), (0, 1)], angles, strict=True):
        turn = np.eye(3)
        turn[[i, i, j, j], [i, j, i, j]] = np.cos(-angle), -np.sin(-angle), np.sin(-angle), np.cos(-angle)
        expected = turn @ expected
    rows = [f"{frame},1,2,3,{','.join(map(str, angles))}" for frame in range(2)]
    pose = read_poses(put(tmp_path_factory.getbasetemp() / "camera.csv", "\n".join([HEADER, *rows])))[0]
    assert np.allclose(pose[:3], np.column_stack([expected, (1, 2, 3)]))


@pytest.mark.parametrize(
    ("row", "message"), [("1,0,0,nan,0,0,0", "loc_z is 'nan'"), ("1,0,0", "loc_z is ''"), ("2,0,0,0,0,0,0", "follows")]
)
def test_a_bad_camera_row_is_named(tmp_path, row, message):
    with pytest.raises(InputError, match=f"row 3: .*{message}"):
        read_poses(put(tmp_path / "a.csv", f"{HEADER}\n0,0,0,0,0,0,0\n{row}\n"))
