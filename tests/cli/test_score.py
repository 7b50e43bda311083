import numpy as np
import pytest

import memtax
from memtax.core.errors import ConfigError, InputError, MissingInput
from tests.support.oracles import clip, psnr_of, save_folder, stretched
from tests.support.score_command import json_lines, run_score

QUICK = ("--metrics", "PSNR, ssim")


@pytest.fixture
def video(tmp_path):
    return save_folder(tmp_path / "my [bold]video é", clip(3, 1))


@pytest.fixture
def truth(tmp_path):
    return save_folder(tmp_path / "truth", clip(5, 2))


@pytest.fixture
def pan(tmp_path):
    """A view that slides 3 pixels to the right a frame, 30 in all."""
    wall = stretched(np.random.default_rng(0).integers(0, 256, (30, 60, 3), np.uint8), (350, 176))
    return save_folder(tmp_path / "pan", [wall[:, left : left + 320] for left in range(0, 31, 3)])


def test_json_has_a_line_for_each_argument_in_order(video, truth, tmp_path):
    result = run_score(video, tmp_path / "absent.mp4", truth, video, "--reference", truth, *QUICK, "--json")
    first, absent, same, again = json_lines(result)
    assert result.exit_code == 1
    assert "absent.mp4: no such file" in result.stderr
    assert first == again
    assert (first["video"], first["frames"], first["reference_frames"], first["lpips"]) == (str(video), 3, 5, None)
    assert (first["profile"], first["definition"]["psnr_cap"]) == ("memtax", "100")
    assert (same["psnr"], same["ssim"], same["capped_frames"]) == (100, 1, 5)
    assert (absent["psnr"], absent["frames"]) == (None, None)
    assert "no such file" in absent["error"]


def test_the_table_keeps_paths_whole(video):
    result = run_score(video, "--closure", *QUICK)
    header, row, note, reason = result.stdout.splitlines()
    psnr = psnr_of(*map(stretched, clip(3, 1)[::2]))
    assert result.exit_code == 0
    assert header.split() == ["PSNR", "SSIM", "revisit_gain", "frames", "video"]
    assert row.split()[0] == f"{psnr:.3f}"
    assert row.endswith(str(video))
    assert note == "Profile memtax: the last frame against frame 0."
    assert row.split()[2] == "0.000" and reason.startswith(f"{video} lost gain, because")


def test_closure_takes_an_image_and_refuses_a_video(video, truth):
    [line] = json_lines(run_score(video, "--closure", "--reference", video / "2.png", *QUICK, "--json"))
    assert (line["psnr"], line["closure_reference"]) == (100, "input")
    with pytest.raises(InputError, match="has 5 frames, but closure compares the last frame with one image"):
        run_score(video, "--closure", "--reference", truth, *QUICK)


def test_the_camera_check_needs_no_reference_and_no_weights(pan, monkeypatch, tmp_path):
    monkeypatch.setenv("MEMTAX_ALEXNET", str(tmp_path / "absent.pth"))
    [line] = json_lines(run_score(pan, "--camera", "--hfov", 20, "--json"))
    assert line["camera"]["peak_turn_deg"] == pytest.approx(20 * 30 / 320, rel=0.1)
    assert (line["psnr"], line["frames"], line["camera"]["hfov_assumed"]) == (None, 11, False)
    assert "assume a horizontal field of view of 60°" in run_score(pan, "--camera").stdout


def test_the_camera_check_goes_beside_the_scores(pan):
    result = memtax.score(pan, closure=True, camera=True, metrics=["psnr"])
    assert result.psnr == memtax.score(pan, closure=True, metrics=["psnr"]).psnr
    assert result.camera.turnaround_frame == 5
    assert result.details.camera == result.camera


def test_nothing_to_measure_is_a_usage_error(video):
    assert run_score(video).exit_code == 2
    with pytest.raises(ConfigError, match="Nothing to measure"):
        memtax.score(video)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--profile", "memobnch"], "Did you mean 'memobench'"),
        (["--metrics", "ssim,lpip"], "Did you mean 'lpips'"),
        (["--metrics", ""], "one or more"),
        (["--hfov", "50"], "only used by the camera check"),
        (["--camera", "--hfov", "nan"], "from 1 to 179"),
        (["--device", "cuda:99"], "sees"),
    ],
)
def test_bad_options_stop_the_command(video, weights, options, message):
    with pytest.raises(ConfigError, match=message):
        run_score(video, "--closure", *options)


@pytest.mark.parametrize("closure", [True, False])
def test_bad_weights_are_no_videos_fault(video, monkeypatch, tmp_path, closure):
    monkeypatch.setenv("MEMTAX_ALEXNET", str(tmp_path / "absent.pth"))
    with pytest.raises(InputError, match="MEMTAX_ALEXNET"):
        memtax.score([video, video], video / "0.png", closure=closure)


def test_one_path_gives_one_result_or_raises(video, truth, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    result = memtax.score(str(video), "~/truth", metrics=["ssim"])
    assert [result] == memtax.score(tmp_path.glob("my*"), truth, metrics=["ssim"])
    assert len(result.details.per_frame.ssim) == result.frames == 3
    with pytest.raises(MissingInput):
        memtax.score(tmp_path / "absent.mp4", truth, metrics=["ssim"])
