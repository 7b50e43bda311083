"""`memtax verify` on small made-up releases."""

import json

import av
import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio
from typer.testing import CliRunner

import memtax
from memtax.cli import app
from memtax.config import parse_config
from memtax.core.errors import ConfigError, InputError
from memtax.metrics.engine.pairs import PairScorer
from memtax.metrics.profiles import Profile
from memtax.release.candidates import Settings
from memtax.release.wording import verification_text
from tests.support.datasets import put
from tests.support.releases import Harness, add_closures, decoded, imitation, nested, save, tree, view
from tests.support.stores import add_method

pytestmark = pytest.mark.usefixtures("small_sizes")
PAPER = ((56, 32), "lanczos", "grey-uniform")


def command(*arguments):
    return CliRunner().invoke(app, ["verify", *map(str, arguments)])


def add_clips(harness, dataset, frames=9):
    truth = [np.roll(view(7), index, axis=1) for index in range(frames // 2 + 4)]
    save(dataset / "Real/007/007.mp4", truth)
    for seed, method in enumerate(("i3dm", "hydra")):
        harness.add(method, "007", imitation([truth[index // 2] for index in range(frames)], seed), truth)
    return harness


def test_the_command_prints_a_valid_config_and_names_what_disagrees(tmp_path):
    harness = add_closures(Harness(tmp_path / "release", *PAPER, "input", nested), keep_input=True)
    before = tree(harness.folder)
    ran = command(harness.folder)
    config = parse_config(ran.stdout.partition("first table:")[2], tmp_path / "memtax.toml")
    assert (ran.exit_code, config.scoring_profile(), config.closure_reference) == (0, Profile("paper", *PAPER), "input")
    assert "SSIM: 4 of 4 videos agree" in ran.stdout and "4 means in the summaries" in ran.stdout
    assert tree(harness.folder) == before

    for method, sample in list(harness.scores)[::3]:
        harness.alter(method, sample, psnr=0.5, ssim=0.02)
        ran = command(harness.folder)
        assert ran.exit_code == 1 and f"casm/{method}/{sample}: SSIM is" in ran.stdout
        assert ran.stdout.count("when scored again") == 2 and f"casm/{method}: its summary gives PSNR" in ran.stdout
        harness.alter(method, sample)

    put(harness.folder / "res_casm_test_i3dm/OV_s0/video.mp4", b"cut")
    save(harness.folder / "res_casm_test_i3dm/OV_s1/video.mp4", [view(0)] * 165)
    ran = command(harness.folder, "--json")
    found = json.loads(ran.stdout)
    assert (ran.exit_code, found["ok"], found["findings"][0]["match"]) == (1, False, True)
    assert "i3dm/OV_s0" in found["faults"][0] and "has 165 frames" in found["faults"][1]


def test_scores_of_raw_frames_are_never_called_a_match(tmp_path):
    harness = add_closures(Harness(tmp_path / "release", *PAPER, raw=True))
    found = memtax.verify(harness.folder)
    (finding,) = found.findings
    assert not (found.ok or finding.match or found.disagreements)
    assert finding.settings.ssim.startswith("grey") and 0 < finding.residuals["ssim"].mean < 0.02
    text = verification_text(found)
    assert "NOT REPRODUCED" in text and "reproduced with" not in text and 'profile = "nearest"' in text
    assert "against their input images, which are not at hand" in text


def test_settings_that_cannot_be_told_apart_are_listed(tmp_path):
    harness = add_closures(Harness(tmp_path / "release", "native", "bicubic", "rgb-uniform"), ["i3dm"])
    found = memtax.verify(harness.folder)
    assert found.ok and found.findings[0].settings == Settings((64, 40), "bicubic", "rgb-uniform", "frame0")
    assert "30 settings cannot be told apart on the videos tried: size 64×40 or native" in verification_text(found)


def test_what_is_lacking_is_said_and_then_checked_when_it_is_there(tmp_path):
    harness = add_clips(add_closures(Harness(tmp_path / "release", *PAPER, "input")), tmp_path / "elsewhere")
    put(tmp_path / "memtax.toml", '[data]\nmemobench = "elsewhere"')
    found = memtax.verify(harness.folder)
    assert found.ok and [one.scopes for one in found.findings] == [["MemoBench"]]
    assert (
        found.unchecked[0].startswith("4 samples (casm/hydra/OV_s0")
        and "input images are not at hand" in found.unchecked[0]
    )

    for index in range(2):
        Image.fromarray(view(index)).save(put(tmp_path / f"ov/s{index}.png"))
    (tmp_path / "memtax.toml").unlink()
    found = memtax.verify(harness.folder, ov="ov", methods=["I3DM"], limit=1)
    assert found.ok and found.findings[0].settings == Settings(*PAPER, "input")
    assert "memtax download memobench" in found.unchecked[0] and "past --limit" in found.unchecked[1]

    for video in harness.folder.rglob("*.mp4"):
        video.unlink()
    ran = command(harness.folder)
    assert ran.exit_code == 0 and "No video could be checked" in ran.stdout and "memtax.toml" not in ran.stdout


def test_suites_may_differ_and_a_long_video_is_searched_on_few_frames(tmp_path, monkeypatch):
    harness = add_closures(Harness(tmp_path / "release", *PAPER))
    harness.size, harness.filter = (44, 36), "opencv-area"
    add_clips(harness, tmp_path / "data/MemoBench", frames=120)
    measure, pairs = PairScorer.measure, []
    monkeypatch.setattr(PairScorer, "measure", lambda self, some: pairs.extend([1] * len(some)) or measure(self, some))
    found = memtax.verify(harness.folder, sizes=[(44, 36)])
    assert found.ok and [one.settings for one in found.findings] == [
        Settings(*PAPER, "frame0"),
        Settings((44, 36), "opencv-area", "grey-uniform"),
    ]
    assert len(pairs) < 50 * 120 / 2, "half of what the 50 sizes and filters would take on one video"
    assert list(parse_config(found.config, tmp_path / "memtax.toml").profiles) == ["paper", "paper_memobench"]
    assert "No one profile" in verification_text(found)


def test_lpips_is_left_out_without_weights_and_says_so(tmp_path, monkeypatch):
    harness = Harness(tmp_path / "release", *PAPER, spelling=lambda scores, _: scores | {"lpips": 0.9})
    add_closures(harness)
    monkeypatch.delenv("MEMTAX_ALEXNET", raising=False)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    found = memtax.verify(harness.folder)
    assert found.ok and "lpips" not in found.findings[0].residuals and "weights are not at hand" in found.unchecked[0]


def test_another_lpips_is_said_once(tmp_path, alexnet):
    add_closures(Harness(tmp_path / "release", *PAPER, spelling=lambda scores, _: scores | {"lpips": 0.9}))
    ran = command("release")
    assert ran.exit_code == 1 and "another LPIPS" in ran.stdout and "when scored again" not in ran.stdout


def test_refusals(tmp_path):
    add_method(tmp_path / "own", "mine", {"A_0": 0.5})
    put(tmp_path / "release/res_casm_test_i3dm/summary.csv", "ssim\n0.5\n")
    for arguments, options, message in [
        ("nowhere", {}, "memtax download paper"),
        ("own", {}, "memtax wrote these"),
        ("release", {"methods": ["i3dn"]}, "Did you mean 'i3dm'"),
        ("release", {"casm": "nowhere"}, "Check --casm"),
        ("release", {"limit": 0}, "Give 1 or more"),
        ("release", {"sizes": [(99999, 40)]}, "Give two sides"),
    ]:
        with pytest.raises((ConfigError, InputError), match=message):
            memtax.verify(arguments, **options)


@pytest.mark.parametrize(
    ("row", "checked", "fault", "unchecked"),
    [
        ("36,19.768994,0.559849,0.296169", 3, None, None),
        ("36,19.768994,0.561849,0.296169", 3, "its mean SSIM is 0.5618, and the paper printed 0.560", None),
        ("60,19.1,0.5,0.3", 0, None, "the published means are of 36 samples, and this has 60"),
    ],
)
def test_a_baselines_means_are_checked_against_the_published_ones(tmp_path, row, checked, fault, unchecked):
    (tmp_path / "res_casm_test_i3dm").mkdir()
    (tmp_path / "res_casm_test_i3dm/summary.csv").write_text(f"method,n,psnr,ssim,lpips\ni3dm,{row}\n")
    found = memtax.verify(tmp_path)
    assert (found.ok, found.published_checked) == (not fault, checked)
    assert found.faults + found.unchecked == [f"casm/i3dm: {text}." for text in (fault, unchecked) if text]
    assert memtax.paper_table(tmp_path).rows()[0]["casm_scored"] == int(row[:2])


def test_the_memobench_profile_is_found_on_videos_whose_colour_tags_its_evaluator_ignores(tmp_path):
    def as_bt601(path):
        with av.open(str(path)) as video:
            return [one.to_ndarray(format="rgb24", src_colorspace="ITU601") for one in video.decode(video=0)]

    for index in range(2):
        folder = tmp_path / "release" / "res_casm_test_mine" / f"OV_s{index}"
        frames = as_bt601(save(folder / "video.mp4", imitation([view(index)] * 162, 9), lossless=False))
        psnr = peak_signal_noise_ratio(frames[0], frames[-1])
        assert psnr != pytest.approx(peak_signal_noise_ratio(*decoded(folder / "video.mp4")[::161]), abs=0.01)
        (folder / "metrics.json").write_text(json.dumps({"psnr": psnr}))
    found = memtax.verify(tmp_path / "release")
    assert found.ok and found.config.startswith('profile = "memobench"')
