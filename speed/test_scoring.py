"""Scoring against the usual loop, side by side: `pytest speed/test_scoring.py` on an idle machine."""

import time
import timeit
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, median

import numpy as np
import pytest
from pytest_benchmark.fixture import BenchmarkFixture

import memtax
from memtax.core.protocol import CASM_HFOV, TASKS
from memtax.media.images import resize
from memtax.media.read import first_frame
from memtax.metrics.camera import Commanded
from memtax.metrics.engine.comparison import VideoOptions
from memtax.metrics.engine.scoring import score_closure
from memtax.metrics.lpips.weights import alexnet_file
from memtax.metrics.settings import Scoring
from speed.clips import FRAMES, write_repeated, write_turn
from speed.processes import Run, peak_of_scoring, run_python
from tests.support.known_memory import there_and_back
from tests.support.panorama import yaws_of

Say = Callable[[str], None]


def run_memtax(videos: list[Path], *options: str | Path) -> Run:
    return run_python("-c", "from memtax.cli import main; main()", "score", *videos, *options, "--json")


def run_baseline(videos: list[Path], reference: Path) -> Run:
    return run_python(Path(__file__).with_name("baseline.py"), alexnet_file(), reference, *videos)


@pytest.fixture(scope="module", autouse=True)
def _compiled(videos: list[Path]) -> None:
    """The first run after an install compiles the kernels."""
    run_memtax(videos[:1], "--closure")


@pytest.mark.parametrize(("count", "rounds", "target"), [(1, 3, 2.2), (4, 1, 4.0)], ids=["one_video", "four_videos"])
def test_whole_process(
    benchmark: BenchmarkFixture, say: Say, videos: list[Path], reference: Path, count: int, rounds: int, target: float
) -> None:
    usual: list[Run] = []
    ours: list[Run] = []
    # The two take turns, so that a change in the machine's load falls on both.
    benchmark.pedantic(
        lambda: ours.append(run_memtax(videos[:count], "--reference", reference)),
        setup=lambda: usual.append(run_baseline(videos[:count], reference)),
        rounds=rounds,
    )
    slow, fast = (median(run.seconds for run in runs) for runs in (usual, ours))
    benchmark.extra_info.update(baseline_s=slow, ratio=slow / fast)
    say(
        f"{count} × {FRAMES} frames: baseline {slow:.1f} s, memtax {fast:.1f} s: {slow / fast:.2f}× (target {target}×)."
        f" CPU time: {usual[0].cpu_seconds:.1f} s and {ours[0].cpu_seconds:.1f} s."
    )
    for expected, scores in zip(usual[0].scores, ours[0].scores, strict=True):
        for metric, values in expected.items():
            assert scores[metric] == pytest.approx(fmean(values), abs=1e-5)
    assert slow / fast >= target


def test_ssim_alone(benchmark: BenchmarkFixture, say: Say, videos: list[Path], reference: Path) -> None:
    from skimage.metrics import structural_similarity

    from memtax.metrics.ssim.fast import ssim

    a, b = (resize(first_frame(path), 640, 352) for path in (videos[0], reference))
    slow = median(
        timeit.repeat(lambda: structural_similarity(a, b, channel_axis=2, data_range=255), number=1, repeat=21)
    )
    fast = median(timeit.repeat(lambda: ssim(a, b), number=1, repeat=201))
    benchmark.extra_info.update(baseline_s=slow, ratio=slow / fast)
    benchmark(ssim, a, b)
    say(f"SSIM: scikit-image {slow * 1000:.1f} ms, memtax {fast * 1000:.2f} ms: {slow / fast:.0f}× (target 30×).")
    assert slow / fast >= 30


def test_difference_from_the_reference_kernels(say: Say, videos: list[Path], reference: Path) -> None:
    [expected] = run_baseline(videos[:1], reference).scores
    details = memtax.score(videos[0], reference).details
    assert details is not None
    worst = {name: np.abs(np.subtract(getattr(details.per_frame, name), expected[name])).max() for name in expected}
    say(f"Largest difference in a frame: SSIM {worst['ssim']:.1e}, LPIPS {worst['lpips']:.1e} (target 1e-05).")
    assert max(worst.values()) <= 1e-5


def test_the_cost_of_the_gain(say: Say, tmp_path: Path) -> None:
    """With the camera check off, so that it pays for converting and tracking every frame."""
    video = write_turn(tmp_path / "a.mp4", yaws_of(TASKS["A"].trajectory()))
    commanded, scoring = Commanded(TASKS["A"].poses, CASM_HFOV), Scoring(threads=1)

    def cpu_seconds(**extra: bool) -> float:
        started = time.process_time()
        scores = score_closure(video, None, scoring, VideoOptions(commanded=commanded, **extra))
        assert not extra.get("gain") or scores.get("revisit_gain") > 0.9
        return time.process_time() - started

    options = [{}, {"gain": True}, {"camera": True}, {"camera": True, "gain": True}]
    bare, gain, camera, both = np.median([[cpu_seconds(**one) for one in options] for _ in range(5)], axis=0)
    say(
        f"The gain and the aligned scores of 324 frames take {gain - bare:.2f} s of CPU time (target 2 s), "
        f"or {both - camera:.2f} s beside the camera check."
    )
    assert gain - bare <= 2


@pytest.mark.parametrize("metrics", ["psnr,ssim,lpips", "psnr"])
def test_peak_memory_with_the_gain(say: Say, tmp_path: Path, metrics: str) -> None:
    short_video = write_turn(tmp_path / "short.mp4", 90 * there_and_back(FRAMES))
    long_video = write_turn(tmp_path / "long.mp4", 90 * there_and_back(10 * FRAMES))
    short, _ = peak_of_scoring(short_video, "--closure", "--metrics", metrics)
    long, scores = peak_of_scoring(long_video, "--closure", "--metrics", metrics)
    growth = long / short - 1
    say(
        f"Peak host memory, for closure with the gain and {metrics}: {short:.0f} MiB for {FRAMES} frames, "
        f"{long:.0f} MiB for {10 * FRAMES}: {growth:+.1%} (target 10%)."
    )
    assert scores["frames"] == 10 * FRAMES and scores["revisit_gain"] > 0.9
    assert growth <= 0.10


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_peak_memory(
    request: pytest.FixtureRequest, say: Say, videos: list[Path], reference: Path, tmp_path: Path, device: str
) -> None:
    if device == "cuda":
        request.getfixturevalue("cuda")
    short, _ = peak_of_scoring(videos[0], "--reference", reference, "--device", device)
    long_video, long_reference = (write_repeated(tmp_path / path.name, path, 10) for path in (videos[0], reference))
    long, scores = peak_of_scoring(long_video, "--reference", long_reference, "--device", device)
    growth = long / short - 1
    say(
        f"Peak host memory, scoring on {device}: {short:.0f} MiB for {FRAMES} frames, "
        f"{long:.0f} MiB for {10 * FRAMES}: {growth:+.1%} (target 10%)."
    )
    assert scores["frames"] == 10 * FRAMES
    assert growth <= 0.10
