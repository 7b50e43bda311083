import csv
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from memtax.reporting.table import paper_table
from tests.report.stores import add_method

AWKWARD = r"=1+1 | <b>50%</b> & a_b $x$ #1 {y} ~^ \input{z} [o] **p**"


def two(ssim):
    return {"A_1": ssim - 0.1, "D_1": ssim + 0.1}


def rows(table):
    """The Markdown table's cells, by method."""
    lines = [line.strip("| ").split(" | ") for line in table.markdown().splitlines() if line.startswith("|")]
    return {cells[0]: cells[2:] for cells in lines}


def test_the_best_is_bold_and_the_second_underlined_in_each_column(tmp_path):
    add_method(tmp_path, "low", two(0.2))
    add_method(tmp_path, "high", {name: {"ssim": ssim, "lpips": 0.95} for name, ssim in two(0.6).items()})
    add_method(tmp_path, "mid", two(0.4))
    add_method(tmp_path, "mid", {"007": 0.3}, suite="memobench")
    table = paper_table(tmp_path)
    assert rows(table)["high"] == ["**0.600**", "0.050", "2/2", "–", "–", "–"]
    assert rows(table)["mid"] == ["<ins>0.400</ins>", "**0.200**", "2/2", "0.300", "0.150", "1/1"]
    assert rows(table)["low"][:2] == ["0.200", "<ins>0.100</ins>"]
    assert r"mid &  & \underline{0.400} & \textbf{0.200} & 2/2 & 0.300 & 0.150 & 1/1 \\" in table.latex()
    assert [row["casm_ssim_rank"] for row in table.rows()] == [1, 3, 2]


def test_scores_that_print_alike_share_a_place(tmp_path):
    for method, ssim in (("a", 0.5001), ("b", 0.5003), ("c", 0.4)):
        add_method(tmp_path, method, two(ssim))
    assert [row["casm_ssim_rank"] for row in paper_table(tmp_path).rows()] == [1, 1, 2]


@pytest.mark.parametrize(
    ("samples", "settings", "named"),
    [
        ({"A_1": 0.9, "D_1": None}, {}, "no result for 1 sample (D_1)"),
        ({"A_1": 0.9, "D_2": 0.9}, {}, "no result for 1 sample (D_2)"),
        (two(0.9), {"profile": "memobench"}, "profile memobench against memtax"),
        ({"A_1": {"ssim": 0.9, "closure_reference": "input"}, "D_1": 0.9}, {}, "closure reference"),
    ],
)
def test_a_method_on_another_footing_is_marked_and_not_ranked(tmp_path, samples, settings, named):
    add_method(tmp_path, "another", samples, **settings)
    add_method(tmp_path, "b", two(0.5))
    add_method(tmp_path, "c", two(0.4))
    table = paper_table(tmp_path)
    assert [rows(table)[name][0] for name in ("another", "b", "c")] == ["0.900†", "**0.500**", "<ins>0.400</ins>"]
    assert rows(table)["another"][2] == ("1/2" if None in samples.values() else "2/2")
    assert named in table.rows()[0]["casm_note"]
    assert "another is not ranked" in table.markdown()
    assert "another is not ranked" in table.latex()


def test_two_sets_of_lpips_weights_are_not_ranked_through_a_method_that_has_none(tmp_path):
    add_method(tmp_path, "a", {"D_1": {"lpips": None}})
    add_method(tmp_path, "b", {"D_1": 0.5}, definition={"alexnet_sha256": "1"})
    add_method(tmp_path, "c", {"D_1": 0.6}, definition={"alexnet_sha256": "2"})
    table = paper_table(tmp_path)
    assert [rows(table)[name][1] for name in "abc"] == ["–", "0.250", "0.300†"]


def test_published_figures_are_labelled_and_ranked_apart(tmp_path):
    add_method(tmp_path, "worldkv", two(0.9))
    assert "published" not in paper_table(tmp_path).markdown().lower()
    table = paper_table(tmp_path, published=True)
    assert rows(table)["worldkv"] == ["0.900", "0.450", "2/2", "0.372", "0.459", "0.379", "0.420"]
    assert rows(table)["i3dm"] == ["–", "–", "–", "**0.560**", "**0.704**", "<ins>0.430</ins>", "**0.476**"]
    assert (table.rows()[0]["casm_ssim"], table.rows()[0]["published_casm_ssim"]) == (None, 0.56)
    for text in (table.markdown(), table.latex()):
        assert "CASM, published" in text
        assert "sample list and scoring may differ" in text


def test_demo_scores_never_stand_in_a_real_datasets_column(tmp_path):
    add_method(tmp_path, "recall", two(0.9), demo=True)
    add_method(tmp_path, "mine", two(0.3))
    table = paper_table(tmp_path)
    assert [(row["casm_scored"], row["demo_casm_scored"]) for row in table.rows()] == [(2, None), (None, 2)]
    for text in (table.markdown(), table.latex()):
        assert "Demo world (CASM layout)" in text
        assert "not CASM or MemoBench results" in text


def test_text_stays_text_in_csv_and_markdown(tmp_path):
    add_method(tmp_path, "my_model_", two(0.5), memory=AWKWARD)
    paper_table(tmp_path).write(tmp_path)
    with (tmp_path / "table.csv").open(encoding="utf-8") as file:
        assert next(csv.DictReader(file))["memory"] == f"'{AWKWARD}"
    tokens = MarkdownIt().enable("table").parse((tmp_path / "table.md").read_text(encoding="utf-8"))
    cells = [[(child.type, child.content) for child in token.children] for token in tokens if token.children]
    assert [("text", AWKWARD)] in cells
    assert [("text", "my_model_")] in cells


def test_text_stays_text_in_latex(tmp_path):
    add_method(tmp_path, "my_model", two(0.5), memory=AWKWARD)
    assert (
        r"my\_model & =1+1 \textbar{} \textless{}b\textgreater{}50\%\textless{}/b\textgreater{} \& a\_b \$x\$ \#1 "
        r"\{y\} \textasciitilde{}\textasciicircum{} \textbackslash{}input\{z\} {[}o{]} {*}{*}p{*}{*} & 0.500"
    ) in paper_table(tmp_path).latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")
def test_the_latex_compiles(tmp_path):
    add_method(tmp_path, "[a]", two(0.5), memory=AWKWARD)
    add_method(tmp_path, "b_2", two(0.4))
    add_method(tmp_path, "c", {"A_1": 0.5, "D_1": None})
    paper_table(tmp_path, published=True).write(tmp_path)
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    (tmp_path / "paper.tex").write_text(document)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
