import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtax.core.errors import InputError, MissingInput
from memtax.datasets.casm import files as casm_files
from memtax.datasets.casm.files import read_poses, scene_caption, unreal_to_opencv
from memtax.datasets.casm.suite import list_casm
from tests.support.datasets import casm_poses, casm_scene, image, put, sample_list, unreal_track, yaw_of


def listed(root, folder, *entries):
    return list_casm(root, sample_list(folder / "list.jsonl", *entries))


def entry(mode, start=0, scene="Town_0", **more):
    return {"mode": mode, "scene": scene, "start_frame": start, **more}


@pytest.mark.parametrize("inner", ["", "Context-as-Memory-Dataset"])
def test_the_three_tasks(tmp_path, inner):
    root = tmp_path / inner
    casm_scene(root, "Town_0", range(5, 248))
    image(root / "frames/Town_0/0009.png", (640, 360))
    casm_poses(root, "Town_0", dict(sorted(unreal_track(250).items())))
    put(root / "captions.txt", "Town_0/0000_0076.mp4\tFirst.\nTown_0/0076_0152.mp4\tSecond.\n")
    bear = image(tmp_path / "bear.png", (20, 20))
    ov = {"mode": "OV", "image": "bear.png", "prompt": "A bear."}
    revisit, open_domain, replay = listed(tmp_path, tmp_path, entry("A", 9), ov, entry("D", 5)).samples

    assert [revisit.id, open_domain.id, replay.id] == ["A_Town_0_start9", "OV_bear", "D_Town_0_start5"]
    assert [revisit.prompt(), open_domain.prompt(), replay.prompt()] == ["First.", "A bear.", "First."]
    assert [revisit.first_frame().name, open_domain.first_frame()] == ["0009.png", bear]
    assert [len(revisit.trajectory()), len(open_domain.trajectory())] == [324, 162]
    assert [path.stem for path in replay.ground_truth()] == [f"{frame:04d}" for frame in range(5, 248)]
    assert yaw_of(replay.trajectory()) == pytest.approx(np.arange(243) / 2)
    assert (revisit.lens().hfov, revisit.lens().vfov) == pytest.approx((52.67, 31.118), abs=1e-3)
    assert open_domain.lens().vfov == pytest.approx(52.67)


def test_a_partial_download_counts_what_it_lacks(tmp_path):
    casm_scene(tmp_path, "Town_0", [0, 1])
    listing = listed(tmp_path, tmp_path, entry("D", scene="town_0"), entry("A", scene="Port_2"))
    assert listing.absent == ["A_Port_2_start0"] and "Port_2" in listing.notes[0]
    (sample,) = listing.samples
    assert sample.first_frame() == tmp_path / "frames/Town_0/0000.png"
    for step, message in [
        (sample.ground_truth, "lacks 0002.png"),
        (sample.trajectory, "jsons"),
        (sample.prompt, "txt"),
    ]:
        with pytest.raises(MissingInput, match=message):
            step()
    with pytest.raises(MissingInput, match="no such folder"):
        listed(tmp_path / "typo", tmp_path, entry("A"))


def test_samples_are_listed_without_a_dataset(tmp_path):
    revisit, bare, ov = listed(None, tmp_path, entry("A"), {"mode": "A", "id": 3}, {"mode": "OV", "id": "x"}).samples
    assert (bare.id, bare.lens().hfov, len(bare.trajectory())) == ("A_3", 52.67, 324)
    for step, message in [
        (revisit.first_frame, r"`casm` under \[data\]"),
        (bare.first_frame, '"scene" and "start_frame"'),
        (ov.first_frame, '"image"'),
        (ov.prompt, '"prompt"'),
    ]:
        with pytest.raises(MissingInput, match=message):
            step()


