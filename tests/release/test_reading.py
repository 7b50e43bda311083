"""A release's scores, however its harness spelt them."""

import json
import math
import shutil

import pytest
from typer.testing import CliRunner

import memtax
from memtax.cli import app
from memtax.core.errors import InputError
from memtax.store.layout import method_folders, read_method, read_results
from memtax.store.released.folder import read_folder
from tests.support.datasets import put
from tests.support.releases import tree
from tests.support.stores import add_method, add_video

SCORES = (20.5, 0.61, 0.27)


def read(tmp_path, files, name="res_casm_test_I3DM"):
    for path, content in files.items():
        put(tmp_path / name / path, content if isinstance(content, str | bytes) else json.dumps(content))
    return read_method(tmp_path / name)


def scores(result):
    return result.psnr, result.ssim, result.lpips


@pytest.mark.parametrize(
    ("sample", "content"),
    [
        ("D_x", {"PSNR": 20.5, "SSIM": "0.61", "LPIPS": 0.27, "ms_ssim": 0.9, "psnr_std": 1, "lpips_net": "alex"}),
        ("D_x", {"metrics": {"mean_psnr": 20.5, "avgSSIM": 0.61, "1−LPIPS": 0.73}, "timings": {"lpips": 3}}),
        ("D_x", {"psnr": {"mean": 20.5, "max": 31}, "ssim": {"avg": 0.61}, "one_minus_lpips": 0.73, "lpips": 0.27}),
        ("D_x", {"per_frame": [{"psnr": 21, "ssim": 0.61, "lpips": 0.27}, {"psnr": 20, "ssim": 0.61, "lpips": 0.27}]}),
        ("D_x", {"psnr_db": 20.5, "psnr_per_frame": [1, 2], "ssim_list": [0.61], "lpips_alex": 0.27, "last_ssim": 0}),
        ("D_x", {"GT_ALL_PSNR": 20.5, "GT_R_PSNR": 9, "GT_ALL_SSIM": 0.61, "lpips": 0.27, "chunk_1": {"lpips": 1}}),
        ("A_x", {"closure_psnr": 20.5, "mean_psnr": 9, "closure": {"ssim": 0.61}, "lpips": 0.27, "lpips_vgg": 0.5}),
        ("ov_x", {"psnr": 20.5, "first_frame_psnr": 40, "ssim": 0.61, "ssims": [0.1, 0.2], "oneMinusLpips": 0.73}),
    ],
)
def test_spellings_give_the_same_scores(tmp_path, sample, content):
    stored = read(tmp_path, {f"{sample}/metrics.json": content})
    (result,) = stored.results.values()
    assert (scores(result), result.warnings, result.video) == (SCORES, [], "")
    assert stored.released and (stored.manifest.method, stored.manifest.method_info.labels.memory) == (
        "i3dm",
        "naive frames",
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"psnr": 20.5, "mean_psnr": 22}, "psnr gives PSNR 20.5 and mean_psnr gives 22"),
        ({"psnr": 20.5, "closure_psnr": 22}, "Either could be the score"),
        ({"lpips": 0.27, "1-lpips": 0.27}, "1-lpips gives 0.73"),
        ({"raw": {"ssim": 0.5}, "encoded": {"ssim": 0.6}}, "raw.ssim gives SSIM 0.5 and encoded.ssim gives 0.6"),
        ({"ssim": 61}, "out of its range"),
        ({"psnr": [30, 20], "ssim": True, "lpips": math.nan, "inv_lpips": 0.7}, "gives no number"),
        ([1, 2], "gives no number"),
        ('{"psnr": 2', "not valid JSON"),
    ],
)
def test_a_doubtful_score_is_refused_with_its_cause(tmp_path, content, cause):
    stored = read(tmp_path, {"A_x/metrics.json": content, "A_y/metrics.json": {"ssim": 0.5}})
    assert list(stored.results) == ["A_y"] and cause in stored.missing["A_x"]


