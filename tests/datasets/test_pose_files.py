import json
import os
import struct

import numpy as np
import pytest

from memtax.core.errors import ConfigError, InputError, MissingInput
from memtax.datasets.pose_files import CONVENTIONS, PoseOptions, read_track
from memtax.datasets.pose_files.track import MAX_POSES
from memtax.run.spec.suites import suites_of
from tests.support.datasets import put
from tests.support.rooms import (
    FOCAL,
    FORMATS,
    HFOV,
    VFOV,
    WITH_LENS,
    dataset,
    elsewhere,
    only_case,
    path_of,
    stored_as,
    video,
    write_poses,
)

PATH = path_of(12)


@pytest.fixture
def folder(tmp_path):
    video(tmp_path / "truth.mp4", np.zeros((12, 18, 32, 3), np.uint8))
    return tmp_path


def poses_in(path):
    return read_track(path).poses(PoseOptions("datasets.rooms"))


@pytest.mark.parametrize("name", FORMATS)
def test_one_path_gives_the_same_request_in_each_format(folder, name):
    write_poses(folder, name, elsewhere(PATH))
    line = {"poses": name, "hfov": None if name in WITH_LENS else HFOV}
    request = only_case(dataset(folder, line, frames=12)).request()
    assert request.camera_to_world == pytest.approx(PATH, abs=1e-9)
    assert (request.lens.hfov, request.lens.vfov) == pytest.approx((HFOV, VFOV))


def test_a_real_path_gives_the_same_request_in_each_format(folder, real_data):
    file = real_data / "realestate10k-walks/0f68374b76390082.txt"
    views = np.tile(np.eye(4), (16, 1, 1))
    views[:, :3] = np.loadtxt(file, skiprows=1)[:, 7:].reshape(-1, 3, 4)
    for path in (file, *(write_poses(folder, name, np.linalg.inv(views)) for name in FORMATS)):
        request = only_case(dataset(folder, {"poses": str(path)}, frames=16)).request()
        assert request.camera_to_world == pytest.approx(views[0] @ np.linalg.inv(views), abs=1e-5), path.name


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_the_keys_cover_files_that_do_not_say(folder, convention):
    centimetres = elsewhere(PATH)
    centimetres[:, :3, 3] *= 100
    write_poses(folder, "kitti.txt", stored_as(centimetres, convention))
    write_poses(folder, "re10k.txt", centimetres)
    for name in ("kitti.txt", "re10k.txt"):
        with pytest.raises(InputError, match=r"Set `pose_scale` under \[datasets.rooms\]"):
            only_case(dataset(folder, {"poses": name}, frames=12, pose_convention=convention)).request()
        case = only_case(dataset(folder, {"poses": name}, frames=12, pose_convention=convention, pose_scale=0.01))
        assert case.request().camera_to_world == pytest.approx(PATH, abs=1e-9)


def test_a_task_takes_the_same_files_and_keys(folder):
    loop = np.concatenate([PATH, PATH[-2::-1]])
    stored = stored_as(elsewhere(loop), "opengl-w2c")
    stored[:, :3, 3] *= 1000
    write_poses(folder, "traj.txt", stored)
    keys = {"pose_convention": "OpenGL-w2c", "pose_scale": 0.001}
    top = {"data": {"casm_samples": "samples.jsonl"}}
    context = dataset(folder, top=top | {"tasks": {"loop": {"poses": "traj.txt", **keys}}})
    assert suites_of(context.config, context.file)["loop"].tasks[0].poses == pytest.approx(loop, abs=1e-9)
    with pytest.raises(ConfigError, match="say how to read `poses`"):
        dataset(folder, top=top | {"tasks": {"spin": keys}})


@pytest.mark.parametrize(
    ("line", "size", "lens"),
    [
        ({"poses": "re10k.txt", "hfov": None}, (30, 20), (HFOV, VFOV)),
        ({"poses": "re10k.txt"}, (30, 20), (HFOV, VFOV)),
        ({"vfov": VFOV}, (30, 20), (HFOV, VFOV)),
        ({"poses": "re10k.txt", "hfov": 90}, (20, 20), (90, 58.7155)),
        ({"poses": "blender.json", "hfov": None}, (20, 20), (HFOV, HFOV)),
        ({}, (20, 20), (HFOV, HFOV)),
    ],
)
def test_a_stretched_clip_gets_its_true_lens(tmp_path, line, size, lens):
    video(tmp_path / "truth.mp4", np.zeros((12, *size[::-1], 3), np.uint8))
    write_poses(tmp_path, line.get("poses", "poses.npy"), PATH)
    found = only_case(dataset(tmp_path, line)).sample.lens()
    assert (found.hfov, found.vfov) == pytest.approx(lens, abs=1e-4)


