"""The charts as files."""

import csv
import itertools
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from skimage.color import deltaE_cie76, rgb2lab

import memtax
from memtax.metrics.memory import GAIN_VERSION
from memtax.metrics.scores import Revisit, Revisits
from memtax.reporting import chart_files, plots
from memtax.reporting.charts import Chart, Line
from memtax.reporting.styles import style_of
from memtax.store.schema import Sweep, Timings
from tests.support.pages import build, charts_of, page_data
from tests.support.project import Project
from tests.support.stores import add_method, camera

# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
COLOUR_BLINDNESS = {
    "protanopia": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deuteranopia": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.01182, 0.04294, 0.968881]],
    "tritanopia": [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.3039]],
}


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def add(out, method, ssim, flag=None, **options):
    fields = {"ssim": ssim, "camera": camera(flag), "timings": Timings(load_s=1, generate_s=100 * ssim)}
    return add_method(out, method, {"D_1": fields}, metrics=["ssim"], **options)


def test_every_chart_is_written_with_its_data_and_drawn_again_only_when_it_changes(tmp_path, monkeypatch):
    add(tmp_path, "_still", 0.7, "frozen")
    add(tmp_path, "i3dm", 0.5)
    page = memtax.report(tmp_path, names={"_still": "_$x^$ <b>"})
    files = {kind: page.parent / chart["file"] for kind, chart in charts_of(page).items()}
    assert list(files) == ["benefit", "frames", "time", "turn"]
    colour = page_data(page)["methods"]["_$x^$ <b>"]["colour"]
    for file in files.values():
        assert ElementTree.parse(f"{file}.svg") and colour in file.with_suffix(".svg").read_text(encoding="utf-8")
        assert table(file.with_suffix(".csv"))[-1]["method"] == "_$x^$ <b>"
        assert b"/Type3" not in file.with_suffix(".pdf").read_bytes()
        if shutil.which("pdftotext"):
            text = subprocess.run(["pdftotext", f"{file}.pdf", "-"], capture_output=True, text=True, check=True).stdout
            assert "_$x^$ <b>†" in text and "† _$x^$ <b> is not ranked: most of its videos do not move." in text
    assert float(table(files["benefit"].with_suffix(".csv"))[0]["net"]) == pytest.approx(0.2)
    assert [row["Seconds to generate a sample"] for row in table(files["time"].with_suffix(".csv"))] == ["50.0", "70.0"]

    drawn = []
    monkeypatch.setattr(chart_files, "draw", lambda chart, *_: drawn.append(chart.kind))
    files["time"].with_suffix(".pdf").unlink()
    memtax.report(tmp_path, names={"_still": "_$x^$ <b>"})
    assert drawn == ["time"]
    own = files["time"].with_name("mine.pdf")
    own.touch()
    memtax.report(tmp_path, methods=["_still"])
    assert (
        drawn[1:4] == ["frames", "time", "turn"] and not files["benefit"].with_suffix(".pdf").exists() and own.exists()
    )
    assert page_data(page)["methods"]["_still"]["colour"] == colour


def test_methods_can_be_told_apart_with_colour_blindness_and_in_grey():
    styles = [style_of(index) for index in range(8)]
    assert len({style.marker for style in styles}) == len({style.dash for style in styles}) == 8
    colours = np.array([to_rgb(style.colour) for style in styles[:7]])
    for name, matrix in COLOUR_BLINDNESS.items():
        seen = rgb2lab((colours**2.2 @ np.transpose(matrix)).clip(0, 1) ** (1 / 2.2))
        assert min(deltaE_cie76(a, b) for a, b in itertools.combinations(seen, 2)) > 10, name


def test_the_forgetting_curve_is_drawn_once_for_a_metric_and_its_gain(tmp_path):
    def pair(kind, away, gain):
        return Revisit(frames=(0, away), away=away, kind=kind, gain=gain)

    for method, gains in (("forget", (0.6, 0.4, 0.2)), ("recall", (0.6, 0.6, 0.6))):
        pairs = [pair("input", 100 * n, gain) for n, gain in enumerate(gains, 1)] + [pair("invented", 50, 0.1)]
        fields = {"revisits": Revisits(version=GAIN_VERSION, pairs=pairs), "revisit_gain": np.mean(gains)}
        add_method(tmp_path, method, {"A_1": fields}, metrics=["ssim"], revisit_gain=True)
    page = memtax.report(tmp_path)
    chart = charts_of(page)["forgetting-input"]
    assert chart == charts_of(page, "revisit_gain")["forgetting-input"] and "forgetting-invented" not in charts_of(page)
    assert chart["file"] == "charts/casm-all-revisit_gain-forgetting-input"
    rows = table(page.parent / f"{chart['file']}.csv")
    assert [(row["Frames out of view"], row["Revisit gain"], row["remark"]) for row in rows[2:4]] == [
        ("300", "0.2", "loses half of its gain after 250 frames"),
        ("100", "0.6", "still remembers after 300 frames, the longest absence tested"),
    ]


