"""Whole processes against those of earlier releases: `pytest speed/test_release.py` on an idle machine."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import pytest
from pytest_benchmark.fixture import BenchmarkFixture
from scipy.stats import ttest_1samp

from memtax.core.cpus import thread_share
from memtax.media.images import write_image
from memtax.media.read import first_frame
from speed.clips import FRAMES, write_marked, write_turn
from speed.test_harness import write_clips
from tests.support.datasets import sample_list
from tests.support.panorama import yaws_of
from tests.support.probes import PATHS
from tests.support.project import ROOT, Project

Say = Callable[[str], None]

RELEASE = "aeeac1b"
"""0.2.0"""
LATEST_RELEASE = "1b2c97c"
"""0.3.0"""


class Version:
    """A project that runs the memtax of one source tree."""

    def __init__(self, folder: Path, tree: Path) -> None:
        folder.mkdir()
        self.project, self.seconds = Project.existing(folder), list[float]()
        self._path = os.pathsep.join(filter(None, [str(tree), os.environ.get("PYTHONPATH")]))
        assert str(tree / "memtax") in self.python("-c", "import memtax; print(memtax.__file__)")
        self.python("-m", "memtax", "init", ".")

    def python(self, *arguments: str | Path, **environment: str | None) -> str:
        process = self.project.spawn([sys.executable, *arguments], PYTHONPATH=self._path, **environment)
        return self.project.finish(process).text

    def timed(self, *arguments: str | Path, **environment: str | None) -> None:
        shutil.rmtree(self.project.out, ignore_errors=True)
        started = time.perf_counter()
        self.python(*arguments, **environment)
        self.seconds.append(time.perf_counter() - started)

    def results(self) -> list[dict]:
        return [json.loads(path.read_text()) for path in sorted(self.project.out.glob("res_*/*/metrics.json"))]


@pytest.fixture(scope="module")
def release(tmp_path_factory: pytest.TempPathFactory) -> Path:
    if named := os.environ.get("MEMTAX_RELEASE_TREE"):
        return Path(named).resolve()
    return tree_of(RELEASE, tmp_path_factory.mktemp("release"))


def tree_of(commit: str, folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs commit {commit}")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder


@pytest.fixture
def versions(release: Path, videos: list[Path], tmp_path: Path) -> tuple[Version, Version]:
    old, new = Version(tmp_path / "old", release), Version(tmp_path / "new", ROOT)
    for version in (old, new):
        # The first run compiles the kernels.
        version.python("-m", "memtax", "score", videos[0], "--closure")
    return old, new


def speed_up(
    benchmark: BenchmarkFixture, old: Version, new: Version, run: Callable[[Version], None], rounds: int
) -> tuple[float, str]:
    """The two take turns, so that a change in the machine's load falls on both."""
    benchmark.pedantic(lambda: run(new), setup=lambda: run(old), rounds=rounds)
    before, after = median(old.seconds), median(new.seconds)
    benchmark.extra_info.update(baseline_s=before, ratio=before / after)
    return before / after, f"{RELEASE} {before:.1f} s, memtax {after:.1f} s: {before / after:.2f}×"


def write_imported(folder: Path, clips: int, videos: list[Path], reference: Path) -> dict:
    """A method for each video, and their config. No two files are equal, so that no score can be shared."""
    write_clips(folder / "data", clips, reference)
    for number, truth in enumerate(sorted(folder.glob("data/Real/*/*.mp4"))):
        truth.unlink()
        write_marked(truth, reference, number)
        for video in videos:
            write_marked(folder / f"m{video.stem}" / truth.name, video, number)
    methods = {f"m{video.stem}": {"videos": str(folder / f"m{video.stem}")} for video in videos}
    return {
        "data": {"memobench": str(folder / "data")},
        "methods": methods,
        "metrics": None,
        "camera_check": None,
        "revisit_gain": None,
    }


def suite(config: dict, workers: int, gpus: str | None) -> Callable[[Version], None]:
    def run(version: Version) -> None:
        version.project.configure(**config)
        version.timed("-m", "pytest", "benchmarks", f"-n{workers}", CUDA_VISIBLE_DEVICES=gpus)

    return run


def assert_same_results(old: Version, new: Version, count: int, device: str) -> None:
    assert len(new.results()) == count
    for before, after in zip(old.results(), new.results(), strict=True):
        assert after["camera"]["peak_turn_deg"] and after["revisits"]
        assert after["provenance"]["environment"]["device"].startswith(device)
        for name in ("psnr", "ssim", "lpips"):
            assert after["per_frame"][name] == pytest.approx(before["per_frame"][name], abs=1e-5 * (device != "cpu"))


@pytest.mark.parametrize("options", [[], ["--camera"]], ids=["scores", "with_the_camera_check"])
def test_score_on_a_cpu(
    benchmark: BenchmarkFixture,
    say: Say,
    versions: tuple[Version, Version],
    videos: list[Path],
    reference: Path,
    options: list[str],
) -> None:
    command = ["-m", "memtax", "score", videos[0], "--reference", reference, *options]
    ratio, words = speed_up(benchmark, *versions, lambda version: version.timed(*command), rounds=3)
    say(f"{' '.join(['memtax score', *options])} on a CPU: {words} (target 0.8×).")
    assert 1 / ratio <= 1.25


def test_a_suite_on_a_cpu(
    benchmark: BenchmarkFixture,
    say: Say,
    versions: tuple[Version, Version],
    videos: list[Path],
    reference: Path,
    tmp_path: Path,
) -> None:
    config = write_imported(tmp_path, 2, videos[:2], reference)
    ratio, words = speed_up(benchmark, *versions, suite(config, 2, ""), rounds=1)
    say(f"A suite of 2 methods × 2 clips on a CPU, -n 2: {words} (target 0.8×).")
    assert_same_results(*versions, 4, "cpu")
    assert 1 / ratio <= 1.25


