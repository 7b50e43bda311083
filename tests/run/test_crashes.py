"""Runs that are killed, or that run out of disk."""

import json
import random
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from memtax.media.read import count_frames
from memtax.store.digests import Digests
from memtax.store.layout import read_results
from memtax.store.schema import Generation
from memtax.store.videos import CaseVideos
from tests.support.project import ROOT, Project

SAMPLES = 20
# pytest-benchmark would switch the killer's tracing off during a rollout.
PLUGINS = ["-p", "killer", "-p", "no:benchmark"]


@pytest.mark.slow
def test_twenty_kills_lose_nothing(project, tmp_path):
    calm = Project(tmp_path / "calm")
    for each in (calm, project):
        each.samples(SAMPLES)
        shutil.copy(ROOT / "tests/support/killer.py", each.folder)
    calm.run(*PLUGINS)
    steps = json.loads((calm.folder / "steps.json").read_text())
    expected = {row["sample"]: float(row["ssim"]) for row in calm.summary(name="per_sample.csv")}

    # Each run is the rerun of the one before, and gets no further than its second new sample.
    rng = random.Random(4)
    phases = rng.sample(["generation", "encoding", "scoring", "storing"] * 4, 16)
    moments = [f"{phase}:{rng.randint(1, 2 * steps[phase] // SAMPLES)}" for phase in phases]
    moments += [f"summary:{rng.randint(1, steps['summary'] // 2)}", "csv:1", "csv:2"]
    moments += [f"summary:{rng.randint(1, steps['summary'] // 2)}"]
    assert len(moments) == 20

    for moment in [*moments, None]:
        finished = {path.parent.name for path in project.out.glob("res_*/*/video.mp4")}
        started = len(project.events("start"))
        project.run(*PLUGINS, status=-9 if moment else 0, KILL_AT=moment)
        assert not finished & {f"OV_{event['prompt']}" for event in project.events("start")[started:]}, moment
        for video in project.out.glob("res_*/*/video.mp4"):
            assert video.parent.name in finished or count_frames(video) == 162, moment
        if (project.sample().parent / "manifest.json").exists():
            assert all(result.ssim == expected[name] for name, result in read_results(project.out)[0].results.items())
    assert project.csvs() == calm.csvs()
    assert not list(project.out.rglob("superseded"))


def test_a_kill_at_any_step_of_replacing_a_video_keeps_both(project, monkeypatch):
    project.samples(1)
    project.run()
    project.configure(seed=1)
    project.run()
    old = Generation.read(next(project.sample().glob("superseded/*.generation.json")))
    new = Generation.read(project.sample() / "generation.json")

    class Killed(BaseException):
        pass

    def whole_video(videos, wanted):
        found = (pair for pair in videos.recorded() if pair[1].generation_key == wanted.generation_key)
        return next((pair for pair in found if videos.is_whole(*pair)), None)

    for last_step in range(100):
        folder = Path(shutil.copytree(project.sample(), project.folder / f"copy{last_step}"))
        videos, left = CaseVideos(folder, Digests(project.out, print)), [last_step]

        def dying(real, left=left):
            def step(*arguments):
                left[0] -= 1
                if left[0] < 0:
                    raise Killed
                return real(*arguments)

            return step

        with monkeypatch.context() as patch:
            for name in ("rename", "replace", "unlink"):
                patch.setattr(Path, name, dying(getattr(Path, name)))
            try:
                videos.make_current(*whole_video(videos, old))
                break
            except Killed:
                pass
        assert whole_video(videos, old) and whole_video(videos, new)
    assert 4 <= last_step < 99


@pytest.fixture
def one_large_sample(project):
    project.samples(3)
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (288, 384, 3), dtype=np.uint8)).save(
        project.folder / "s1.png"
    )
    project.configure(lossless=True, metrics=["psnr"])
    return project


def test_a_quota_fails_the_sample_that_does_not_fit(one_large_sample):
    project = one_large_sample
    with (project.folder / "conftest.py").open("a") as file:
        file.write("import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))\n")
    ran = project.run(status=1)
    assert "The disk or quota is full" in ran
    assert "Traceback" not in ran
    assert [row["sample"] for row in project.summary(name="per_sample.csv")] == ["OV_s0", "OV_s2"]
    assert not list(project.sample("OV_s1").glob("*.mp4")) + list(project.out.rglob("*.partial"))


@pytest.mark.slow
def test_a_full_disk_keeps_what_is_finished_and_stops_spending_gpu_time(one_large_sample):
    project = one_large_sample
    project.out.mkdir()
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size=400k tmpfs {shlex.quote(str(project.out))}"
    if not shutil.which("unshare") or subprocess.run([*private, mount], capture_output=True).returncode:
        pytest.skip("needs to mount a small tmpfs in a private namespace")
    script = f"{mount}; {shlex.quote(sys.executable)} -m pytest benchmarks; status=$?; cp -r results kept; exit $status"
    ran = project.finish(project.spawn([*private, script]), 1)
    assert "No space left on device). The disk or quota is full" in ran
    assert "the disk is full, so no GPU time was spent" in ran
    assert "Traceback" not in ran
    assert "2 generated, 0 scored from existing videos, 1 reused" in project.run("--memtax-out=kept")
    assert [event["prompt"] for event in project.events("start")] == ["s0", "s1", "s1", "s2"]


def test_a_result_that_cannot_be_stored_fails_its_case(project):
    project.configure(metrics=["psnr"])
    (project.sample() / "metrics.json").mkdir(parents=True)
    ran = project.run("-n1", status=1)
    assert "metrics.json: cannot write" in ran.failures()["test_case[toy-OV_s0]"]
    assert project.summary()[0]["scored"] == "1"
    assert (project.sample() / "video.mp4").exists()


# As Slurm does at the time limit, it sends SIGTERM to all of the run's processes.
CUT_SHORT = """
import os, signal, time
from toy_model import Toy

class CutShort(Toy):
    def rollout(self, request):
        if request.prompt == "s1" and os.path.exists("cut"):
            for group in (int(os.environ["MEMTAX_RUN_PID"]), 0):
                os.killpg(group, signal.SIGTERM)
            time.sleep(600)
        yield from super().rollout(request)
"""


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_regeneration_that_sigterm_cuts_short_resumes(project, workers):
    project.samples(3)
    (project.folder / "cut_short.py").write_text(CUT_SHORT)
    with (project.folder / "conftest.py").open("a") as file:
        file.write("import os\nos.environ['MEMTAX_RUN_PID'] = str(os.getpgrp())\n")
    project.configure({"adapter": "cut_short.py:CutShort", "ignore": ["cut"]}, metrics=["psnr"])
    project.run()
    (project.folder / "events.jsonl").unlink()
    (project.folder / "cut").touch()
    project.run("--memtax-regenerate", workers, status=-signal.SIGTERM)
    (project.folder / "cut").unlink()
    project.run("--memtax-regenerate")
    assert [event["prompt"] for event in project.events("start")] == ["s0", "s1", "s2"]
    assert "3 generated" in project.run("--memtax-regenerate")
