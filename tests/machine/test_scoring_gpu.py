"""Scoring on a real GPU that others are using. tests/metrics/engine/test_gpu_kernels.py compares its numbers."""

import json
import subprocess
import sys

import pytest

from memtax.machine.devices import gpu_memory
from memtax.run.steps.scorer import SCORING_GIB
from tests.machine.test_real_gpus import real_gpus
from tests.support.project import Project, clip

pytestmark = pytest.mark.gpu

HOG = """
import sys, torch
taken = torch.empty(torch.cuda.mem_get_info()[0] - int(sys.argv[1]) * 2**20, dtype=torch.uint8, device="cuda")
print("full", flush=True)
sys.stdin.read()
"""
ON_THE_SECOND_GPU = """
import numpy, torch, memtax
from memtax.metrics.kernels.libraries import empty_gpu_cache
frames, truth = numpy.random.default_rng(0).integers(0, 256, (2, 12, 48, 64, 3), numpy.uint8)
memtax.score(frames, truth, device="cuda:1", camera=True)
empty_gpu_cache("cuda:1")
print([torch._C._cuda_hasPrimaryContext(index) for index in (0, 1)])
"""
FULL_HD = """
import numpy, sys, memtax
truth = numpy.random.default_rng(0).integers(0, 256, (64, 1080, 1920, 3), numpy.uint8)
memtax.score(truth[:, :480, :832], truth, device="cuda")
print("scored", flush=True)
sys.stdin.read()
"""


def scored(folder, gpu):
    project = Project(folder)
    clip(folder / "data/Real/001/001.mp4", 12, 1)
    clip(folder / "made/001.mp4", 12, 2)
    project.configure(data={"memobench": "data"}, methods={"a": {"videos": "made"}}, metrics=None)
    ran = project.run(CUDA_VISIBLE_DEVICES=gpu)
    return ran, json.loads((project.out / "res_memobench_a/001/metrics.json").read_text())


def test_a_full_gpu_fails_no_case(tmp_path, alexnet, monkeypatch):
    (gpu,) = real_gpus(1)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpu)
    ran, expected = scored(tmp_path / "free", gpu)
    assert "scoring on the CPU" not in ran and expected["provenance"]["environment"]["device"].startswith("cuda:0")
    # No room for CUDA to start, and then none for a batch. Either way the run chooses the CPU.
    for spare_mib in ("64", "800"):
        command = [sys.executable, "-c", HOG, spare_mib]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as hog:
            assert hog.stdout.readline() == b"full\n"
            _, found = scored(tmp_path / spare_mib, gpu)
        assert found["provenance"]["environment"]["device"] == "cpu"
        assert found["lpips"] == pytest.approx(expected["lpips"], abs=1e-5)


def test_scoring_on_the_second_gpu_takes_no_memory_on_the_first(alexnet, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(real_gpus(2)))
    command = [sys.executable, "-W", "error:scoring on the CPU", "-c", ON_THE_SECOND_GPU]
    assert subprocess.check_output(command, text=True).strip() == "[False, True]"


def test_a_worker_fits_in_the_share_that_it_is_given(alexnet, monkeypatch):
    (gpu,) = real_gpus(1)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpu)
    _, free_before = gpu_memory(gpu)
    command = [sys.executable, "-W", "error:scoring on the CPU", "-c", FULL_HD]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        assert worker.stdout.readline() == b"scored\n"
        _, free = gpu_memory(gpu)
    assert 1 < free_before - free <= SCORING_GIB
