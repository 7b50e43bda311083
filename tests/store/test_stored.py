"""The stored formats. The files in format1/ were written by memtax 0.1, and every later release must open them."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import memtax
from memtax.reporting.terminal import markdown_table
from memtax.store.layout import read_results
from memtax.store.saved_run import SavedRun
from memtax.store.schema import Generation, Manifest, Problem, Result
from tests.support.stores import add_method

FORMAT_1 = Path(__file__).with_name("format1")
KINDS = {"metrics": Result, "manifest": Manifest, "generation": Generation, "problem": Problem, "baseline": SavedRun}
UPGRADED = {
    "both sides stretched to 640x352, Pillow bicubic": "640x352 bicubic",
    "RGB, 7x7 uniform window, sample covariance, border dropped (scikit-image's default)": "rgb-uniform",
    "at most 100 dB": "100",
    "AlexNet, version 0.1": "alex-0.1",
}


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    return whole == part


@pytest.mark.parametrize("kind", KINDS)
def test_format_1_opens_whole(kind):
    [path] = FORMAT_1.rglob(f"{kind}.json")
    text = path.read_text()
    for sentence, code in UPGRADED.items():
        text = text.replace(sentence, code)
    assert holds(KINDS[kind].read(path).model_dump(mode="json"), json.loads(text))


@pytest.mark.parametrize(("version", "attention"), [(1, "flash-attn 2"), (4, "flash-attn")])
def test_only_an_earlier_formats_environment_gets_todays_words(version, attention):
    result, record = (
        json.loads(next(FORMAT_1.rglob(f"{kind}.json")).read_text()) for kind in ("metrics", "generation")
    )
    result["provenance"]["environment"] = record["environment"] = {"model attention": "flash-attn"}
    result["format_version"] = record["format_version"] = version
    assert Result(**result).provenance.environment == Generation(**record).environment == {"model attention": attention}


def test_format_1_is_summarised(tmp_path):
    [stored] = memtax.summarize(shutil.copytree(FORMAT_1, tmp_path / "results"))
    assert (list(stored.results), list(stored.missing)) == (["OV_s0"], ["OV_s1"])
    row = next(csv.DictReader((stored.folder / "summary.csv").open()))
    assert (row["scored"], row["expected"], float(row["ssim"])) == ("1", "2", stored.results["OV_s0"].ssim)


def test_users_text_stays_text_in_csv_and_markdown(tmp_path):
    scene = '=HYPERLINK("x"),\n|'
    folder = add_method(tmp_path, "m", {"=1+1": {"ssim": -0.25, "scene": scene}, "<b>|": None}, suite="memobench")
    memtax.summarize(tmp_path)
    [row] = csv.DictReader((folder / "per_sample.csv").open(newline=""))
    assert (row["sample"], row["scene"], row["ssim"]) == ("'=1+1", f"'{scene}", "-0.25")
    assert r"lacks \<b\>\|: not run" in markdown_table(read_results(tmp_path))
