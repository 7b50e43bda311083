import csv
import re
import shutil
import subprocess

import numpy as np
import pytest
from markdown_it import MarkdownIt

from memtax.core.errors import ConfigError
from memtax.reporting.published import published_rows
from memtax.reporting.table import paper_table
from memtax.store.layout import NOTICE, write_record
from memtax.store.schema import Notice, Timings
from tests.support.stores import add_method, add_seeds, camera

AWKWARD = r"=1+1 | <b>50%</b> & a_b $x$ #1 {y} ~^ \input{z} [o] **p**"


def two(ssim):
    return {"A_1": ssim - 0.1, "D_1": ssim + 0.1}


def rows(table):
    """The Markdown table's cells, by method."""
    lines = [line.strip("| ").split(" | ") for line in table.markdown().splitlines() if line.startswith("|")]
    return {cells[0]: cells[2 if lines[0][1] == "Memory form" else 1 :] for cells in lines}


def test_the_best_is_bold_and_the_second_underlined_in_each_column(tmp_path):
    add_method(tmp_path, "low", two(0.2))
    add_method(tmp_path, "high", {name: {"ssim": ssim, "lpips": 0.95} for name, ssim in two(0.6).items()})
    add_method(tmp_path, "mid", two(0.4))
    add_method(tmp_path, "mid", {"007": 0.3}, suite="memobench")
    table = paper_table(tmp_path)
    assert rows(table)["high"] == ["**0.600**", "0.050", "2/2", "–", "–", "–"]
    assert rows(table)["mid"] == ["<ins>0.400</ins>", "**0.200**", "2/2", "0.300", "0.150", "1/1"]
    assert rows(table)["low"][:2] == ["0.200", "<ins>0.100</ins>"]
    assert r"mid & \underline{0.400} & \textbf{0.200} & 2/2 & 0.300 & 0.150 & 1/1 \\" in table.latex()
    assert [row["casm_ssim_rank"] for row in table.rows()] == [1, 3, 2]


def test_scores_that_print_alike_share_a_place(tmp_path):
    for method, ssim in (("a", 0.5001), ("b", 0.5003), ("c", 0.4)):
        add_method(tmp_path, method, two(ssim))
    assert [row["casm_ssim_rank"] for row in paper_table(tmp_path).rows()] == [1, 1, 2]


@pytest.mark.parametrize(
    ("samples", "settings", "named"),
    [
        ({"A_1": 0.9, "D_1": None}, {}, "it lacks 1 of 2 samples"),
        ({"A_1": 0.9, "D_2": 0.9}, {}, "it lacks 1 of 2 samples"),
        (two(0.9), {"profile": "memobench"}, "profile memobench against memtax"),
        ({"A_1": {"ssim": 0.9, "closure_reference": "input"}, "D_1": 0.9}, {}, "closure reference"),
    ],
)
def test_a_method_that_is_not_comparable_is_marked_and_not_ranked(tmp_path, samples, settings, named):
    add_method(tmp_path, "another", samples, **settings)
    add_method(tmp_path, "b", two(0.5))
    add_method(tmp_path, "c", two(0.4))
    table = paper_table(tmp_path)
    assert [rows(table)[name][0] for name in ("another†", "b", "c")] == ["0.900", "**0.500**", "0.400"]
    assert rows(table)["another†"][2] == ("1/2" if None in samples.values() else "2/3" if "D_2" in samples else "2/2")
    assert named in table.rows()[0]["casm_note"]
    assert "another is not ranked" in table.markdown()
    assert "another is not ranked" in table.latex()


def test_two_sets_of_lpips_weights_are_not_ranked_through_a_method_that_has_none(tmp_path):
    add_method(tmp_path, "a", {"D_1": {"lpips": None}})
    add_method(tmp_path, "b", {"D_1": 0.5}, definition={"alexnet_sha256": "1"})
    add_method(tmp_path, "c", {"D_1": 0.6}, definition={"alexnet_sha256": "2"})
    table = paper_table(tmp_path)
    assert [rows(table)[name][1] for name in ("a", "b", "c†")] == ["–", "0.250", "0.300"]