def test_a_file_with_no_usable_lens_needs_hfov(folder):
    write_poses(folder, "poses.npy", PATH)
    with pytest.raises(MissingInput, match='needs "hfov", or a pose file with a lens'):
        only_case(dataset(folder, {"hfov": None})).request()
    np.savez(folder / "zero.npz", c2w=PATH, intrinsics=np.zeros(4))
    with pytest.raises(InputError, match=r"zero\.npz: its intrinsics give no field of view"):
        only_case(dataset(folder, {"poses": "zero.npz", "hfov": None})).request()
    assert only_case(dataset(folder, {"poses": "zero.npz"})).request().lens.hfov == HFOV


@pytest.mark.parametrize("name", ["re10k.txt", "kitti.txt", "tum.txt"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", " \r\n\r\n"),
        lambda text: text.replace(" ", ","),
        lambda text: text.replace(" ", ", "),
        lambda text: text.replace(" ", "\t").replace(".", ","),
        lambda text: text.replace(" ", ";").replace(".", ","),
        lambda text: "\ufeff# my walk\nr11 r12 r13 tx r21 r22 r23 ty r31 r32 r33 tz\n" + text.rstrip(),
    ],
)
def test_text_as_people_save_it_gives_the_same_poses(tmp_path, name, saved):
    path = write_poses(tmp_path, name, PATH)
    assert poses_in(put(tmp_path / "saved.csv", saved(path.read_text()))) == pytest.approx(PATH, abs=1e-9)


def test_a_file_for_each_frame_as_datasets_have_them(tmp_path):
    folder = write_poses(tmp_path, "each", PATH)
    put(folder / "camera-intrinsics.txt", "585 0 320\n0 585 240\n0 0 1\n")
    put(folder / "3.txt", "\ufeff" + (folder / "3.txt").read_text().replace(" ", "\t").replace("\n", "\t\r\n"))
    put(folder / "4.txt", " ".join(map(str, PATH[4, :3].ravel())))
    put(folder / "5.txt", "-inf -inf -inf -inf\n" * 4)
    assert poses_in(folder) == pytest.approx(np.delete(PATH, 5, axis=0), abs=1e-9)
    assert read_track(folder).names.tolist() == [0, 1, 2, 3, 4, *range(6, 12)]
    put(folder / "6.txt", "1 0 0\n")
    with pytest.raises(InputError, match=r"6\.txt: has 3 values"):
        read_track(folder)
    os.truncate(folder / "6.txt", 2**20 + 1)
    with pytest.raises(InputError, match=r"6\.txt.*limit of 1 MiB"):
        read_track(folder)


@pytest.mark.parametrize(
    ("model", "parameters", "has_lens"),
    [
        (11, [FOCAL, FOCAL, 80, 45, *[0] * 12], False),
        (12, [FOCAL, 80, 45, 0], True),
        (13, [FOCAL, FOCAL, 80, 45, 0], True),
        (14, [FOCAL, 80, 45], False),
        (15, [FOCAL, FOCAL, 80, 45], False),
        (16, [FOCAL, FOCAL, 80, 45, 0.5, 1], False),
        (17, [160, 90], False),
        (99, [1, 2, 3], False),
    ],
)
def test_colmaps_later_camera_models_do_not_break_a_file(folder, model, parameters, has_lens):
    cameras = write_poses(folder, "colmap", PATH) / "sparse/0/cameras.bin"
    used = struct.pack(f"<IIQQ{len(parameters)}d", 7, model, 160, 90, *parameters)
    put(cameras, struct.pack("<Q", 2) + used + struct.pack("<IIQQ3d", 8, 0, 9, 9, 9, 4, 4))
    line = {"poses": "colmap", "hfov": None if has_lens else HFOV}
    request = only_case(dataset(folder, line, frames=12)).request()
    assert request.camera_to_world == pytest.approx(PATH, abs=1e-9) and request.lens.hfov == pytest.approx(HFOV)
    if not has_lens:
        with pytest.raises(MissingInput, match='needs "hfov"'):
            only_case(dataset(folder, line | {"hfov": None}, frames=12)).request()


@pytest.mark.parametrize("key", ["is_fisheye", "latlong", "equirectangular"])
def test_instant_ngps_other_cameras_give_no_lens(folder, key):
    path = write_poses(folder, "transforms.json", PATH)
    content, line = json.loads(path.read_text()), {"poses": path.name, "hfov": None}
    put(path, json.dumps(content | {key: False}))
    assert only_case(dataset(folder, line)).sample.lens().hfov == pytest.approx(HFOV)
    put(path, json.dumps(content | {key: True}))
    with pytest.raises(MissingInput, match='needs "hfov"'):
        only_case(dataset(folder, line)).sample.lens()


def test_colmap_text_may_lose_its_empty_lines(tmp_path):
    path = write_poses(tmp_path, "images.txt", PATH)
    assert poses_in(put(path, path.read_text().replace("\n\n", "\n"))) == pytest.approx(PATH, abs=1e-9)


def edit_line(number, change):
    def edit(text):
        lines = text.split("\n")
        lines[number - 1] = change(lines[number - 1])
        return "\n".join(lines)

    return edit


