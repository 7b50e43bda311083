"""Running a real upstream pipeline with tiny random weights, the way that users run it."""

import functools
import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from memtax.config import read_config
from memtax.core.protocol import TASKS
from memtax.datasets.casm.suite import list_casm
from memtax.datasets.demo import ensure_demo
from memtax.datasets.memobench.suite import list_memobench
from memtax.machine.session import Session
from memtax.machine.slots import Slots
from memtax.models import needs
from memtax.models.catalog import built_in_class
from memtax.run.spec.method import resolve_method
from memtax.store.layout import read_results
from tests.support.project import ROOT, clean_environment, to_toml


@dataclass(frozen=True)
class Checkout:
    repo: Path
    python: str


def checkout(name):
    prefix = f"MEMTAX_{name.upper()}"
    if not os.environ.get(f"{prefix}_REPO"):
        pytest.skip(f"needs a checkout of {name}: set {prefix}_REPO and {prefix}_PYTHON (docs/development.md)")
    python = Path(os.environ.get(f"{prefix}_PYTHON", sys.executable))
    return Checkout(Path(os.environ[f"{prefix}_REPO"]).absolute(), str(python.absolute()))


@functools.cache
def _sees_cuda(python):
    asked = subprocess.run([python, "-c", "import torch; assert torch.cuda.is_available()"], capture_output=True)
    return asked.returncode == 0


def _write_config(folder, name, adapter, checkout, options, keys):
    if keys.get("gpus") == 1 and not _sees_cuda(checkout.python):
        pytest.skip(f"needs a GPU that the torch of {checkout.python} can use")
    folder.mkdir(parents=True, exist_ok=True)
    method = {"adapter": adapter, "repo": checkout.repo, "python": checkout.python, "gpus": 0, "options": options}
    config = {"metrics": ["psnr", "ssim"], "data": {"demo": True}, "methods": {name: method | keys}}
    (folder / "memtax.toml").write_text(to_toml(json.loads(json.dumps(config, default=str))))
    return folder / "memtax.toml"


def run_suite(tmp_path, name, *, adapter, checkout, options, **keys):
    """One demo case each of A, OV, D and MemoBench through `pytest benchmarks`, twice. Returns their results.

    Real libraries read caches and environment variables as they load. None of that may look like a changed model.
    """
    assert name.startswith("tiny-"), "a stand-in never takes a baseline's name"
    config = _write_config(tmp_path, name, adapter, checkout, options, keys)
    data = ensure_demo(tmp_path / "results/.memtax/demo-data")
    samples = list_casm(data.casm, data.casm_samples).samples + list_memobench(data.memobench).samples
    ids = [next(sample.id for sample in samples if sample.mode == mode) for mode in ("A", "OV", "D", "real")]
    command = [sys.executable, "-m", "pytest", "benchmarks", "-p", "no:cacheprovider", "--benchmark-disable"]
    command += [f"--memtax-config={config}", f"--memtax-sample={','.join(ids)}"]
    devices = os.environ.get("CUDA_VISIBLE_DEVICES", "0") if keys.get("gpus") else ""
    environment = clean_environment(CUDA_VISIBLE_DEVICES=devices)

    def run():
        """When each video was written."""
        ran = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        print(ran.stdout)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return {video: video.stat().st_mtime_ns for video in tmp_path.glob("results/res_*/**/*.mp4")}

    videos = run()
    assert len(videos) == len(ids)
    assert run() == videos, "the second run generated again"
    results = [result for stored in read_results(tmp_path / "results") for result in stored.results.values()]
    assert {result.mode: result.frames for result in results} == {m: TASKS[m].frames for m in ("A", "OV", "D", "real")}
    return results


def rollouts(tmp_path, adapter, checkout, options, requests, environment=None, **keys):
    """The frames of each request, from one model process. `environment` is filled with what the process records."""
    file = _write_config(tmp_path, "tiny", adapter, checkout, options, keys)
    model = resolve_method("tiny", read_config(file).methods["tiny"], file).launcher()
    session, videos = Session(), []
    try:
        with Slots(session.folder, tmp_path / "logs", 1, print).take(model, lambda: None) as process:
            for request in requests:
                pieces = []
                rollout = process.rollout(model, request, pieces.append)
                videos.append(np.concatenate(pieces))
    finally:
        session.close()
    if environment is not None:
        environment.update(rollout.environment)
    return videos


def check_placements(tmp_path, name, adapter, checkout, options, request, gpus):
    """On simulated GPUs that bring out every placement: the same frames, which follow the request and repeat."""
    start = replace(request, camera_to_world=request.camera_to_world[:38])
    mirrored = replace(start, camera_to_world=np.linalg.inv(start.camera_to_world))
    requests = [start, mirrored, replace(start, prompt="the other way"), request, start]
    allowed = needs.placements(built_in_class(name), options, gpus=1, frames=request.num_frames)
    sizes = {needs.choose(allowed, gib - 0.5).name: gib for gib in (80, 48, 40, 36, 24, 16)}
    assert list(sizes) == [one.name for one in allowed]
    videos = []
    for placement, gib in sizes.items():
        recorded = {}
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TINY_FREE_GIB", str(gib - 0.5))
            videos.append(rollouts(tmp_path / str(gib), adapter, checkout, options, requests, recorded, gpus=gpus))
        assert recorded["placement"] == placement
        assert ("gpu" in recorded) == bool(gpus)
        assert all(map(np.array_equal, videos[-1], videos[0])), placement
    first, turned, reworded, whole, again = videos[0]
    assert whole.std(axis=(1, 2, 3)).min() > 1
    assert np.array_equal(first, again)
    assert not np.array_equal(first, turned)
    assert not np.array_equal(first, reworded)
