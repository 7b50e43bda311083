"""`memtax figure`, on videos whose frames tell their own numbers."""

import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from skimage.measure import label, regionprops

from memtax.core.errors import MemtaxError
from memtax.media.images import write_image
from memtax.media.read import read_frames
from memtax.reporting.build import report
from memtax.reporting.figure import figure
from tests.support.pages import build, page_data
from tests.support.project import Project
from tests.support.stores import FRAMES, add_method, add_video, camera, level, ramp


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    out = tmp_path_factory.mktemp("figure")
    truth = {"reference_end": str(add_video(out / "truth.mp4", frames=3)), "reference_frames": 3}
    write_image(out / "input.png", ramp()[1])
    for method, frames, flag in (("long", FRAMES, None), ("short", 5, "frozen")):
        common = {"frames": frames, "ssim": frames / 10, "camera": camera(flag)}
        samples = {"D_1": common | truth, "A_1": common | {"reference_end": str(out / "input.png")}}
        folder = add_method(out, method, samples | {"D_2": common if flag else None}, demo=True)
        for sample in samples:
            add_video(folder / sample / "video.mp4", frames=frames)
    return out


def numbers(picture):
    """The frame number of each large grey rectangle, in reading order."""
    grey = np.asarray(picture.convert("L"))
    tiles = [one for one in regionprops(label(grey < 240), grey) if min(one.image.shape) > 100 and one.extent > 0.95]
    tiles.sort(key=lambda one: (one.bbox[0] // 50, one.bbox[1]))
    return [round((one.intensity_mean - level(0)) / (level(1) - level(0))) for one in tiles]


def test_the_strip_has_the_truth_and_each_method_on_paired_frames(results, run, tmp_path):
    options = ["--sample", "D_1", "--methods", "short,long", "--frames", "0,6,8", "-o", tmp_path / "strip.png"]
    assert run("figure", results, *options).exit_code == 0
    assert numbers(Image.open(tmp_path / "strip.png")) == [0, 2, 2, 0, 3, 4, 0, 6, 8]
    closure = figure(results, "A_1", tmp_path / "closure.png", methods=["long"])
    assert numbers(Image.open(closure)) == [0, 2, 4, 6, 8, 1]


def test_the_truth_of_a_cycle_after_a_context_is_shown_as_it_was_scored(tmp_path):
    project, order = Project(tmp_path), [2, 3, 4, 5, 6, 7, 8, 7, 6, 5, 4, 3, 2]
    add_video(tmp_path / "clip.mp4", lossless=True)
    (tmp_path / "mine").mkdir()
    np.save(tmp_path / "mine" / "walk.npy", ramp()[order])
    (tmp_path / "clips.jsonl").write_text('{"id": "walk", "video": "clip.mp4"}')
    own = {"clips": "clips.jsonl", "frames": len(order), "cycle": True, "context": 3}
    project.configure(data=None, datasets={"own": own}, methods={"mine": {"videos": "mine"}}, revisit_gain=False)
    project.run()
    assert project.summary("res_own_mine")[0]["back_psnr"] == "100.0"
    strip = figure(project.out, "walk", tmp_path / "strip.png", frames=[0, 3, 6, 8, 12])
    assert numbers(Image.open(strip)) == [2, 5, 8, 6, 2] * 2
    [dataset] = page_data(build(project.out))["datasets"]
    assert [name for _, name in dataset["samples"][0]["phases"]] == ["out", "back"]
    assert "back_ssim" in [column["name"] for column in dataset["columns"]]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext on PATH")
def test_the_strip_has_labels_scores_and_flags(results, tmp_path):
    strip = figure(results, "D_1", tmp_path / "strip.pdf", names={"long": "Ours"}, metrics=["psnr", "lpips"])
    text = subprocess.run(["pdftotext", strip, "-"], capture_output=True, text=True, check=True).stdout
    for words in ("Demo world (CASM layout): D_1", "Ground truth", "Frame 8", "Ours\nPSNR 36.00\n1−LPIPS 0.450"):
        assert words in text
    assert "short†\nPSNR 20.00" in text and "† short: frozen." in text


@pytest.mark.parametrize("fps", [16, 30, Fraction(30000, 1001)])
def test_the_video_plays_at_the_rate_of_the_longest(tmp_path, fps):
    for method, frames, rate in (("brief", 5, 8), ("long", FRAMES, fps)):
        add_video(add_method(tmp_path, method, {"A_1": {"frames": frames}}) / "A_1/video.mp4", frames=frames, fps=rate)
    with av.open(figure(tmp_path, "A_1", tmp_path / "teaser.mp4")) as teaser:
        assert teaser.streams.video[0].average_rate == fps


def test_a_video_with_a_tag_in_latin_1_is_shown(tmp_path):
    video = add_video(add_method(tmp_path, "mine", {"A_1": {"frames": FRAMES}}) / "A_1/video.mp4", fps=30)
    video.write_bytes(video.read_bytes().replace(b"VideoHandler", "VidéoHandler".encode("latin-1")))
    assert b"Vid\xe9o" in video.read_bytes()
    assert report(tmp_path).is_file()
    with av.open(figure(tmp_path, "A_1", tmp_path / "teaser.mp4")) as teaser:
        assert teaser.streams.video[0].average_rate == 30


@pytest.mark.parametrize(("sample", "first"), [("D_1", [0, 0, 0, 1, 1, 1, 2, 2, 2]), ("A_1", [1] * FRAMES)])
def test_the_video_plays_them_side_by_side_under_labels(results, tmp_path, sample, first):
    frames = list(read_frames(figure(results, sample, tmp_path / "teaser.mp4")))
    shown = [numbers(Image.fromarray(frame)) for frame in frames]
    assert np.transpose(shown).tolist() == [first, list(range(FRAMES)), [0, 1, 1, 2, 2, 3, 3, 4, 4]]
    assert all((captions < 80).all(axis=-1).sum() > 50 for captions in np.array_split(frames[0][:50], 3, axis=1))


@pytest.mark.parametrize(
    ("sample", "out", "options", "words"),
    [
        ("D1", "a.png", {}, "Did you mean 'D_1'"),
        ("D_1", "a.gif", {}, r"End its name in \.pdf"),
        ("D_1", "a.png", {"frames": [9]}, "Choose from 0 to 8"),
        ("D_1", "a.mp4", {"frames": [0]}, "Leave out --frames"),
        ("D_1", "a.png", {"suite": "spin"}, "suite 'spin'"),
        ("D_2", "a.png", {"methods": ["long", "short"]}, "long has no result for D_2"),
        ("D_2", "a.png", {}, "video.mp4 is missing"),
        ("D_1", "truth.mp4", {}, "one of the files that the figure shows"),
    ],
)
def test_a_mistake_names_its_fix_and_writes_nothing(results, sample, out, options, words):
    before = {path: path.stat().st_mtime_ns for path in results.iterdir()}
    with pytest.raises(MemtaxError, match=words):
        figure(results, sample, results / out, **options)
    assert {path: path.stat().st_mtime_ns for path in results.iterdir()} == before
