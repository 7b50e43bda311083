from types import SimpleNamespace

import numpy as np
import pytest

from memtax.core.errors import InputError, MissingInput
from memtax.core.protocol import Task
from memtax.datasets.casm.suite import list_casm
from memtax.datasets.imported import ImportedVideos
from memtax.datasets.memobench.suite import list_memobench
from tests.support.datasets import put, real_clip, sample_list, synthetic_clip
from tests.support.videos import animate, noise


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    real_clip(root)
    synthetic_clip(root, "NYC_East_002", frames=1)
    casm = list_casm(None, sample_list(root / "list", {"mode": "A", "id": "1.5"}))
    return {sample.mode: sample for sample in casm.samples + list_memobench(root).samples}


def videos(root, *names):
    """A name that ends in a slash is a folder of two frames. One that ends in a star holds an animation or frames."""
    for name in names:
        for path in [f"{name}0.png", f"{name}1.png"] if name.endswith("/") else [name.rstrip("*")]:
            put(root / path)
        if name.endswith("*"):
            {"npy": np.save, "npz": np.savez}.get(name[-4:-1], animate)(root / path, noise(2, 8, 6))
    return ImportedVideos(root, "wan")


def own_sample(suite, mode, name):
    return SimpleNamespace(id=name, mode=mode, scene=None, task=Task(suite, mode, 1))


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("A", "A_1.5/video.mp4"),
        ("A", "a_1.5.MP4"),
        ("A", "res_casm_test_Wan/A_1.5/video.mp4"),
        ("real", "res_memobench_wan/007/video.mp4"),
        ("real", "007.mp4"),
        ("real", "7.webm"),
        ("real", "007/007.mp4"),
        ("real", "real_007/"),
        ("real", "7/samples-rgb/"),
        ("real", "Real/007/frames/"),
        ("real", "memobench/Real_Raw/007.mp4"),
        ("synthetic", "NYC_East_002.mp4"),
        ("synthetic", "NYC_East_2/video.mp4"),
        ("synthetic", "NYC_East/NYC_East_002/"),
        ("synthetic", "Synthetic/NYC_East/NYC_East_002/frames/"),
    ],
)
def test_each_layout_is_found_and_left_as_it_is(tmp_path, samples, mode, name):
    others = [
        "res_memobench_other/007/video.mp4",
        "res_casm_test_wan2/A_1.5/video.mp4",
        "070.mp4",
        "._007.mp4",
        "7.txt",
    ]
    imported, sample = videos(tmp_path, name, *others), samples[mode]
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert imported.find(sample) == tmp_path / name
    assert imported.input_image(sample) is None
    for suite in ("casm", "memobench"):
        assert imported.has_any(suite, list(samples.values())) == (suite == sample.task.suite)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize(
    "names",
    [
        ("007.mp4", "007/frames/"),
        ("007/video.mp4", "007/frames/", "007/gt.mp4", "007/video.gif", "007/007.mp4"),
        ("007/frames/", "007/samples-rgb/", "007/"),
        ("007/samples-rgb/", "007/frames/log.txt", "007/"),
        ("real_007/", "007/log.txt"),
    ],
)
def test_the_evaluators_order_decides_within_a_clip(tmp_path, samples, names):
    assert videos(tmp_path, *names).find(samples["real"]) == tmp_path / names[0]


@pytest.mark.parametrize(
    "names",
    [("7.mp4", "007.mp4"), ("007/", "real_007/"), ("007.mp4", "007/video.mp4"), ("007.mp4", "Real/007.mp4")],
)
def test_two_videos_for_a_clip_are_both_named(tmp_path, samples, names):
    imported = videos(tmp_path, *names)
    assert imported.has_any("memobench", [samples["real"]])
    with pytest.raises(InputError, match="could each be the video of 007") as caught:
        imported.find(samples["real"])
    assert not isinstance(caught.value, MissingInput)
    assert all(str(tmp_path / name) in str(caught.value) for name in names)


def test_a_missing_video_says_where_it_should_be(tmp_path, samples):
    imported = videos(tmp_path, "Real/020.mp4", "A_1.5/input.png", "A_1.5/last.png", "A_1.5/gt.mp4")
    with pytest.raises(MissingInput, match=r"Looked for 007\.mp4 and 007/ in .*Real"):
        imported.find(samples["real"])
    with pytest.raises(MissingInput, match=r"has no video\.mp4.*It holds gt\.mp4, input\.png"):
        imported.find(samples["A"])
    with pytest.raises(MissingInput, match=r"no such folder.*\[methods\.wan\]"):
        videos(tmp_path / "typo").find(samples["A"])


