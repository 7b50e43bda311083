"""Scoring on a GPU, inside a warm process: `pytest speed/test_gpu.py` on an idle machine."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import pytest
import torch
from pytest_benchmark.fixture import BenchmarkFixture

import memtax
from memtax.media.read import read_frames
from memtax.metrics.lpips.weights import alexnet_file
from speed.clips import FRAMES, write_repeated

Say = Callable[[str], None]

pytestmark = [pytest.mark.usefixtures("cuda"), pytest.mark.gpu, pytest.mark.filterwarnings("error:scoring on the CPU")]


def in_turns(
    benchmark: BenchmarkFixture, ours: Callable[[], object], other: Callable[[], object], rounds: int
) -> tuple[float, float]:
    """The median seconds of each, after one round of warming up."""
    others = []

    def timed() -> None:
        started = time.perf_counter()
        other()
        others.append(time.perf_counter() - started)

    benchmark.pedantic(ours, setup=timed, rounds=rounds, warmup_rounds=1)
    return benchmark.stats["median"], median(others[1:])


def test_against_decoding_alone(benchmark: BenchmarkFixture, say: Say, videos: list[Path], reference: Path) -> None:
    def decode() -> None:
        with ThreadPoolExecutor(len(videos) + 1) as pool:
            assert set(pool.map(lambda path: sum(1 for _ in read_frames(path)), [reference, *videos])) == {FRAMES}

    ours, limit = in_turns(benchmark, lambda: memtax.score(videos, reference, device="cuda"), decode, rounds=5)
    benchmark.extra_info.update(baseline_s=limit, ratio=ours / limit)
    say(
        f"{torch.cuda.get_device_name()}, six videos: decoding {limit:.2f} s, memtax {ours:.2f} s: "
        f"{ours / limit:.2f}× as long (target at most 3×)."
    )
    assert ours / limit <= 3


def test_against_torchmetrics(benchmark: BenchmarkFixture, say: Say, videos: list[Path], reference: Path) -> None:
    pytest.importorskip("torchmetrics")
    from speed.peer import Peer

    peer, found, expected = Peer(alexnet_file(), "cuda"), [], []
    ours, theirs = in_turns(
        benchmark,
        lambda: found.extend(memtax.score(videos, reference, device="cuda")),
        lambda: expected.extend(peer.score(video, reference) for video in videos),
        rounds=2,
    )
    benchmark.extra_info.update(baseline_s=theirs, ratio=theirs / ours)
    say(f"Six videos: torchmetrics and lpips {theirs:.2f} s, memtax {ours:.2f} s: {theirs / ours:.2f}× (target 5×).")
    assert [one.lpips for one in found] == pytest.approx([lpips for _, _, lpips in expected], abs=0.02)
    assert theirs / ours >= 5


def test_difference_from_the_cpu(say: Say, videos: list[Path], reference: Path) -> None:
    found, expected = (memtax.score(videos[0], reference, device=name).details.per_frame for name in ("cuda", "cpu"))
    worst = {
        name: max(abs(a - b) for a, b in zip(found.get(name), expected.get(name), strict=True))
        for name in ("psnr", "ssim", "lpips")
    }
    say("Largest difference from the CPU in a frame: " + ", ".join(f"{name} {gap:.1e}" for name, gap in worst.items()))
    assert max(worst.values()) <= 1e-5


def test_peak_memory_on_the_gpu(say: Say, videos: list[Path], reference: Path, tmp_path: Path) -> None:
    def peak_mib(video: Path, truth: Path) -> float:
        torch.cuda.reset_peak_memory_stats()
        memtax.score(video, truth, device="cuda")
        return torch.cuda.max_memory_allocated() / 2**20

    short = peak_mib(videos[0], reference)
    long = peak_mib(*(write_repeated(tmp_path / path.name, path, 10) for path in (videos[0], reference)))
    say(f"Peak on the GPU: {short:.0f} MiB, {long:.0f} MiB ten times as long: {long / short - 1:+.1%} (target 10%).")
    assert long / short <= 1.10