def test_published_figures_are_labelled_and_ranked_apart(tmp_path):
    add_method(tmp_path, "worldkv", two(0.9))
    assert "published" not in paper_table(tmp_path).markdown().lower()
    table = paper_table(tmp_path, published=True)
    assert " ".join(rows(table)["worldkv"]) == "36.00 0.900 0.450 2/2 13.46 0.372 0.459 36/36 12.6 0.379 0.420 90/90"
    assert rows(table)["i3dm"][:7] == ["–", "–", "–", "–", "**19.77**", "**0.560**", "**0.704**"]
    assert rows(table)["i3dm"][8:11] == ["**14.4**", "<ins>0.430</ins>", "**0.476**"]
    assert (table.rows()[0]["casm_ssim"], table.rows()[0]["published_casm_ssim"]) == (None, 0.56)
    for text in (table.markdown(), table.latex()):
        assert "CASM, published" in text
        assert "36 CASM samples and 90 of MemoBench's 360 clips, so their sample list and scoring may differ" in text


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


def test_complete_methods_are_ranked_and_shared_ranks_all(tmp_path):
    samples = [f"D_{n}" for n in range(7)]
    for method, ssim, count in (("done", 0.3, 7), ("half", 0.9, 4), ("other", 0.8, 4), ("rival", 0.2, 7)):
        add_method(tmp_path, method, {name: ssim if n < count else None for n, name in enumerate(samples)})
    assert [cells[0] for cells in list(rows(paper_table(tmp_path)).values())[2:]] == [
        *("**0.300**", "0.900", "0.800", "0.200")
    ]
    shared = paper_table(tmp_path, shared=True).rows()
    assert [(row["casm_ssim_rank"], row["casm_scored"]) for row in shared] == [(3, 4), (1, 4), (2, 4), (4, 4)]


@pytest.mark.parametrize(("counts", "ranks"), [((4, 4, 5), [None] * 3), ((4, 4, 4), [3, 2, 1])])
def test_unfinished_methods_are_ranked_only_if_all_lack_the_same(tmp_path, counts, ranks):
    for index, count in enumerate(counts):
        add_method(tmp_path, f"m{index}", {f"D_{n}": index / 10 if n < count else None for n in range(7)})
    assert [row["casm_ssim_rank"] for row in paper_table(tmp_path).rows()] == ranks


def test_a_flag_goes_with_its_score_and_a_frozen_method_takes_no_place(tmp_path):
    for method, ssim, flags in (("freeze", 0.9, ["frozen"] * 2), ("shy", 0.6, ["frozen", None]), ("sure", 0.5, [])):
        add_method(tmp_path, method, {f"A_{n}": {"ssim": ssim, "camera": camera(*flags[n : n + 1])} for n in (0, 1)})
    table = paper_table(tmp_path)
    assert [rows(table)[name][0] for name in ("freeze†", "shy†", "sure")] == ["0.900", "**0.600**", "0.500"]
    assert [row["casm_flags"] for row in table.rows()] == ["2 frozen, not ranked", "1 frozen", ""]
    assert r"shy$^\dagger$ &" in table.latex()
    assert table.notes == [
        "† freeze is not ranked: most of its videos do not move.",
        "† shy: the camera did not follow its path in 1 of 2 samples (1 frozen).",
    ]


def with_more_columns(out, method, ssim, suite="casm", **options):
    """Six samples, with a custom metric, and a revisit gain in all but the last."""
    modes = ["A", "A", "A", "A", "A", "D"] if suite == "casm" else ["real"] * 6
    samples = {
        f"{mode}_{n}": {"ssim": ssim + n / 100, "mae": 100 - 100 * ssim, "revisit_gain": ssim / 4 if n < 5 else None}
        for n, mode in enumerate(modes)
    }
    scoring = {"metrics": ["psnr", "ssim", "lpips", "mae"], "better": {"mae": "lower"}, "revisit_gain": True}
    return add_method(out, method, samples, suite=suite, **scoring, **options)


def test_a_custom_metric_and_the_gain_stand_beside_the_papers_columns(tmp_path):
    with_more_columns(tmp_path, "a", 0.4)
    with_more_columns(tmp_path, "b", 0.6)
    table = paper_table(tmp_path, published=True)
    assert rows(table)["Method"][3:5] == ["CASM mae ↓", "CASM Revisit gain"]
    assert rows(table)["b"][3:6] == ["**40.0000**", "**0.150** (n=5)", "6/6"]
    paper = ["ssim", "one_minus_lpips", "ssim_rank", "one_minus_lpips_rank"]
    assert list(table.rows()[0])[:19] == [
        *("method", "memory", *(f"casm_{name}" for name in (*paper, "scored", "expected", "note"))),
        *(f"published_{suite}_{name}" for suite in ("casm", "memobench") for name in (*paper, "note")),
    ]
    assert [table.rows()[-1][f"casm_{name}"] for name in ("mae", "mae_rank", "revisit_gain_samples")] == [40, 1, 5]