def test_a_legend_of_eight_long_names_stays_on_the_figure(tmp_path, monkeypatch):
    names = [f"wan2_1_14b_memory_ablation_layers_{n}_checkpoint_000500_ema" for n in range(8)]
    series = [Line(name, style_of(index), [0, 1], [0, index]) for index, name in enumerate(names)]
    drawn = []
    monkeypatch.setattr(plots, "save", lambda figure, _: drawn.append((figure.get_tightbbox(), figure.bbox_inches)))
    plots.draw_chart(Chart("frames", names[0], "Frame", "SSIM", series), "CASM", [tmp_path / "chart.pdf"])
    [(content, sheet)] = drawn
    assert all(sheet.contains(*corner) for corner in content.corners()), content.extents


def test_a_sweep_of_two_options_has_a_chart_for_each_and_no_line_through_an_unranked_method(tmp_path):
    for memory, kind in itertools.product((16, 2, 4), ("kv", "frames")):
        sweep = Sweep(of="mine", values={"memory": memory, "kind": kind})
        add(
            tmp_path,
            f"mine_{memory}_{kind}",
            memory / 20,
            "frozen" if (memory, kind) == (4, "kv") else None,
            sweep=sweep,
        )
    charts = charts_of(build(tmp_path))
    assert [word for _, word in charts["sweep-mine-memory"]["ticks"]] == ["2", "4", "16"]
    lines = {one["label"]: one["y"] for one in charts["sweep-mine-memory"]["series"]}
    assert lines == {"mine, kind = frames": [0.1, 0.2, 0.8], "mine, kind = kv": [0.1, 0.8], "mine_4_kv†": [0.2]}
    assert [word for _, word in charts["sweep-mine-kind"]["ticks"]] == ["frames", "kv"]


@pytest.mark.parametrize("form", ["/runs/long name/ckpt/step_{}.pt", "runs/step_{}/ema/model.safetensors", "step_{}"])
def test_a_sweep_over_paths_has_short_labels_that_differ(tmp_path, form):
    for step, scale in itertools.product((2000, 4000), (0.5, 1.5)):
        sweep = Sweep(of="mine", values={"checkpoint": form.format(step), "scale": scale})
        add(tmp_path, f"mine_{step}_{scale}", scale / 2, sweep=sweep)
    charts = charts_of(build(tmp_path))
    assert charts["sweep-mine-checkpoint"]["ticks"] == [[2000, "2000"], [4000, "4000"]]
    assert [word for _, word in charts["sweep-mine-scale"]["ticks"]] == ["0.5", "1.5"]
    lines = [one["label"] for one in charts["sweep-mine-scale"]["series"]]
    assert lines == ["mine, checkpoint = step_2000", "mine, checkpoint = step_4000"]


@pytest.mark.parametrize("form", ["runs/checkpoint-{}", "v2/epoch=1-step={}-loss=0.{}.ckpt"])
def test_a_training_run_is_one_line_on_a_numeric_axis_and_keeps_its_order(tmp_path, run, form):
    for step, ssim in ((20, 0.3), (60, 0.7), (300, 0.5)):
        add(tmp_path, f"mine_{step}", ssim, sweep=Sweep(of="mine", values={"ckpt": form.format(step, 1000 - step)}))
    add(tmp_path, "i3dm", 0.4, lossless=False)
    page, names = memtax.report(tmp_path), ["mine_20", "mine_60", "mine_300"]
    chart = charts_of(page)["sweep-mine-ckpt"]
    assert [(line["x"], line["y"]) for line in chart["series"]] == [([20, 60, 300], [0.3, 0.7, 0.5])]
    assert chart["notes"] == [] and "† i3dm: the videos were stored lossily" in charts_of(page)["benefit"]["notes"][-1]
    rows = table(page.parent / f"{chart['file']}.csv")
    assert [(row["method"], row["ckpt"]) for row in rows] == list(zip(names, ["20", "60", "300"], strict=True))
    assert [bar["label"] for bar in charts_of(page)["benefit"]["bars"]] == names
    renamed = memtax.paper_table(tmp_path, names={"mine": "Ours"})
    assert [name.partition(" (")[0] for name in renamed.methods] == ["i3dm", "Ours", "Ours", "Ours"]
    named = charts_of(build(tmp_path, names={"mine": "Ours"}, out=tmp_path / "named"))
    assert [line["label"] for line in named["sweep-Ours-ckpt"]["series"]] == ["Ours"]
    texts = [run(command, tmp_path).stdout for command in ("summarize", "compare")]
    for text in (*texts, (page.parent / "table.csv").read_text("utf-8")):
        assert sorted(names, key=text.index) == names


