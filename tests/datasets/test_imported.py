import pytest

from memtax.core.errors import InputError, MissingInput
from memtax.datasets.casm.suite import list_casm
from memtax.datasets.imported import ImportedVideos
from memtax.datasets.memobench.suite import list_memobench
from tests.datasets.downloads import put, real_clip, sample_list, synthetic_clip


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    real_clip(root)
    synthetic_clip(root, "NYC_East_002", frames=1)
    casm = list_casm(None, sample_list(root / "list", {"mode": "A", "id": "1.5"}))
    return {sample.mode: sample for sample in casm.samples + list_memobench(root).samples}


def videos(root, *names):
    """A name that ends in a slash is a folder of two frames."""
    for name in names:
        for path in [f"{name}0.png", f"{name}1.png"] if name.endswith("/") else [name]:
            put(root / path)
    return ImportedVideos(root, "wan")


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
