"""The scores, the camera check, the gain and the oddities share one pass."""

from collections import Counter

import numpy as np
import pytest

import memtax
from memtax.core.camera import yaw_poses
from memtax.core.errors import InputError
from memtax.media import read
from memtax.media.read import InMemory
from memtax.media.write import write_video
from memtax.metrics.camera import Commanded
from memtax.metrics.camera.check import check_camera
from memtax.metrics.engine.comparison import VideoOptions
from memtax.metrics.engine.scoring import score_closure, score_videos
from memtax.metrics.memory.closure import ClosureSearch
from memtax.metrics.memory.gain import GainWatcher
from memtax.metrics.memory.plan import plan_revisits
from memtax.metrics.profiles import Profile
from memtax.metrics.settings import Scoring
from tests.support.oracles import clip, save_folder
from tests.support.spies import Spy

NATIVE = Profile("native", "native")
SCORING = Scoring(NATIVE, ["psnr", "ssim"], threads=2)
FRAMES = 40


def lap(frames):
    return Commanded(yaw_poses(np.linspace(0, 540, frames)), 60, 40)


EVERYTHING = VideoOptions(camera=True, gain=True, commanded=lap(FRAMES))


def pan(frames):
    [picture] = clip(1, 0)
    return np.stack([np.roll(picture, -index * picture.shape[1] // 26, axis=1) for index in range(frames)])


@pytest.fixture
def files(tmp_path):
    made = {"same": pan(FRAMES), "bgr": pan(FRAMES)[..., ::-1], "truth": pan(25)}
    for name, frames in made.items():
        write_video(tmp_path / f"{name}.mp4", [np.ascontiguousarray(frames)], fps=16, lossless=False)
    return [tmp_path / f"{name}.mp4" for name in made]


@pytest.fixture
def work(monkeypatch):
    """How many frames of each file were decoded, and how many converted to RGB."""
    decoded, converted, lazy_video = [], [], read.lazy_video

    def counted(path, *options):
        for convert in lazy_video(path, *options):
            decoded.append(path.stem)
            yield lambda convert=convert: converted.append(path.stem) or convert()

    monkeypatch.setattr(read, "lazy_video", counted)
    return lambda: (dict(Counter(decoded)), dict(Counter(converted)))


def camera_alone(video, **more):
    return check_camera(video, hfov=60, vfov=40, commanded=lap(FRAMES).poses, **more)


def test_against_a_truth(files, work):
    *videos, truth = files
    same, swapped = score_videos(videos, truth, SCORING, EVERYTHING, phase_bounds=(5, 20))
    assert work() == ({"same": FRAMES, "bgr": FRAMES, "truth": 25},) * 2
    assert same.warnings == [] and "red and blue swapped" in swapped.warnings[0]
    assert same.camera == camera_alone(videos[0]) and same.camera.peak_turn_deg > 20
    assert same.revisits.pairs

    [bare] = score_videos(videos[:1], truth, SCORING, phase_bounds=(5, 20))
    added = {name: getattr(same, name) for name in (*same.model_extra, "revisits", "camera", "nulls")}
    assert bare.model_copy(update=added) == same


@pytest.mark.parametrize("image", [None, InMemory(pan(1), "input")])
def test_closure(files, work, image):
    scores = score_closure(files[0], image, SCORING, EVERYTHING, closure_frame=26)
    assert work() == ({"same": FRAMES},) * 2
    assert scores.camera == camera_alone(files[0], closure=True)
    assert scores.revisits.pairs[0].frames[0] == 0 and scores.get("aligned_ssim") > 0.8


@pytest.mark.parametrize("closure", [False, True])
def test_the_score_function(files, work, closure):
    truth = None if closure else files[2]
    result = memtax.score(files[0], truth, closure=closure, profile=NATIVE, metrics=["psnr"], camera=True, hfov=50)
    assert work()[0] == {"same": FRAMES} | ({} if closure else {"truth": 25})
    alone = check_camera(files[0], hfov=50, closure=closure)
    assert result.camera == alone if closure else result.camera.measured_turns == alone.measured_turns
    assert result.camera.command == (None if closure else "truth")


def test_counting_a_videos_frames_decodes_none(files):
    content = bytearray(files[0].read_bytes())
    pictures = content.index(b"mdat") + 1000
    content[pictures : pictures + 40] = b"\xff" * 40
    files[0].write_bytes(content)
    assert read.count_frames(files[0]) == FRAMES
    with pytest.raises(InputError):
        list(read.read_frames(files[0]))


def test_a_frame_that_only_the_camera_check_reads_fails_its_video(tmp_path):
    video = save_folder(tmp_path / "video", pan(FRAMES))
    (video / "37.png").write_bytes(b"not a picture")
    assert score_closure(video, None, SCORING).ssim
    with pytest.raises(InputError, match=r"37\.png"):
        score_closure(video, None, SCORING, VideoOptions(camera=True))


@pytest.mark.parametrize("frames", [FRAMES, 10 * FRAMES])
def test_a_video_ten_times_as_long_holds_no_more_frames(frames):
    spy, video = Spy(), InMemory(pan(frames)[:, :16, :16], "video")
    [scores] = score_videos([video], video, Scoring(NATIVE, ["psnr", "ssim", spy], threads=2), VideoOptions(still=True))
    assert scores.still and max(spy.held) <= 28


@pytest.mark.parametrize("frames", [400, 4000])
def test_the_search_keeps_a_bounded_number_of_frames(frames):
    commanded = lap(frames)
    plan = plan_revisits(commanded, None, frames, frames - 1)
    assert len(plan.revisits) >= 2 and len(GainWatcher(plan, frames, commanded, None).frames) <= 160
    assert len(ClosureSearch(commanded.poses, frames, frames - 1).frames) <= 50
