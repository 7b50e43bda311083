"""Slots, two runs and out-of-memory on real GPUs, with real torch. They need GPUs that nothing else is using."""

import functools
import json
import subprocess
import sys

import pytest

from memtax.machine.devices import allotted_gpus, gpu_identity
from tests.support.project import Project, wait_until

pytestmark = pytest.mark.gpu

MODEL = """
import os, torch
from toy_model import Toy

class OnGpu(Toy):
    def __init__(self, device, share=0.05, greedy_for=None, **options):
        self.device, self.greedy_for = torch.device(device), greedy_for
        torch.cuda.set_device(self.device.index or 0)
        self.total = torch.cuda.mem_get_info()[1]
        self.weights = self.allocate(share)
        if "RANK" in os.environ:
            torch.distributed.init_process_group("nccl")
        super().__init__(device, **options)

    def allocate(self, share):
        return torch.empty(int(share * self.total), dtype=torch.uint8, device=self.device)

    def rollout(self, request):
        if request.prompt == self.greedy_for:
            self.allocate(2)
        for frames in super().rollout(request):
            frames = torch.from_numpy(frames).to(self.device)
            if torch.distributed.is_initialized():
                torch.distributed.all_reduce(frames, torch.distributed.ReduceOp.MAX)
            yield frames.permute(0, 3, 1, 2) / 127.5 - 1
"""
HOG = """
import sys, torch
taken = torch.empty(int(0.9 * torch.cuda.mem_get_info()[0]), dtype=torch.uint8, device="cuda")
print("full", flush=True)
sys.stdin.read()
"""


@functools.cache
def has_cuda():
    code = "import torch; assert torch.cuda.is_available()"
    return bool(allotted_gpus()) and subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def real_gpus(count):
    if len(allotted_gpus()) < count or not has_cuda():
        pytest.skip(f"needs CUDA, and {count} of its GPUs")
    return allotted_gpus()[:count]


def project_in(folder, samples, gpus=1, **options):
    project = Project(folder)
    project.samples(samples)
    (folder / "on_gpu.py").write_text(MODEL)
    table = {"adapter": "on_gpu.py:OnGpu", "gpus": gpus, "torchrun": gpus > 1, "output_range": [-1, 1]}
    project.configure(table | {"options": options})
    return project


def test_workers_share_one_copy_and_its_peak_is_recorded(tmp_path):
    (gpu,) = real_gpus(1)
    project = project_in(tmp_path, 6, share=0.6, pause=0.1)
    project.run("-n3", CUDA_VISIBLE_DEVICES=gpu)
    assert len(project.events("load")) == 1
    turns = [event["event"] for event in project.events() if event["event"] != "load"]
    assert turns == ["start", "end"] * 6
    result = project.metrics()
    assert result["timings"]["peak_gpu_bytes"] > 2**30 and result["psnr"] > 25
    assert {"model gpu", "model torch"} <= result["provenance"]["environment"].keys()
    # CUDA opens devices, drivers and caches, and none of those is a file of the model's.
    loaded = json.loads((project.sample() / "generation.json").read_text())["loaded"]
    assert [name for name in loaded if not name.startswith(("package ", "variable"))] == [
        "code:on_gpu.py",
        "code:toy_model.py",
    ]


def test_a_second_run_waits_for_the_gpu(tmp_path):
    (gpu,) = real_gpus(1)
    first, second = (project_in(tmp_path / name, 3, share=0.6, pause=pause) for name, pause in (("a", 4), ("b", 0)))
    running = first.start(CUDA_VISIBLE_DEVICES=gpu)
    wait_until(lambda: first.events("load"))
    ran = second.run(CUDA_VISIBLE_DEVICES=gpu_identity(gpu), TMPDIR=str(tmp_path))
    first.finish(running)
    assert "which another run is using" in ran
    assert second.events("load")[0]["time"] > first.events("end")[-1]["time"]


def test_a_sample_that_runs_out_of_memory_fails_alone(tmp_path):
    (gpu,) = real_gpus(1)
    project = project_in(tmp_path, 3, share=0.6, greedy_for="s1")
    failures = project.run(status=1, CUDA_VISIBLE_DEVICES=gpu).failures()
    assert list(failures) == ["test_case[toy-OV_s1]"]
    assert "OutOfMemoryError" in failures["test_case[toy-OV_s1]"]
    assert project.summary()[0]["scored"] == "2"


def test_a_gpu_that_is_full_is_left_out(tmp_path, monkeypatch):
    full, free = real_gpus(2)
    project = project_in(tmp_path, 3, share=0.3)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", full)
    with subprocess.Popen([sys.executable, "-c", HOG], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as hog:
        assert hog.stdout.readline() == b"full\n"
        ran = project.run(CUDA_VISIBLE_DEVICES=f"{full},{free}")
    assert f"GPU {full} is left out" in ran
    assert {event["gpus"] for event in project.events("start")} == {free}


def test_two_ranks_pass_the_trial_and_then_start_their_own_group(tmp_path):
    pair = ",".join(real_gpus(2))
    project = project_in(tmp_path, 2, gpus=2)
    project.run(CUDA_VISIBLE_DEVICES=pair)
    assert sorted(event["device"] for event in project.events("load")) == ["cuda:0", "cuda:1"]
