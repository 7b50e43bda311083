"""Running a real upstream pipeline with tiny random weights, the way that users run it."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from memtax.config import read_config
from memtax.core.protocol import TASKS
from memtax.datasets.casm.suite import list_casm
from memtax.datasets.demo import ensure_demo
from memtax.datasets.memobench.suite import list_memobench
from memtax.run.method import resolve_method
from memtax.runtime.session import Session
from memtax.runtime.slots import Slots
from memtax.store.layout import read_results
from tests.suite.project import ROOT, clean_environment, to_toml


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


def _write_config(folder, name, adapter, checkout, options, keys):
    folder.mkdir(parents=True, exist_ok=True)
    method = {"adapter": adapter, "repo": checkout.repo, "python": checkout.python, "gpus": 0, "options": options}
    config = {"metrics": ["psnr", "ssim"], "data": {"demo": True}, "methods": {name: method | keys}}
    (folder / "memtax.toml").write_text(to_toml(json.loads(json.dumps(config, default=str))))
    return folder / "memtax.toml"


def run_suite(tmp_path, name, *, adapter, checkout, options, **keys):
    """One demo case each of A, OV, D and MemoBench through `pytest benchmarks`. Returns their results."""
    assert name.startswith("tiny-"), "a stand-in never takes a baseline's name"
    config = _write_config(tmp_path, name, adapter, checkout, options, keys)
    data = ensure_demo(tmp_path / "results/.memtax/demo-data")
    samples = list_casm(data.casm, data.casm_samples).samples + list_memobench(data.memobench).samples
    ids = [next(sample.id for sample in samples if sample.mode == mode) for mode in ("A", "OV", "D", "real")]
    command = [sys.executable, "-m", "pytest", "benchmarks", "-p", "no:cacheprovider", "--benchmark-disable"]
    command += [f"--memtax-config={config}", f"--memtax-sample={','.join(ids)}"]
    environment = clean_environment(CUDA_VISIBLE_DEVICES=",".join(map(str, range(keys.get("gpus", 0)))))
    ran = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    print(ran.stdout)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    results = [result for stored in read_results(tmp_path / "results") for result in stored.results.values()]
    assert {result.mode: result.frames for result in results} == {m: TASKS[m].frames for m in ("A", "OV", "D", "real")}
    return results


def rollouts(tmp_path, adapter, checkout, options, requests, **keys):
    """The frames of each request, from one model process. With `gpus`, set CUDA_VISIBLE_DEVICES first."""
    file = _write_config(tmp_path, "tiny", adapter, checkout, options, keys)
    model = resolve_method("tiny", read_config(file).methods["tiny"], file).model()
    session, videos = Session(), []
    try:
        with Slots(session.folder, tmp_path / "logs", 1, print).take(model, lambda: None) as process:
            for request in requests:
                pieces = []
                process.rollout(model, request, pieces.append)
                videos.append(np.concatenate(pieces))
    finally:
        session.close()
    return videos