def test_only_the_opening_view_is_written_as_files_unless_more_is_asked_for(tmp_path):
    for method, gain in (("i3dm", 0.1), ("mine", 0.9)):
        add_method(tmp_path, method, {name: {"revisit_gain": gain} for name in ("A_1", "OV_1")}, revisit_gain=True)

    def written(**options):
        [dataset] = page_data(memtax.report(tmp_path, **options))["datasets"]
        charts = [chart for board in dataset["boards"].values() for own in board["charts"].values() for chart in own]
        files = {path.stem for path in (tmp_path / "report/charts").glob("*.pdf")}
        assert {f"charts/{name}" for name in files} == {chart["file"] for chart in charts} - {None}
        return {name.removeprefix("casm-").removesuffix("-benefit") for name in files}

    assert len(written(all_charts=True)) == 12
    assert written(metrics=["ssim"], tasks=["A"]) == {"all-revisit_gain", "all-ssim", "A-revisit_gain", "A-ssim"}
    assert written() == {"all-revisit_gain"}


def test_an_exported_chart_over_unequal_counts_says_so_and_gives_no_advice(tmp_path):
    add_method(tmp_path, "i3dm", {"D_1": 0.5, "D_2": 0.5})
    add_method(tmp_path, "mine", {"D_1": 0.9, "D_2": None})
    page = memtax.report(tmp_path)
    for kind, note in (("frames", "(n = 1 or 2)"), ("benefit", "mine is not ranked: it lacks 1 of 2 samples.")):
        file = page.parent / charts_of(page)[kind]["file"]
        drawn = " ".join(re.findall("<!-- (.*) -->", file.with_suffix(".svg").read_text("utf-8")))
        assert note in drawn and note in table(file.with_suffix(".csv"))[0]["note"] and "seeds" not in drawn


def test_a_swept_method_that_is_named_after_a_whole_path_gets_a_short_label(tmp_path):
    for step in (2000, 4000):
        add(
            tmp_path,
            f"mine_ckpt_home_ada_step_{step}_ema.pt",
            0.5,
            sweep=Sweep(of="mine", values={"ckpt": f"/home/ada/step_{step}/ema.pt"}),
        )
    add(tmp_path, "other_ckpt_step_1", 0.5, sweep=Sweep(of="other", values={"ckpt": "/home/ada/step_1.pt"}))
    labels = ["mine (ckpt = step_2000)", "mine (ckpt = step_4000)", "other_ckpt_step_1"]
    assert list(memtax.paper_table(tmp_path).methods) == labels
    assert "ada_step" not in build(tmp_path, standalone=tmp_path / "sent").read_text("utf-8")


def test_the_measured_turn_is_drawn_against_the_commanded_one(tmp_path):
    turns = {"A_1": (40, 45), "A_2": (-44, -45), "A_3": (30, -90), "A_4": (None, 90)}
    checks = {name: replace(camera(), peak_turn_deg=a, commanded_turn_deg=b) for name, (a, b) in turns.items()}
    add_method(tmp_path, "mine", {name: {"camera": check} for name, check in checks.items()})
    chart = charts_of(build(tmp_path))["turn"]
    assert [(one["x"], one["y"]) for one in chart["series"]] == [([0, 90], [0, 90]), ([45, 90], [42, -30])]
    assert chart["notes"][-1] == "Videos without a measured turn: mine (1)."


def test_a_sweep_of_forget_over_its_context_draws_a_curve_that_rises(tmp_path):
    project = Project(tmp_path)
    project.samples(1)
    project.configure(methods={"forget": {"sweep": {"context": [1, 4, 16]}}}, metrics=["ssim"], revisit_gain=False)
    project.run()
    page = memtax.report(project.out)
    rows = table(page.parent / f"{charts_of(page)['sweep-forget-context']['file']}.csv")
    assert [row["context"] for row in rows] == ["1", "4", "16"]
    scores = [float(row["SSIM"]) for row in rows]
    assert scores == [project.metrics(method=row["method"])["ssim"] for row in rows]
    assert scores[0] < scores[1] < scores[2]
