import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtax.core.errors import InputError, MissingInput
from memtax.core.text import MAX_TEXT_BYTES, check_name, parse_json, read_json, read_text
from tests.support.datasets import put

TEXT = "id,prompt\n7,A café with “fizz”\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_saved_forms_give_the_same_text(tmp_path, encoding, ending):
    text = TEXT.replace("\n", ending)
    assert read_text(put(tmp_path / "a", f"\ufeff{text}".encode(encoding))) == TEXT
    assert read_text(put(tmp_path / "a", text.encode())) == TEXT


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_one_windows_1252_line_is_named_and_garbles_no_other(tmp_path, ending):
    lines = [b"id,prompt", "7,A café".encode(), "8,A café".encode("cp1252"), b""]
    with pytest.raises(InputError, match=r"a, line 3: .*save as UTF-8"):
        read_text(put(tmp_path / "a", ending.join(lines)))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_other_wide_encodings_are_not_guessed(tmp_path, encoding):
    with pytest.raises(InputError, match=r"line 1: .*save as UTF-8"):
        read_text(put(tmp_path / "a", "id,prompt\n".encode(encoding)))


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis", "euc_jp"])
def test_legacy_japanese_and_chinese_are_refused(tmp_path, encoding):
    text = "id,prompt\n7,テーブルの上の玩具。\n8,静かな通りに古い家が並んでいる。\n"
    with pytest.raises(InputError, match=r"line 2: .*save as UTF-8"):
        read_text(put(tmp_path / "a", text.encode(encoding)))


@pytest.mark.parametrize(
    "shape", ["id,prompt\n7,{}\n", "# {}\n[methods.freeze]", '{{"prompt": "{}"}}', "a/0_76.mp4\t{}"]
)
def test_short_unicode_files_with_little_to_go_on(tmp_path, shape):
    for words in ("é", "it’s", "45°", "€5", "À É Ü", "½ × 3 m²", "玩具熊", "おもちゃ" * 50, "🙂"):
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            for text in (shape.format(words), shape.format(f"{words} ")):
                assert read_text(put(tmp_path / "a", text.encode(encoding))) == text, encoding


def test_what_is_not_a_text_file_is_refused(tmp_path):
    with pytest.raises(MissingInput, match="no such file"):
        read_text(tmp_path / "none")
    for content in (b"text\0\0\0", bytes(64), "cut short".encode("utf-16")[:-1]):
        with pytest.raises(InputError, match="not text"):
            read_text(put(tmp_path / "binary", content))
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not an ordinary file"):
        read_text(tmp_path / "pipe")
    os.truncate(put(tmp_path / "large"), MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="limit of 64 MiB"):
        read_text(tmp_path / "large")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": {"7": 1, "7": 2}}', "key '7' appears twice"),
        ('{\n"a": 1,\n}', "line 3, column 1"),
        ("", "not valid JSON"),
        ("9" * 5000, "too many digits"),
        ('{"a":' * 5000, "nested too deeply"),
    ],
    ids=range(5),
)
def test_broken_json_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"a\.json: .*{message}"):
        read_json(put(tmp_path / "a.json", text))


def test_deep_json_is_refused_in_under_a_gigabyte(tmp_path):
    path = put(tmp_path / "deep.json", "[" * 5_000_000 + "]" * 5_000_000)
    code = (
        "import pathlib, resource, sys; resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9));"
        "from memtax.core.text import read_json; read_json(pathlib.Path(sys.argv[1]))"
    )
    run = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, timeout=60)
    assert "nested too deeply" in run.stderr.splitlines()[-1]


@given(st.recursive(st.none() | st.integers() | st.text(), lambda v: st.lists(v) | st.dictionaries(st.text(), v)))
def test_valid_json_is_read_as_it_is(value):
    assert parse_json(json.dumps(value), "here") == value


@pytest.mark.parametrize(
    "name",
    ["", ".", "..", "../x", "/x", "a\\b", ".hidden", "a\n", "a\0b", " a", "Summary.CSV", "manifest.json", "é" * 101],
)
def test_unsafe_names_are_refused(name):
    with pytest.raises(InputError, match=r"^list, line 3: .*cannot name a results folder"):
        check_name(name, "list, line 3")


@given(st.text("./\\a \0é-=\ud800", max_size=5))
def test_an_accepted_name_is_a_visible_child(tmp_path_factory, name):
    results = tmp_path_factory.getbasetemp().resolve()
    try:
        check_name(name, "here")
    except InputError:
        assert not name.isalpha()
    else:
        child = (results / name).resolve()
        assert (child.parent, child.name, child.name[0] != ".") == (results, name, True)
