"""What a finished run costs to run again: `pytest speed/test_reuse.py` on an idle machine."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import pytest
from PIL import Image
from pytest_benchmark.fixture import BenchmarkFixture

from tests.support.project import Project

Say = Callable[[str], None]


def finished(folder: Path, count: int) -> Project:
    """OV samples whose images lie in one folder, and are large enough for their digests to be remembered."""
    project, noise = Project(folder), np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8)
    (folder / "images").mkdir()
    for index in range(count):
        Image.fromarray(np.roll(noise, index)).save(folder / f"images/{index}.png")
    lines = (json.dumps({"mode": "OV", "image": f"images/{index}.png", "prompt": "A wall"}) for index in range(count))
    (folder / "samples.jsonl").write_text("\n".join(lines))
    small = {"profile": "small", "profiles": {"small": {"size": [16, 16]}}}
    project.configure(methods={"freeze": {"options": {"max_side": 16}}}, threshold={"min_psnr": 1}, **small)
    assert project.start("-n", "2", "-q", "--tb=no").communicate()[0].count(f"{count} generated")
    return project


def test_a_reused_case_costs_the_same_among_many(benchmark: BenchmarkFixture, say: Say, tmp_path: Path) -> None:
    projects = {count: finished(tmp_path / str(count), count) for count in (1, 300, 3000)}

    def seconds(count: int) -> float:
        started = time.perf_counter()
        assert f"{count} reused" in projects[count].run("-q")
        return time.perf_counter() - started

    times = benchmark.pedantic(lambda: {count: min(seconds(count) for _ in range(3)) for count in projects}, rounds=1)
    few, many = ((times[count] - times[1]) / (count - 1) for count in (300, 3000))
    say(
        f"A reused case: {few * 1e3:.1f} ms among 300, {many * 1e3:.1f} ms among 3,000: {many / few:.2f}× (target 1.3×)"
    )
    assert many / few <= 1.3


@pytest.mark.parametrize(
    ("suffix", "table", "action"),
    [(".txt", {}, "fail"), (".yaml", {}, "fail"), (".py", {}, "generate"), (".txt", {"watch": ["parts"]}, "generate")],
    ids=["data", "configs", "code", "watched"],
)
def test_planning_with_many_changed_files(
    benchmark: BenchmarkFixture, say: Say, tmp_path: Path, suffix: str, table: dict, action: str
) -> None:
    project, samples = Project(tmp_path / "project"), 20
    files = [project.folder / f"parts/part{index}{suffix}" for index in range(1500)]
    files[0].parent.mkdir()
    model = project.folder / "toy_model.py"
    model.write_text(f"import glob\n[open(file).read() for file in glob.glob('parts/*')]\n{model.read_text()}")
    project.samples(samples)
    project.configure(table, profile="small", profiles={"small": {"size": [16, 16]}})

    def write(version: int) -> None:
        for index, file in enumerate(files):
            file.write_text("".join(f"size_{line}: {index}.{version}\n" for line in range(20)))

    def seconds(version: int, expected: str) -> float:
        write(version)
        started = time.perf_counter()
        process = project.spawn([sys.executable, "-m", "memtax", "plan", "--json"])
        steps = json.loads(process.communicate()[0].splitlines()[-1])["steps"]
        assert [step["action"] for step in steps] == [expected] * samples
        return time.perf_counter() - started

    write(0)
    project.run()
    times = benchmark.pedantic(lambda: [(seconds(0, "reuse"), seconds(1, action)) for _ in range(5)], rounds=1)
    same, changed = map(median, zip(*times, strict=True))
    say(f"plan, 1,500 {suffix} files: {same:.2f} s, and changed {changed:.2f} s: {changed / same:.2f}× (target 2×)")
    assert changed <= 2 * same