def test_no_number_is_made_up(tmp_path):
    files = {
        "D_x": {"psnr": math.inf, "ssim": [0.5, math.nan], "lpips": 0.2},
        "D_y": {"psnr_y": 9, "ssim": 0.5, "lpips": 0.4},
    }
    stored = read(tmp_path, {f"{name}/metrics.json": content for name, content in files.items()})
    assert scores(stored.results["D_x"]) == (None, None, 0.2)
    text = CliRunner().invoke(app, ["summarize", str(tmp_path)]).stdout
    assert text.splitlines()[1].split()[-2:] == ["2/2", "0.7000"]
    assert "gives no number for SSIM" in text and "PSNR was read from 'psnr_y' in metrics.json" in text


def test_rows_and_folders_are_one_sample(tmp_path):
    table = (
        "\ufeffSample;Mode;Start Frame;PSNR;SSIM;1-LPIPS;hfov group\r\n7;real;0;20,5;0,61;0,73;60\r\n"
        "Zen_Garden_1;synthetic;0;20,5;0,61;0,73;90\r\nreal_020;real;0;20,5;0,63;0,73;60\r\n"
        "odd one;;0;20,5;0,61;0,73;60\r\nMEAN;;;20,5;0,615;0,73;\r\n"
    )
    files = {
        "per_sample.csv": table,
        "007/metrics.json": {"psnr": 20.504, "psnr_per_frame": [20.504] * 9},
        "020/metrics.json": {"ssim": 0.61},
        "synthetic/ZenGarden_001/video.mp4": b"",
        "033/video.mp4": b"",
    }
    video = add_video(tmp_path / "res_memobench_own/007/video.mp4")
    stored = read(tmp_path, files, "res_memobench_own")
    assert {name: (one.mode, one.scene, *scores(one)) for name, one in stored.results.items()} == {
        "ZenGarden_001": ("synthetic", "ZenGarden", *SCORES),
        "007": ("real", None, 20.504, 0.61, 0.27),
        "odd one": ("other", None, *SCORES),
    }
    real = stored.results["007"]
    assert (stored.path(real, real.video), real.frames, real.per_frame.psnr) == (video, 9, [20.504] * 9)
    assert "'ssim' in metrics.json gives SSIM 0.61 and 'SSIM' in per_sample.csv gives 0.63" in stored.missing["020"]
    assert "no number" in stored.missing["033"] and stored.stated["all"]["ssim"] == 0.615


def test_casm_rows_may_leave_the_task_out_of_the_name(tmp_path):
    table = ",sample,task,start_frame,ssim\n0,003,A,5,0.5\n1,Town_1,D,76,0.6\n2,D_Port_0_start3,D,3,0.7\n"
    stored = read(tmp_path, {"summary.csv": table, "A_003/metrics.json": {"scene": "Port_1"}})
    assert {name: (one.scene, one.start_frame, one.ssim) for name, one in stored.results.items()} == {
        "A_003": ("Port_1", 5, 0.5),
        "D_Port_0_start3": ("Port_0", 3, 0.7),
        "D_Town_1_start76": ("Town_1", 76, 0.6),
    }
    nameless = read(tmp_path, {"per_sample.csv": ",which,ssim\n0,a,0.5\n1,b,0.6\n"}, "res_memobench_x")
    assert not nameless.results and "no column is named like sample" in nameless.faults[0]


@pytest.mark.parametrize(
    "table",
    [
        "group,n,psnr,1-lpips\nA,8,19,0.6\nstd,8,1,0.1\nOverall,22,20.5,0.73\n",
        "method,mean_psnr,mean_lpips,A_psnr,A_lpips\ni3dm,20.5,0.27,19,0.4\n",
        "metric,mean,std\npsnr,20.5,1\nlpips,0.27,0.1\nA_psnr,19,1\nA_lpips,0.4,0.1\n",
        ",A,all\nPSNR,19,20.5\nLPIPS,0.4,0.27\n",
        "task,mean_closure_psnr,mean_psnr,lpips\nA,19,30,0.4\nall,,20.5,0.27\n",
    ],
)
def test_a_summary_alone_is_shown_as_it_stands(tmp_path, table):
    stored = read(tmp_path, {"summary.csv": table})
    assert stored.stated == {"all": {"psnr": 20.5, "lpips": 0.27}, "A": {"psnr": 19, "lpips": 0.4}}
    text = CliRunner().invoke(app, ["summarize", str(tmp_path)]).stdout
    count = "22/22" if table.startswith("group,n") else "0/0"
    assert text.splitlines()[1].split()[-3:] == [count, "20.50", "0.7300"] and "its own summary" in text