@pytest.mark.parametrize(("name", "found"), [("A_1.5/video.mp4", True), ("A_1.5/frames/", True), ("A_1.5.mp4", False)])
def test_an_input_image_counts_only_in_the_samples_own_folder(tmp_path, samples, name, found):
    imported = videos(tmp_path, name, "input.png", *["A_1.5/input.png"] * found)
    assert imported.input_image(samples["A"]) == (tmp_path / "A_1.5/input.png" if found else None)


@pytest.mark.parametrize(
    "names",
    [
        ("007.webp*", "007.png", "007.npy"),
        ("007.png*",),
        ("Real/7.npz*", "007/log.txt"),
        ("007/video.npy*", "007/poses.npy", "007/input.png"),
        ("007/007.webp*", "007/video.png.txt", "007/gt.npy*"),
        ("007.mp4", "007.webp*", "007.npy*", "007/video.npz*"),
        ("007/frames/", "007.webp*", "007/video.npy*"),
    ],
)
def test_an_animation_or_an_array_counts_where_nothing_else_does(tmp_path, samples, names):
    imported = videos(tmp_path, *names)
    assert imported.has_any("memobench", [samples["real"]])
    assert imported.find(samples["real"]) == tmp_path / names[0].rstrip("*")


def test_an_animation_beside_an_array_is_ambiguous(tmp_path, samples):
    with pytest.raises(InputError, match=r"007\.npy, .*007\.webp could each be"):
        videos(tmp_path, "007.npy*", "007.webp*").find(samples["real"])


def test_previews_beside_videos_are_not_the_video(tmp_path, samples):
    imported = videos(tmp_path, *(f"007/take_{take}.{suffix}" for take in range(4) for suffix in ("mp4", "jpg")))
    with pytest.raises(MissingInput, match=r"It holds take_0\.mp4, take_1\.mp4, take_2\.mp4, take_3\.mp4"):
        imported.find(samples["real"])


@pytest.mark.parametrize(
    ("name", "near"),
    [
        ("007_seed42.mp4", "007_seed42.mp4"),
        ("007-0.mp4", "007-0.mp4"),
        ("Real/wan_007_00001.webp*", "Real/wan_007_00001.webp"),
        ("nested/007.mp4", "nested/007.mp4"),
        ("a/b/real_7/video.mp4", "a/b/real_7"),
        ("007.pt", "007.pt"),
    ],
)
def test_a_near_name_is_offered_and_never_taken(tmp_path, samples, name, near):
    with pytest.raises(MissingInput, match=rf"has no video for 007\..* Nearest: {near}\. If"):
        videos(tmp_path, name, "1007.mp4", "0070.mp4", "020/007.png", "007.txt").find(samples["real"])


@pytest.mark.parametrize(
    ("root", "message"),
    [
        ("out.zip", r"out\.zip: an archive\. Unpack it"),
        ("out", r"out\.zip: an archive\. Unpack it"),
        (".", r"If it is in out\.zip, unpack that"),
        ("020.mp4", "a file, not a folder"),
    ],
)
def test_an_archive_is_to_be_unpacked(tmp_path, samples, root, message):
    videos(tmp_path, "out.zip", "020.mp4")
    with pytest.raises(MissingInput, match=message):
        videos(tmp_path / root).find(samples["real"])


@pytest.mark.parametrize("mode", ["Kitchens", "real", "synthetic"])
@pytest.mark.parametrize("place", ["", "kitchens/", "res_kitchens_wan/", "kitchens/{}/"])
def test_a_users_suite_is_found_by_its_exact_ids(tmp_path, mode, place):
    place = place.format(mode.lower())
    imported = videos(tmp_path, f"{place}7.mp4", f"{place}007/video.mp4", "memobench/7.mp4", "res_wide_wan/7.mp4")
    assert imported.find(own_sample("Kitchens", mode, "7")) == tmp_path / place / "7.mp4"
    assert imported.find(own_sample("Kitchens", mode, "007")) == tmp_path / place / "007/video.mp4"


def test_exported_inputs_are_no_video_until_one_is_added(tmp_path):
    sample, folder = own_sample("wide", "wide", "wall"), tmp_path / "wide/wall"
    videos(folder, "input.png", "prompt.txt", "wall.txt")
    for name, shape in (("poses", (9, 4, 4)), ("intrinsics", (3, 3)), ("wall", (1, 9, 3, 3))):
        np.save(folder / f"{name}.npy", np.zeros(shape))
    assert not videos(tmp_path).has_any("wide", [sample])
    with pytest.raises(MissingInput, match=r"wall: has no video\.mp4.*there as video\.mp4\.$"):
        videos(tmp_path).find(sample)
    imported = videos(tmp_path, "wide/wall/video.mp4")
    assert imported.has_any("wide", [sample])
    assert (imported.find(sample), imported.input_image(sample)) == (folder / "video.mp4", folder / "input.png")