def test_a_suite_with_gains_against_the_latest_release(
    benchmark: BenchmarkFixture, say: Say, videos: list[Path], reference: Path, tmp_path: Path
) -> None:
    """A, OV and `spin` for a model that remembers and one that forgets, and a clip of MemoBench."""
    (tmp_path / "release").mkdir()
    old, new = Version(tmp_path / "old", tree_of(LATEST_RELEASE, tmp_path / "release")), Version(tmp_path / "new", ROOT)
    config = write_imported(tmp_path, 1, videos[:1], reference)
    [folder] = (Path(table["videos"]) for table in config["methods"].values())
    config["methods"]["forgets"] = {"videos": str(tmp_path / "forgets")}
    for place, mode in (("A_s", "A"), ("OV_s", "OV"), ("spin/A_s", "spin")):
        write_turn(folder / f"{place}.mp4", yaws_of(PATHS[mode].poses))
        write_turn(tmp_path / f"forgets/{place}.mp4", yaws_of(PATHS[mode].poses), forgets=True)
    write_image(tmp_path / "s.png", first_frame(folder / "A_s.mp4"))
    sample_list(tmp_path / "s.jsonl", *({"mode": mode, "id": f"{mode}_s", "image": "s.png"} for mode in ("A", "OV")))
    config |= {"tasks": {"spin": {}}, "data": config["data"] | {"casm_samples": str(tmp_path / "s.jsonl")}}

    def run(version: Version) -> None:
        version.project.configure(**config)
        version.timed("-m", "pytest", "benchmarks", "-k", "not (spin and OV_s)", CUDA_VISIBLE_DEVICES="")

    def each_first_once() -> None:
        for version in (old, new, new, old):
            run(version)

    # A first run compiles the kernels and the modules.
    for version in (old, new):
        run(version)
        version.seconds.clear()
    # The two differ by less than one run does from the next, so this takes many pairs of runs.
    benchmark.pedantic(each_first_once, rounds=10)
    log_ratios = np.log(np.divide(new.seconds, old.seconds))
    ratio = np.exp(log_ratios.mean())
    low, high = np.exp(ttest_1samp(log_ratios, 0).confidence_interval())
    benchmark.extra_info.update(baseline_s=median(old.seconds), memtax_s=median(new.seconds), ratio=ratio)
    say(
        f"A, OV, spin and MemoBench: {LATEST_RELEASE} {median(old.seconds):.1f} s, memtax {median(new.seconds):.1f} s: "
        f"{ratio:.3f}×, with a 95% interval of {low:.3f} to {high:.3f} (target at most 1×)."
    )
    assert sum(result["revisit_gain"] is not None for result in new.results()) == 6
    assert ratio <= 1


@pytest.mark.parametrize(
    ("commit", "imports", "target"),
    [(RELEASE, "numpy", 1), (LATEST_RELEASE, "numpy", 1.2), (LATEST_RELEASE, "torchvision", 1.2)],
)
def test_a_finished_run_again(
    benchmark: BenchmarkFixture, say: Say, commit: str, imports: str, target: float, tmp_path: Path
) -> None:
    """A class of the user's, since its videos have the most to check."""
    (tmp_path / "release").mkdir()
    release = tree_of(commit, tmp_path / "release")
    versions, count = (Version(tmp_path / "old", release), Version(tmp_path / "new", ROOT)), 200
    small = {"profile": "small", "profiles": {"small": {"size": [16, 16]}}}
    for version in versions:
        model = (ROOT / "tests/support/toy_model.py").read_text()
        (version.project.folder / "toy_model.py").write_text(f"{model}import {imports}\n")
        version.project.samples(count)
        version.project.configure(threshold={"min_psnr": 1}, **small)
        version.python("-m", "pytest", "benchmarks", "-n2")

    def cpu_seconds(version: Version, cases: int) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        version.project.samples(cases)
        assert f"{cases} reused" in version.python("-m", "pytest", "benchmarks", "-q")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    def rounds() -> list[list[float]]:
        return [[cpu_seconds(version, cases) for version in versions for cases in (1, count)] for _ in range(15)]

    old_one, old_all, new_one, new_all = map(median, zip(*benchmark.pedantic(rounds, rounds=1), strict=True))
    old_case, new_case = (old_all - old_one) / (count - 1), (new_all - new_one) / (count - 1)
    say(
        f"A finished run of {count} cases on {imports}, in CPU time: {commit} {old_all:.2f} s, memtax {new_all:.2f} s: "
        f"{new_all / old_all:.2f}× (target {target}×). "
        f"One reused case: {old_case * 1e3:.1f} ms, {new_case * 1e3:.1f} ms: {new_case / old_case:.2f}× (target 1.2×)."
    )
    assert new_all <= target * old_all and new_case <= 1.2 * old_case


@pytest.mark.gpu
@pytest.mark.usefixtures("cuda")
def test_a_suite_on_a_gpu(
    benchmark: BenchmarkFixture,
    say: Say,
    versions: tuple[Version, Version],
    videos: list[Path],
    reference: Path,
    tmp_path: Path,
) -> None:
    config, gpus = write_imported(tmp_path, 16, videos, reference), os.environ.get("CUDA_VISIBLE_DEVICES")
    ratio, words = speed_up(benchmark, *versions, suite(config, 8, gpus), rounds=1)
    say(
        f"A suite of 6 methods × 16 clips on a GPU, -n 8, {thread_share()} cores: {words} (target 0.8×), "
        f"or {96 * FRAMES / versions[1].seconds[0]:.0f} pairs a second."
    )
    assert_same_results(*versions, 96, "cuda")
    assert 1 / ratio <= 1.25
