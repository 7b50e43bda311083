import json

import pytest

from memtax.core.errors import InputError
from memtax.datasets.clips.lines import read_clip_list
from tests.support.datasets import put, sample_list, workbook

LINE = {"id": "007", "video": "my clips/a.mp4", "prompt": "A room, and a café.", "hfov": 60.5}


def read(path):
    return read_clip_list(path, "datasets.rooms")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'id,video,prompt,hfov,poses\n007,my clips/a.mp4,"A room, and a café.",60.5,\n'),
        ("a.csv", "Our video list;;;\n\nID;Video;Prompt;HFOV\r\n007;my clips\\a.mp4;A room, and a café.;60,5\r\n;;;\n"),
        ("a.tsv", "\tid\tvideo\tprompt\thfov\n0\t007\tmy clips/a.mp4\tA room, and a café.\t60.5\n"),
        ("a.json", json.dumps([LINE], indent=1)),
    ],
)
def test_a_table_reads_like_the_lines(tmp_path, name, text):
    clean = read(sample_list(tmp_path / "clips.jsonl", LINE))
    assert clean[0]["007"].model_dump(exclude_none=True) == LINE
    assert read(put(tmp_path / name, text)) == clean
    assert read(workbook(tmp_path / "a.xlsx", [list(LINE), list(LINE.values())])) == clean


def test_a_table_has_frame_numbers_as_spreadsheets_and_pandas_write_them(tmp_path):
    lines, _ = read(put(tmp_path / "a.csv", "video;Start Frame;endFrame;stride\na.mp4;100.0;1 000;\n"))
    assert (lines["a"].start_frame, lines["a"].end_frame, lines["a"].stride) == (100, 1000, None)
    for cell in ("1.000", "1,000"):
        with pytest.raises(InputError, match=f"the start_frame {cell} could be read in two ways"):
            read(put(tmp_path / "a.csv", f"video;start_frame\na.mp4;{cell}\n"))


def test_other_keys_are_ignored_with_one_note(tmp_path):
    more = {"fps": 16, "num_frames": 33, "seed": 1, "idx": 0, "video_id": "x", "width": 8}
    lines, (note,) = read(sample_list(tmp_path / "a", {"video": "a.mp4", **more}, {"video": "b.mp4", "fps": 16}))
    assert list(lines) == ["a", "b"] and "ignored: 'fps', 'num_frames', 'seed'" in note


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pose": "a.npy"}, "unknown key 'pose'. Did you mean 'poses'"),
        ({"hfov": None, "fov": 60}, "unknown key 'fov'"),
        ({"hfov": 1.047}, "Degrees, not radians: 1.047 is 59.99°"),
        ({"vfov": 200}, '"vfov": 200 is not a field of view'),
        ({"Video": "b.mp4"}, '"video" is given twice'),
        ({"video": None, "file_name": "a.mp4"}, 'needs "video" or "image", and has .*file_name'),
        ({"video": "clips\new.mp4"}, "Use forward slashes"),
        ({"video": None, "image": "a.png"}, 'only one has a "video"'),
        ({"pose_scale": 0.01}, r"Set it under \[datasets.rooms\]"),
        ({"id": "FIRST"}, "taken by line 1"),
    ],
)
def test_a_doubtful_line_is_named(tmp_path, change, message):
    with pytest.raises(InputError, match=f"a, line 2: .*{message}"):
        read(sample_list(tmp_path / "a", LINE | {"id": "first"}, LINE | change))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,prompt\na.mp4,A room.\n", "needs a column named video"),
        ("video,prompt\na.mp4,A room, and a hall.\n", "row 2: has more cells than the header"),
        ("video,hfov\na.mp4,wide\n", 'row 2: "hfov"'),
        ("video\n", "lists no clips"),
    ],
)
def test_a_doubtful_table_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(put(tmp_path / "a.csv", text))
