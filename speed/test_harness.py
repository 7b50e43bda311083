"""The cost of the harness itself: `pytest speed/test_harness.py` on an idle machine."""

import json
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from pytest_benchmark.fixture import BenchmarkFixture

import memtax
from memtax.core.camera import yaw_poses
from memtax.metrics.scores import PerFrame
from speed.clips import FRAMES
from tests.support.project import TOY, Project
from tests.support.stores import add_method

Say = Callable[[str], None]

CHUNKS = 3
SLOW_MODEL = """
import time
import numpy as np
from PIL import Image
from toy_model import Toy

class Slow(Toy):
    def rollout(self, request):
        self.tell("start")
        view = np.array(Image.fromarray(request.first_frame).resize((832, 480)))
        for chunk in request.chunks():
            due = time.monotonic() + self.pause
            frames = np.stack([np.roll(view, -3 * index, axis=1) for index in range(chunk.start, chunk.stop)])
            time.sleep(max(0, due - time.monotonic()))
            yield frames
        self.tell("end")
"""


def write_clips(root: Path, count: int, video: Path) -> None:
    """MemoBench clips that share one ground truth."""
    camera = {"cam_c2w": yaw_poses(np.linspace(0, 50, FRAMES)), "intrinsic": np.array([1600, 1600, 960, 540.0])}
    for clip in (f"{number:03d}" for number in range(1, count + 1)):
        (root / "Real" / clip / "raw").mkdir(parents=True)
        (root / "Real" / clip / f"{clip}.mp4").hardlink_to(video)
        np.savez(root / "Real" / clip / "raw" / f"{clip}_mapanything.npz", **camera)
    rows = [f"{number},A pan." for number in range(1, count + 1)]
    (root / "real_metadata.csv").write_text("\n".join(["video_id,prompt", *rows]))


def test_collecting(benchmark: BenchmarkFixture, say: Say, tmp_path: Path) -> None:
    project = Project(tmp_path)
    project.samples(40)
    write_clips(tmp_path / "data", 360, tmp_path / "s0.png")
    data = {"casm_samples": "samples.jsonl", "memobench": "data"}
    project.configure(data=data, methods=dict.fromkeys("abcdef", TOY), metrics=None, threshold={"min_ssim": 0.3})
    ran = benchmark.pedantic(lambda: project.finish(project.start("--collect-only", "-q")), rounds=5, warmup_rounds=1)
    assert "2400 tests collected" in ran
    say(f"Collecting 2,400 cases, whole process: {benchmark.stats['median']:.2f} s (target 3 s)")
    assert benchmark.stats["median"] < 3


def test_help(benchmark: BenchmarkFixture, say: Say, tmp_path: Path) -> None:
    project = Project(tmp_path)
    benchmark.pedantic(lambda: project.memtax("--help"), rounds=9, warmup_rounds=1)
    say(f"memtax --help: {benchmark.stats['median']:.2f} s (target 0.5 s)")
    assert "torch" not in project.memtax("--help", PYTHONPROFILEIMPORTTIME="1")
    assert benchmark.stats["median"] < 0.5


def test_summarising(benchmark: BenchmarkFixture, say: Say, tmp_path: Path) -> None:
    frames, scores = list(range(FRAMES)), np.random.default_rng(0).random(FRAMES).tolist()
    result = {
        "frames": FRAMES,
        "per_frame": PerFrame(frame=frames, reference_frame=frames, psnr=scores, ssim=scores, lpips=scores),
    }
    for count in (400, 4000):
        for method in "abcdef":
            add_method(tmp_path / str(count), method, {f"D_{index}": result for index in range(count)})

    def timed(count: int) -> float:
        started = time.perf_counter()
        assert sum(len(stored.results) for stored in memtax.summarize(tmp_path / str(count))) == 6 * count
        return time.perf_counter() - started

    timed(400)
    small: list[float] = []
    benchmark.pedantic(lambda: timed(4000), setup=lambda: small.append(timed(400)), rounds=3)
    shutil.rmtree(tmp_path)
    few, many = float(np.median(small)), benchmark.stats["median"]
    say(f"Summarising 2,400 results: {few:.2f} s; 24,000: {many:.2f} s: {many / few:.1f}× (target 12×)")
    assert many / few <= 12


def test_the_gpu_stays_busy(benchmark: BenchmarkFixture, say: Say, tmp_path: Path, reference: Path) -> None:
    """The model only sleeps, for twice the time that this machine takes to score a video when it does nothing else."""
    project, cases = Project(tmp_path), 6
    write_clips(tmp_path / "data", cases, reference)
    (tmp_path / "slow.py").write_text(SLOW_MODEL)

    def run(pause: float, *arguments: str) -> list[dict[str, float]]:
        model = {"adapter": "slow.py:Slow", "gpus": 1, "options": {"pause": pause}}
        project.configure(model, data={"memobench": "data"}, metrics=None, camera_check=None, revisit_gain=None)
        shutil.rmtree(project.out, ignore_errors=True)
        (tmp_path / "events.jsonl").unlink(missing_ok=True)
        project.finish(project.start(*arguments, CUDA_VISIBLE_DEVICES="0"))
        return [json.loads(path.read_text())["timings"] for path in project.out.rglob("metrics.json")]

    # The first video also pays for imports.
    score_s = min(timings["score_s"] for timings in run(0, "--memtax-limit=2"))
    timings = benchmark.pedantic(lambda: run(2 * score_s / CHUNKS, "-n", "auto"), rounds=1)
    assert len(timings) == cases
    generating = sum(one["generate_s"] for one in timings)
    span = project.events("end")[-1]["time"] - project.events("start")[0]["time"]
    benchmark.extra_info.update(share=generating / span, score_s=score_s)
    say(f"Scoring takes {score_s:.1f} s a video, and the model {generating / cases:.1f} s")
    say(f"Generating for {generating:.0f} s of {span:.0f} s: {generating / span:.1%} (target 90%)")
    assert generating / span >= 0.9