def test_seeds_are_printed_as_mean_and_standard_deviation(tmp_path):
    add_seeds(add_method(tmp_path, "mine", {"D_1": 0.5}), "D_1", {43: {"ssim": 0.6}, 44: {"ssim": 0.4}})
    table = paper_table(tmp_path)
    assert rows(table)["mine"][0] == "0.500 ± 0.100" and r"0.500\,{\scriptsize $\pm$ 0.100}" in table.latex()
    assert table.rows()[0]["casm_ssim_sd"] == pytest.approx(np.std([0.5, 0.6, 0.4], ddof=1))


def test_the_command_chooses_columns_tasks_intervals_rows_names_caption_and_label(tmp_path, run, monkeypatch):
    monkeypatch.setattr("memtax.reporting.chart_files.draw", lambda *_: None)
    for method, ssim in (("mine", 0.6), ("HyDRA", 0.4), ("best", 0.9)):
        with_more_columns(tmp_path, method, ssim)
    options = [
        "--metrics=psnr,ssim",
        "--tasks=A,casm",
        "--intervals",
        "--methods=mine,HyDRA",
        "--name=mine=Ours (8 & 4)",
    ]
    assert run("report", tmp_path, *options, "--caption=Our 100% best", "--label=tab:main").exit_code == 0
    with (tmp_path / "report" / "table.csv").open(encoding="utf-8") as file:
        ours, theirs = csv.DictReader(file)
    assert [ours["method"], theirs["method"], theirs["memory"]] == ["Ours (8 & 4)", "HyDRA", "memory tokens"]
    assert [float(ours[name]) for name in ("casm_A_psnr", "casm_psnr")] == pytest.approx([24.8, 25])
    low, high = (float(ours[f"casm_A_ssim_{end}"]) for end in ("low", "high"))
    assert 0.59 < low < 0.62 < high < 0.65
    assert f"| **0.620** \\[{low:.3f}, {high:.3f}\\] | 5/5 |" in (tmp_path / "report" / "table.md").read_text("utf-8")
    latex = (tmp_path / "report" / "table.tex").read_text(encoding="utf-8")
    assert r"\caption{Our 100\% best}\label{tab:main}" in latex and "LPIPS" not in latex


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"metrics": ["sim"]}, "Did you mean 'ssim'"),
        ({"tasks": ["OV"]}, "suite or task 'OV'"),
        ({"methods": ["mien"]}, "Did you mean 'mine'"),
        ({"names": {"mine": "yours"}}, "Two methods would be called 'yours'"),
        ({"label": "a}b"}, "cannot be a LaTeX label"),
    ],
)
def test_a_wrong_option_names_its_fix(tmp_path, options, words):
    for method in ("mine", "yours"):
        add_method(tmp_path, method, two(0.5))
    with pytest.raises(ConfigError, match=words):
        paper_table(tmp_path, **options)


