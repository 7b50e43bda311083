import csv
import shutil

import pytest

from memtax.core.errors import ConfigError, InputError, MissingInput
from memtax.datasets.memobench import MemoBench, PoseSettings
from memtax.datasets.memobench.suite import list_memobench
from tests.support.datasets import put, real_clip, synthetic_clip, workbook

PROMPTS = "video_id,subject,prompt\n7,glass,A glass.\n20,cup,A cup.\n"


def ids(listing):
    return [sample.id for sample in listing.samples]


@pytest.mark.parametrize(
    ("synthetic", "real", "inner"),
    [("Synthetic_processed", "Real_Raw", "data"), ("Synthetic", "Real", ""), ("synthetic", "real", "MemoBench")],
)
def test_both_splits_under_either_name(tmp_path, synthetic, real, inner):
    clip = synthetic_clip(tmp_path / inner, "NYC_East_012", split=synthetic)
    video = real_clip(tmp_path / inner, split=real) / "007.mp4"
    first, second = list_memobench(tmp_path).samples
    assert (first.id, first.mode, first.scene, first.start_frame) == ("NYC_East_012", "synthetic", "NYC_East", 0)
    assert (first.ground_truth(), first.first_frame().name) == (clip / "RGB12", "NewLevelSequence.0000.jpg")
    assert (second.id, second.mode, second.scene, second.ground_truth()) == ("007", "real", None, video)


def test_the_first_real_frame_is_the_jpeg_or_else_the_video(tmp_path):
    clip = real_clip(tmp_path)
    (sample,) = list_memobench(tmp_path).samples
    put(clip / "FRAMES/frame_0002.jpg")
    assert sample.first_frame() == clip / "007.mp4"
    assert put(clip / "FRAMES/frame_0001.jpg") == sample.first_frame()


def test_ground_truth_alone_is_enough_to_list_a_clip(tmp_path):
    real_clip(tmp_path)
    put(tmp_path / "Real/020/FRAMES/frame_0001.jpg")
    listing = list_memobench(tmp_path)
    assert (ids(listing), listing.absent, listing.notes) == (["007"], ["020"], [])
    (sample,) = listing.samples
    assert sample.phase_bounds() is None
    for step, message in [(sample.prompt, "sam3_metadata"), (sample.trajectory, "npz"), (sample.lens, "npz")]:
        with pytest.raises(MissingInput, match=message):
            step()


def test_unfinished_synthetic_frames_are_not_taken_for_the_clip(tmp_path):
    synthetic_clip(tmp_path, frames=0).joinpath("RGB1").mkdir(parents=True)
    for frame in (50, 51):
        put(tmp_path / f"Synthetic_processed/Miami/Miami_002/RGB2/NewLevelSequence2.00{frame}.jpg")
    listing = list_memobench(tmp_path)
    assert (ids(listing), listing.absent) == (["Miami_002"], ["Barnyard_001"])
    with pytest.raises(MissingInput, match=r"start at NewLevelSequence2\.0050"):
        listing.samples[0].ground_truth()


def test_a_wrong_root_says_what_it_should_hold(tmp_path):
    for root in (tmp_path, tmp_path / "typo"):
        with pytest.raises(MissingInput, match=r"\[data\] memobench"):
            list_memobench(root)


@pytest.mark.parametrize("home", ["sam3_metadata", "data/sam3_metadata", "", "Real", "../sam3_metadata"])
def test_prompts_are_found_where_people_put_them(tmp_path, home):
    real_clip(tmp_path / "set")
    put(tmp_path / "set" / home / "real_metadata.csv", PROMPTS)
    listing = list_memobench(tmp_path / "set")
    assert (listing.samples[0].prompt(), listing.absent) == ("A glass.", ["020"])


def test_two_spellings_of_a_clip_fail_that_clip_alone(tmp_path):
    for clip in ("7", "007", "20"):
        real_clip(tmp_path, clip)
    for clip in ("Miami_001", "miami_001"):
        synthetic_clip(tmp_path, clip)
    *twins, single = list_memobench(tmp_path).samples
    assert [sample.id for sample in (*twins, single)] == ["Miami_001", "007", "020"]
    assert single.ground_truth().name == "20.mp4"
    for sample in twins:
        with pytest.raises(InputError, match="Keep one"):
            sample.ground_truth()