def test_listing_loads_no_decoder_or_heavy_library(tmp_path):
    casm_scene(tmp_path, "Town_0", [0])
    put(tmp_path / "Real/007/007.mp4")
    sample_list(tmp_path / "list", entry("D"))
    code = (
        "import pathlib, sys; from memtax.datasets import casm, imported, memobench; root = pathlib.Path(sys.argv[1]);"
        "print(len(casm.list_casm(root, root / 'list').samples + memobench.list_memobench(root).samples),"
        "*{'av', 'PIL', 'scipy', 'pandas', 'torch', 'cv2', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "2\n"


def test_the_worked_pose():
    (pose,) = unreal_to_opencv(np.array([[100.0, 200, 300]]), np.array([90.0]))
    assert pose == pytest.approx(np.array([[0, 0, 1, 2], [0, 1, 0, -3], [-1, 0, 0, 1], [0, 0, 0, 1]]))


def test_a_real_track(tmp_path, real_data):
    source = real_data / "real-formats/casm/poses_first305.json"
    (first,) = read_poses(source, 0, 1)
    assert first[[0, 0, 0, 1, 2], [0, 2, 3, 3, 3]] == pytest.approx(
        [-0.26541, 0.96414, 0.30544, 2, 108.87567], abs=1e-5
    )
    casm_scene(tmp_path, "Town_0", [])
    put(tmp_path / "jsons/Town_0.json", source.read_bytes())
    poses = listed(tmp_path, tmp_path, entry("D")).samples[0].trajectory()[[1, 80, 242]]
    assert yaw_of(poses) == pytest.approx([0.70949, 56.70602, 155.57181], abs=1e-5)
    expected = [[0.03361, 0, -0.00495], [2.91344, 0, 4.20761], [2.68783, 0, 4.77416]]
    assert poses[:, :3, 3] == pytest.approx(np.array(expected), abs=1e-5)


@given(st.floats(-720, 720), st.lists(st.floats(-1e4, 1e4), min_size=6, max_size=6))
def test_a_point_is_seen_where_unreal_sees_it(yaw, numbers):
    camera, point = np.reshape(numbers, (2, 3))
    cos, sin = np.cos(np.radians(yaw)), np.sin(np.radians(yaw))
    ahead, right, up = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) @ (point - camera) / 100
    pose, target = unreal_to_opencv(np.array([camera, point]), np.array([yaw, 0]))
    assert (np.linalg.inv(pose) @ target)[:3, 3] == pytest.approx([right, -up, ahead], abs=1e-9)
    assert np.linalg.det(pose) == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"position": [float("nan"), 0, 0]}, "pose 1 needs three finite numbers"),
        ({"position": [10**400, 0, 0]}, "pose 1 needs three finite numbers"),
        ({"position": [1, 2]}, "pose 1 needs three finite numbers"),
        ({"rotation": [0, 0, None]}, "pose 1 needs three finite numbers"),
        ({"rotation": [0, 12, 0]}, r"where CASM has \[0, 0, yaw\]"),
        ({"scale": [1, -1, 1]}, "mirrored"),
        ({"position": [90_000, 0, -200]}, "jumps 900 m at frame"),
        ({"rotation": [0, 0, 100]}, "jumps 100° at frame 1"),
        (None, "no pose for frame 1"),
    ],
)
def test_a_bad_pose_fails_only_the_samples_that_use_it(tmp_path, change, message):
    track = unreal_track(245)
    pose = track.pop("1")
    casm_scene(tmp_path, "Town_0", [])
    casm_poses(tmp_path, "Town_0", track | ({"1": pose | change} if change else {}))
    hit, clear, late = listed(tmp_path, tmp_path, entry("D", 0), entry("D", 2), entry("D", 3)).samples
    with pytest.raises(InputError, match=rf"Town_0\.json.*{message}"):
        hit.trajectory()
    assert len(clear.trajectory()) == 243
    with pytest.raises(InputError, match="no pose for frame 245"):
        late.trajectory()


@pytest.mark.parametrize(
    ("content", "message"),
    [("[]", "holds no poses"), ('{"CineCameraActor": {"x": 1}}', "not a frame number"), ('{"Cine', "not valid JSON")],
)
def test_a_wrong_pose_file(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_poses(put(tmp_path / "a.json", content), 0, 1)


def test_a_pose_file_is_parsed_again_only_when_it_changes(tmp_path, monkeypatch):
    reads, read_json = [], casm_files.read_json
    monkeypatch.setattr(casm_files, "read_json", lambda path: reads.append(path) or read_json(path))
    path = casm_poses(tmp_path, "Town_0", unreal_track(2))
    read_poses(path, 0, 1)
    read_poses(path, 1, 1)
    casm_poses(tmp_path, "Town_0", unreal_track(3))
    assert (len(read_poses(path, 0, 3)), len(reads)) == (3, 2)


@pytest.mark.parametrize(
    "text",
    [
        'Town_0/0000_0076.mp4\tA "hazy" café, 1/2 lit.',
        '\ufeffvideo\tcaption\r\n\r\nTown_0/0000_0076.mp4\tA "hazy" café, 1/2 lit. \t\r\n',
        'Town_10/0000_0076.mp4\tOther.\nvideos\\Town_0\\0076_0152.MP4   A "hazy" café, 1/2 lit.',
        '"Town_0/0000_0076.mp4";"A ""hazy"" café, 1/2 lit."',
    ],
    ids=range(4),
)
def test_saved_forms_give_the_same_caption(tmp_path, text):
    put(tmp_path / "captions.txt", text)
    assert scene_caption(tmp_path, "Town_0") == 'A "hazy" café, 1/2 lit.'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Town_1/0000_0076.mp4\tOther.", "no caption for scene Town_0"),
        ("A town.\tTown_0/0000_0076.mp4", "line 1 is not like"),
        ("Town_0/0000_0076.mp4\t\n", "line 1: .* is empty"),
        ("Town_0/0000_0076.mp4\tA town.\tchecked", "second tab"),
        ("Town 0 0000 0076\tFirst.\nTown_0/0076_0152.mp4\tSecond.", "line 1 may be the first caption"),
    ],
)
def test_a_doubtful_caption_is_refused(tmp_path, text, message):
    put(tmp_path / "captions.txt", text)
    with pytest.raises(InputError, match=message):
        scene_caption(tmp_path, "Town_0")