def edit_json(change):
    def edit(text):
        change(content := json.loads(text))
        return json.dumps(content)

    return edit


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("kitti.txt", lambda text: text[:-40], "line 12: has 10 values"),
        ("kitti.txt", edit_line(1, lambda line: line.replace("1.0", "l.0", 1)), "line 1: 'l.0+' is not a number"),
        ("kitti.txt", edit_line(3, lambda line: f"{line} 0 0 0 1"), "line 3: has 16 numbers, and line 1 has 12"),
        ("kitti.txt", edit_line(4, lambda line: "nan " * 12), "NaN or infinity in line 4"),
        ("kitti.txt", edit_line(5, lambda line: f"2{line}"), "not rigid in line 5"),
        ("kitti.txt", lambda text: "0 0 0 0 0 0 1\n" * 3, "line 1: has 7 values. Give 12 or 16"),
        ("kitti.txt", edit_line(1, lambda line: line.replace("0.000000000000", "#N/A", 1)), "line 1: #N/A is a spread"),
        ("kitti.txt", edit_line(7, lambda line: f"#DIV/0! {line.partition(' ')[2]}"), "line 7: #DIV/0! is a spread"),
        ("tum.txt", edit_line(3, lambda line: f"{line[:-14]}0.5"), "line 3: .* not a quaternion"),
        ("tum.txt", edit_line(3, lambda line: f"9{line}"), "line 4: its timestamp is before"),
        ("tum.txt", lambda text: text.replace("qx qy qz qw", "qw qx qy qz"), "its header has w first"),
        ("brackets.txt", lambda text: text[:-25], "line 12: has 12 numbers, and line 1 has 16"),
        ("kitti.txt", lambda text: "", "has no line of numbers"),
        ("re10k.txt", edit_line(3, lambda line: f"9{line}"), "line 4: its timestamp is before"),
        ("images.txt", edit_line(4, lambda line: line[:50]), "line 4: not IMAGE_ID"),
        ("images.txt", edit_line(2, lambda line: line.replace(" 0.", " 3.", 1)), "line 2: .* not a quaternion"),
        ("images.txt", lambda text: text.replace("003.png", "004.png"), "two poses for 'my clip/004.png'"),
        ("numbered.json", edit_json(lambda all: all["3"].pop("extrinsic")), 'frame "3": has no "extrinsic"'),
        ("numbered.json", edit_json(lambda all: all["3"]["extrinsic"][1].pop()), 'frame "3": .* not a 4×4 matrix'),
        ("numbered.json", lambda text: "[]", "neither a transforms.json"),
        ("transforms.json", edit_json(lambda all: all["frames"].append(7)), r"frames\[12\]: has no"),
        ("transforms.json", edit_json(lambda all: all.update(w="wide")), '"w" is not a number'),
        ("transforms.json", lambda text: text[:900], r"not valid JSON at line \d+"),
    ],
)
def test_a_broken_file_is_named_with_its_line_and_cause(tmp_path, name, edit, message):
    path = write_poses(tmp_path, name, PATH)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_track(put(path, edit(path.read_text())))


def test_broken_binary_files_are_named(tmp_path):
    images = write_poses(tmp_path, "colmap", PATH) / "sparse/0/images.bin"
    content = images.read_bytes()
    for broken in (content[:-1], content[:80], content[:40], b"", struct.pack("<Q", 2**60) + content[8:]):
        with pytest.raises(InputError, match=r"images\.bin: ends in the middle of a record"):
            read_track(put(images, broken))
    np.savez(tmp_path / "other.npz", depth=PATH, mask=PATH)
    np.savez(tmp_path / "some.npz", data=PATH[:3], inds=[0, 5, 5])
    put(tmp_path / "poses.pt", "pickle")
    causes = {"other.npz": "holds depth, mask", "some.npz": "two poses for frame 5", "poses.pt": "pickle"}
    for name, message in causes.items():
        with pytest.raises(InputError, match=message):
            read_track(tmp_path / name)
    with pytest.raises(MissingInput, match="no COLMAP model"):
        read_track(tmp_path)


@pytest.mark.parametrize(
    ("name", "mebibytes"), [("a.txt", 16), ("a.json", 16), ("a.npy", 16), ("images.txt", 256), ("images.bin", 256)]
)
def test_a_file_past_its_limit_is_refused_unread(tmp_path, name, mebibytes):
    os.truncate(put(tmp_path / name), mebibytes * 2**20 + 1)
    with pytest.raises(InputError, match=f"limit of {mebibytes} MiB"):
        read_track(tmp_path / name)


def test_too_many_poses_are_refused(tmp_path):
    with pytest.raises(InputError, match="100,001 poses is past the limit"):
        read_track(put(tmp_path / "a.txt", "1 0 0 0 0 1 0 0 0 0 1 0\n" * (MAX_POSES + 1)))