def test_the_commands_label_a_release_and_never_write_there(tmp_path):
    release = tmp_path / "release"
    for method, ssims in {"i3dm": (0.5, 0.7, 0.6), "hydra": (0.6, 0.4, 0.6)}.items():
        files = {
            f"{name}/metrics.json": {"ssim": ssim} for name, ssim in zip(("A_0", "A_1", "OV_0"), ssims, strict=True)
        }
        waste = {"A_0/superseded/old.mp4": b"1", "A_0/.1.partial": b"1", "manifest.json": {"theirs": 1}}
        read(release / "inner", files | waste | {"summary.csv": "ssim\n0.6\n"}, f"res_casm_test_{method}")
    before = tree(release)
    summary, compared = (CliRunner().invoke(app, [name, str(release)]).stdout for name in ("summarize", "compare"))
    assert summary.count("i3dm (as released)") == 3 and "i3dm: its summary" not in summary
    assert "hydra: its summary gives SSIM 0.6000 for all, but the mean of its 3 samples is 0.5333" in summary
    assert "CASM, against i3dm, as released" in compared
    (comparison,) = memtax.compare(release)
    effect = comparison.effects[0]
    assert comparison.released and (effect.benefit.value, effect.tax.value) == pytest.approx((0.1 / 3, 0.3 / 3))
    assert memtax.clean(release) == {} and memtax.summarize(release / "inner/res_casm_test_i3dm")[0].released
    assert tree(release) == before

    shutil.copytree(release / "inner", release / "again")
    with pytest.raises(InputError, match="of one method and suite"):
        method_folders(release)


def test_own_results_are_never_taken_for_a_release(tmp_path):
    folder = add_method(tmp_path, "mine", {"A_0": 0.5})
    read(tmp_path, {"A_0/metrics.json": {"ssim": 0.4}})
    (comparison,) = memtax.compare(tmp_path)
    assert not comparison.effects and "memtax init --from-release" in comparison.notes[-1]
    put(folder / "manifest.json", "{")
    with pytest.raises(InputError, match="is corrupt"):
        read_results(tmp_path)
    (folder / "manifest.json").unlink()
    assert [one.manifest.method for one in read_results(tmp_path)] == ["i3dm"]
    put(tmp_path / "packed/res_casm_test_i3dm.zip")
    with pytest.raises(InputError, match="Unpack"):
        read_results(tmp_path / "packed")


@pytest.mark.parametrize("before", ["", "Scores,,,\n,,,\n", "sep=,\n", "PSNR of each sample\n\n", "# psnr, ssim\n"])
def test_rows_above_a_tables_header_are_skipped(tmp_path, before):
    table = "sample,psnr,ssim,lpips\nA_Town_0_start76,21.5,0.61,0.30\nOV_bear,24.5,0.72,0.22\n"
    stored = read(tmp_path, {"per_sample.csv": before + table})
    assert [one.psnr for one in stored.results.values()] == [21.5, 24.5] and not stored.faults


@pytest.mark.parametrize(
    ("table", "counts"),
    [
        ("method,n,psnr,ssim,lpips\ni3dm,36,19.768994,0.559849,0.296169\n", {"all": 36}),
        ("group;num_samples;psnr\nA;8;19,5\nstd;3;1\nOverall;22,0;20,5\n", {"A": 8, "all": 22}),
        ("method,psnr\ni3dm,20\n", {}),
    ],
)
def test_a_summarys_sample_counts_are_read(tmp_path, table, counts):
    folder = put(tmp_path / "res_casm_test_i3dm/summary.csv", table).parent
    assert read_folder(folder).counts == counts