def test_a_split_under_both_names_is_listed_once(tmp_path):
    real_clip(tmp_path)
    (tmp_path / "Real_Raw").symlink_to("Real")
    assert (ids(list_memobench(tmp_path)), list_memobench(tmp_path).notes) == (["007"], [])
    (tmp_path / "Real_Raw").unlink()
    real_clip(tmp_path, split="Real_Raw")
    real_clip(tmp_path, "020")
    listing = list_memobench(tmp_path)
    assert ids(listing) == ["007", "020"] and "repeats 007" in listing.notes[0]


def test_phase_sheets_give_bounds_skips_and_prompts(tmp_path):
    for number in range(1, 7):
        synthetic_clip(tmp_path, f"ZenGarden_00{number}", frames=1)
    rows = [
        ["video_folder", "exits", "re-enter", "prompt", "Skip"],
        [" Zen_Garden_001 ", 40.9, "120", "A monk."],
        ["ZenGarden_002", 1, 2, "", "Yes"],
        ["ZenGarden_003", "n/a", None, "", "maybe"],
        ["ZenGarden_004", 1, 2],
        ["ZenGarden_004", 3, 4],
        ["ZenGarden_005", 9, 2],
        ["ZenGarden_007", 1, 2],
        ["ZenGarden_008", 1, 2, "", True],
        ["Total", 56, 134],
    ]
    workbook(tmp_path / "Synthetic_processed/Synthetic_ExitReenter.xlsx", rows)
    listing = list_memobench(tmp_path)
    one, three, four, five, six = listing.samples
    assert (one.id, one.prompt(), listing.absent) == ("ZenGarden_001", "A monk.", ["ZenGarden_007"])
    assert [sample.phase_bounds() for sample in (one, three, four, six)] == [(40, 120), None, (3, 4), None]
    with pytest.raises(InputError, match="row 7: the subject exits at frame 9 and re-enters at 2"):
        five.phase_bounds()
    for note in (
        "row 10 names no clip",
        "says to skip ZenGarden_002",
        "no numbers for ZenGarden_003",
        "neither yes nor no under skip for ZenGarden_003",
        "disagree for ZenGarden_004",
        "no row for 1 of the clips",
        "the prompts come from",
    ):
        assert note in " ".join(listing.notes)


@pytest.mark.parametrize("sheet_broken", [True, False])
def test_a_broken_table_is_reported_and_fails_only_what_needs_it(tmp_path, sheet_broken):
    real_clip(tmp_path)
    sheet = workbook(tmp_path / "Real/Real_ExitReenter.xlsx", [["id", "exit", "reenter"], [7, 10, 20]])
    prompts = put(tmp_path / "sam3_metadata/real_metadata.csv", PROMPTS)
    broken = put(sheet if sheet_broken else prompts, "version https://git-lfs.github.com/spec/v1\n")
    listing = list_memobench(tmp_path)
    (sample,), (note,) = listing.samples, listing.notes
    assert broken.name in note
    assert sample.prompt() == "A glass." if sheet_broken else sample.phase_bounds() == (10, 20)
    with pytest.raises(InputError, match=broken.name):
        sample.phase_bounds() if sheet_broken else sample.prompt()


def test_the_previews_are_a_partial_download(real_data):
    listing = list_memobench(real_data / "memobench-previews/dataset")
    assert (ids(listing), len(listing.absent), listing.notes) == (["007", "020"], 162, [])


def test_all_360_real_prompts_are_passed_on_unchanged(tmp_path, real_data):
    expected = {}
    for source in (real_data / "real-formats/memobench").glob("*.csv"):
        shutil.copy(source, tmp_path)
        for row in csv.DictReader(source.read_text().splitlines()):
            first = tmp_path / (row.get("exr_path") or row["full_image_path"])
            clip = first.parents[1]
            put(first if "scene" in row else clip / f"{clip.name}.mp4")
            expected[clip.name] = row["prompt"]
    listing = list_memobench(tmp_path)
    assert {sample.id: sample.prompt() for sample in listing.samples} == expected
    assert (len(expected), listing.absent, listing.notes) == (360, [], [])


def test_a_list_of_clips_is_the_suite(tmp_path):
    for clip in ("007", "020"):
        real_clip(tmp_path, clip)
    suite = MemoBench(tmp_path, PoseSettings(), ["7", "Miami_1"])
    listing = suite.listing()
    assert ([sample.id for sample in listing.samples], listing.absent, suite.listed) == (["007"], ["Miami_001"], True)
    with pytest.raises(ConfigError, match="memobench_clips holds 'kitchen'"):
        MemoBench(tmp_path, PoseSettings(), ["kitchen"]).listing()
