import csv
import io
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from memtax.core.errors import InputError
from memtax.core.text import MAX_TEXT_BYTES
from memtax.datasets.memobench.ids import clip_id, clip_key
from memtax.datasets.memobench.sheets import clip_bounds, clip_prompt
from memtax.datasets.tables import DELIMITERS, read_table
from tests.support.datasets import put, workbook

KEY = clip_key("real", "007")
CELL = '"A café, ""open""; 玩具"'


def prompt_from(folder, text):
    return clip_prompt(put(folder / "real_metadata.csv", text), "007", KEY)


@pytest.mark.parametrize(
    "text",
    [
        f"video_id,prompt\n7,{CELL}",
        f"\ufeffvideo_id,prompt\r\n007,{CELL}\r\n",
        f"sep=;\nvideo_id;prompt\n7,0;{CELL}\n",
        f"video_id\tprompt\n７\t{CELL}\n",
        f'"Draft" prompts, second\n\nvideo_id,prompt,,\n,,,\n\n7.0,{CELL},,\nTotal,1\n',
        f" Prompt , Video ID \n {CELL} , '007\n",
        f",id,video_id,prompt\n0,1,real_007,{CELL}\n",
        f"video_id,prompt\n7,{CELL}\nvideo_id,prompt\n7,{CELL}\n",
    ],
    ids=range(8),
)
def test_saved_forms_give_the_same_prompt(tmp_path, text):
    assert prompt_from(tmp_path, text) == 'A café, "open"; 玩具'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video_id,prompt\n7,A glass, full\n", "row 2: has more cells than the header"),
        ('video_id,prompt\n7,"A glass\n8,A cup\n', "row 2: a quote is not closed"),
        ('video_id,prompt\n7,"A glass\n8,"A cup"\n', "row 2: .*quote"),
        ("video_id,prompt\n7,A glass\n007,A cup\n", "rows 2, 3 give clip 007 different prompts"),
        ("video_id,prompt\n7,\n", "no prompt for clip 007"),
        ("video_id,prompt,Prompt\n7,a,b\n", "two columns named prompt"),
        ("video_id,text\n7,A glass\n", r"needs a column named prompt\."),
        ("video_id,prompt\n", "no row names a real clip"),
        ("", "needs a column"),
    ],
)
def test_a_doubtful_prompt_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"real_metadata\.csv.*{message}"):
        prompt_from(tmp_path, text)


@pytest.mark.parametrize(
    "rows",
    [
        [["id", "exit", "reenter"], [7, 55, 1200]],
        [["Phases"], [], [None, "Re-Enter ", "ID", "Exits"], [], [None, "1 200", "007", "５５", "checked"]],
        [["id", "exit", "reenter"], [7.0, "55,5", 1200.5]],
    ],
    ids=range(3),
)
def test_saved_forms_give_the_same_bounds(tmp_path, rows):
    assert clip_bounds(workbook(tmp_path / "Real_ExitReenter.xlsx", rows), KEY) == (55, 1200)


def test_the_table_may_be_on_a_later_sheet_behind_a_hidden_one(tmp_path):
    book = Workbook()
    book.active.append(["Read me"])
    for state, exits in (("hidden", 1), ("visible", 5)):
        sheet = book.create_sheet()
        sheet.sheet_state = state
        sheet.append(["id", "exit", "reenter"])
        sheet.append([7, exits, 9])
    book.save(tmp_path / "Real.xlsx")
    assert clip_bounds(tmp_path / "Real.xlsx", KEY) == (5, 9)


def test_a_doubtful_sheet_is_refused(tmp_path):
    with pytest.raises(InputError, match="1,200 may be a fraction or thousands"):
        clip_bounds(workbook(tmp_path / "Real.xlsx", [["id", "exit", "reenter"], [7, "1,200", 1300]]), KEY)
    with pytest.raises(InputError, match=r"Save it as \.xlsx"):
        clip_bounds(put(tmp_path / "Real.xls"), KEY)
    with zipfile.ZipFile(tmp_path / "Real.xlsx", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("padding", bytes(MAX_TEXT_BYTES))
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        clip_bounds(tmp_path / "Real.xlsx", KEY)


@given(
    st.lists(st.text("a,;\t|\"' \né", min_size=1).map(str.strip), max_size=4),
    st.sampled_from(DELIMITERS),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, prompts, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("id", "prompt"), *enumerate(prompts)])
    path = put(tmp_path_factory.getbasetemp() / "written.csv", text.getvalue())
    rows = read_table(path, {"id": ("id",), "prompt": ("prompt",)})
    assert [(row.cells["prompt"], row.overflows) for row in rows] == [(prompt, False) for prompt in prompts]


@given(st.integers(0, 9999), st.sampled_from(["{}", "{:03d}", "{:05d}", "{}.0", " {} "]))
def test_spellings_of_a_clip_id(number, form):
    written = form.format(number)
    assert clip_id("real", written) == clip_id("real", f"real_{number}") == f"{number:03d}"
    assert clip_id("synthetic", f"NYC_East_{written.strip()}") == f"NYC_East_{number:03d}"
    assert clip_id("synthetic", written) is clip_id("synthetic", f"real_{number}") is None
    assert clip_id("real", f"{number}.5") is clip_id("real", f"Miami_{number}") is None
