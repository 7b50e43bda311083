import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtax.core.errors import InputError
from memtax.datasets.casm.samplelist import KEYS, Entry, read_sample_list, write_sample_list
from tests.support.datasets import image, put, sample_list

D = {"mode": "D", "scene": "Warehouse_3", "start_frame": 76}
LINE = json.dumps(D)


@pytest.mark.parametrize(
    "text",
    [
        LINE,
        f"\ufeff{LINE}\r\n\r\n",
        f"# mine\n// too\n  {LINE},\n",
        f"```json\n{LINE}\n```\n",
        json.dumps([D], indent=2),
        '{" Mode": "d", "Scene": " Warehouse_3 ", "Start Frame": "076"}',
        json.dumps(D | {"start_frame": 76.0, "prompt": "", "image": None}),
        json.dumps(D | {"id": "Warehouse_3_start76"}),
        '{"id": "d_Warehouse_3_start76", "mode": "D"}',
    ],
    ids=range(9),
)
def test_typed_forms_give_the_same_entry(tmp_path, text):
    expected = Entry("D_Warehouse_3_start76", "D", "Warehouse_3", 76)
    assert read_sample_list(put(tmp_path / "list.jsonl", text)) == [expected]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (D | {"promt": "x"}, "Did you mean 'prompt'"),
        (D | {"mode": "B"}, "must be A, OV or D"),
        (D | {"Mode": "A"}, "given twice"),
        (D | {"start_frame": 7.5}, "whole number"),
        (D | {"start_frame": -1}, "whole number"),
        (D | {"start_frame": True}, "whole number"),
        (D | {"start_frame": None}, 'needs "scene" and "start_frame"'),
        (D | {"prompt": ["x"]}, "text in double quotes"),
        (D | {"image": "a.png"}, 'takes no "image"'),
        (D | {"id": "D_Warehouse_3_start77"}, "another scene or start frame"),
        (D | {"id": "D_Warehouse_13_start76"}, "another scene or start frame"),
        (D | {"id": "x/../../outside"}, "holds a slash"),
        (D | {"id": "x", "scene": ".."}, "starts with a dot"),
        ({"mode": "OV", "prompt": "x"}, 'needs "image"'),
        ({"mode": "OV", "image": "BEAR.jpg"}, "taken by line 1"),
        ("A_Warehouse_3", "not an object"),
    ],
)
def test_a_wrong_line_is_named(tmp_path, entry, message):
    path = sample_list(tmp_path / "list.jsonl", {"mode": "OV", "image": "bear.png"}, entry)
    with pytest.raises(InputError, match=rf"list\.jsonl, line 2: .*{message}"):
        read_sample_list(path)


def test_no_list_and_an_empty_list_point_to_subset(tmp_path):
    for path in (tmp_path / "none", put(tmp_path / "empty", "\n# nothing\n")):
        with pytest.raises(InputError, match="memtax subset"):
            read_sample_list(path)


def test_image_paths_start_at_the_list_or_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    images = ["my images\\a b.png", "~/b.png", "/data/c.png"]
    entries = read_sample_list(sample_list(tmp_path / "list", *({"mode": "OV", "image": name} for name in images)))
    assert [str(entry.image) for entry in entries] == [f"{tmp_path}/my images/a b.png", "/home/me/b.png", "/data/c.png"]


def test_a_list_in_a_linked_folder_finds_its_images(tmp_path):
    bear = image(tmp_path / "ov" / "bear.png")
    (tmp_path / "disk" / "lists").mkdir(parents=True)
    (tmp_path / "lists").symlink_to(tmp_path / "disk" / "lists")
    write_sample_list(tmp_path / "lists" / "a.jsonl", [Entry("OV_bear", "OV", image=bear)])
    assert read_sample_list(tmp_path / "lists" / "a.jsonl")[0].image.samefile(bear)


@given(st.text(min_size=1).filter(lambda text: text == text.strip() and "\ufeff" not in text), st.integers(0, 10**6))
def test_what_is_written_is_read_back(tmp_path_factory, prompt, start):
    path = tmp_path_factory.getbasetemp() / "written.jsonl"
    entries = [Entry("A_1", "A", "Town_0", start, prompt=prompt + "\u2028."), Entry("OV_x", "OV")]
    write_sample_list(path, entries)
    assert read_sample_list(path) == entries


@given(
    st.dictionaries(st.sampled_from(KEYS), st.text("/.~A_1\0") | st.floats() | st.lists(st.integers())), st.booleans()
)
def test_any_line_gives_a_safe_id_or_a_message(tmp_path_factory, keys, open_domain):
    path = sample_list(tmp_path_factory.getbasetemp() / "any.jsonl", keys | {"mode": "OV" if open_domain else "A"})
    with suppress(InputError):
        (entry,) = read_sample_list(path)
        assert entry.id.startswith(f"{entry.mode}_") and "/" not in entry.id + (entry.scene or "")