def compiled(folder, tables, packages, layout="onecolumn", most_too_wide=0):
    """The text of a document with these tables, which must compile with nothing too tall, or too wide in points."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext on PATH")
    head = rf"\documentclass[{layout}]{{article}}\usepackage{{{packages}}}\begin{{document}}"
    body = "".join(rf"{table.latex()}\clearpage" for table in tables)
    (folder / "paper.tex").write_text(head + body + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0 and "too large" not in done.stdout, done.stdout
    assert all(float(points) <= most_too_wide for points in re.findall(r"Overfull .*?\((.*?)pt", done.stdout)), (
        done.stdout
    )
    return subprocess.run(["pdftotext", "paper.pdf", "-"], cwd=folder, capture_output=True, text=True).stdout


def test_the_latex_of_six_methods_on_both_suites_is_one_table_that_shrinks_by_at_most_a_quarter(tmp_path):
    for suite in ("casm", "memobench"):
        for index, method in enumerate(published_rows()):
            with_more_columns(tmp_path / "six", method, 0.3 + index / 10, suite)
    long = "wan2_1_14b_memory_ablation_layers_8_checkpoint_000500_ema"
    add_method(tmp_path / "odd", "[a]", two(0.5), memory=AWKWARD, demo=True)
    add_method(tmp_path / "odd", long, {"A_1": {"camera": camera("frozen")}, f"D_{long}": None}, demo=True)
    tables = [
        paper_table(tmp_path / "six", metrics=["ssim", "lpips"]),
        paper_table(tmp_path / "six", published=True),
        paper_table(tmp_path / "six", intervals=True, metrics=["psnr", "ssim", "lpips", "revisit_gain"]),
        paper_table(tmp_path / "odd", published=True, caption=AWKWARD),
    ]
    assert [table.latex().count(r"\toprule") for table in tables[:3]] == [1, 1, 1]
    # Without graphicx, nothing can be shrunk to fit. The line has 345 points.
    compiled(tmp_path, tables[:1], "booktabs")
    compiled(tmp_path, tables, "booktabs", most_too_wide=345 / 3)
    compiled(tmp_path, tables, "booktabs,graphicx", "twocolumn")


@pytest.mark.parametrize(
    ("layout", "packages"), [("onecolumn", "booktabs,graphicx"), ("twocolumn", "booktabs,graphicx")]
)
def test_eight_long_names_with_greek_letters_and_the_published_rows_fit_a_page(tmp_path, layout, packages):
    names = {f"m{n}": f"wan2_1_14b_memory_ablation_layers_{n}_checkpoint_000500_ema" for n in range(6)}
    names |= {"ours": "Ours (λ≥0.5, Δt ≈ 2 µs, ΑΩς)", "theirs": "Gödel–Erdős–Łoś «記憶» 🙂 with a long name"}
    for suite in ("casm", "memobench"):
        for index, method in enumerate(names):
            with_more_columns(tmp_path / "out", method, 0.1 + index / 10, suite, lossless=index > 2, seed=index)
    table = paper_table(tmp_path / "out", published=True, names=names, intervals=True)
    text = "".join(compiled(tmp_path, [table], packages, layout).split())
    assert "Ours(λ≥0.5" in text and "(U+8A18)" in text and "19.77" in text and "360clips" in text


def test_a_perfect_memory_and_a_forgetter_with_intervals_are_one_table_without_advice(tmp_path):
    for suite, mode in (("casm", "A"), ("memobench", "real")):
        for method, gain, step in (("perfect", 1.0, 0), ("forgets", 0.02, 0.01)):
            scores = [{"revisit_gain": gain + n * step, "ssim": 0.9 * gain + n / 100} for n in range(6)]
            usual = {"retraces": True, "rot_err": 0.2, "timings": Timings(generate_s=1 + gain, load_s=1)}
            samples = {f"{mode}_{n}": usual | own for n, own in enumerate(scores)}
            add_method(tmp_path, method, samples, suite=suite, revisit_gain=True, memory="retrieved frames")
    table = paper_table(tmp_path, intervals=True)
    assert table.latex().count(r"\toprule") == table.latex().count(r"\begin{table}") == 1
    assert table.notes == [] and "underline" not in table.latex() and "same in every scene" in table.legend
    forgets = table.rows()[0]
    assert forgets["casm_generate_s"] == pytest.approx(1.02) and "time" not in table.latex()
    assert "[{casm_revisit_gain_low:.3f}, {casm_revisit_gain_high:.3f}]".format(**forgets) in compiled(
        tmp_path, [table], "booktabs"
    )


def test_a_method_that_left_the_config_is_in_the_table_only_when_named(tmp_path):
    add_method(tmp_path, "mine", two(0.5))
    write_record(add_method(tmp_path, "old", two(0.9)) / NOTICE, Notice(reason="memtax.toml no longer has it"))
    assert list(paper_table(tmp_path).methods) == ["mine"] and paper_table(tmp_path).notes == []
    assert rows(paper_table(tmp_path, methods=["mine", "old"]))["old†"][0] == "0.900"


def test_text_stays_text_in_latex(tmp_path):
    add_method(tmp_path, "my_model", two(0.5), memory=AWKWARD)
    assert (
        r"my\_model & \raggedright =1+1 \textbar{} \textless{}b\textgreater{}50\%\textless{}/b\textgreater{} \& a\_b "
        r"\$x\$ \#1 \{y\} \textasciitilde{}\textasciicircum{} \textbackslash{}input\{z\} {[}o{]} {*}{*}p{*}{*} & 0.500"
    ) in paper_table(tmp_path).latex()
