"""Which device a run scores on. The GPUs here are stand-ins: the first is full, and the second fails when used."""

import json
import os
from uuid import uuid4

import pytest

from tests.support.nvidia_smi import FakeGpu, install
from tests.support.project import clip

BROKEN_CUDA = """
import contextlib, json, torch

current, usual_empty = ["cuda:0"], torch.empty  # A thread starts on the first GPU.

def note(event, device):
    with open("events.jsonl", "a") as file:
        print(json.dumps({"event": event, "device": device}), file=file)

@contextlib.contextmanager
def use(device):
    current.append(device)
    yield
    current.pop()

def empty(*size, device=None, **options):
    if str(device).startswith("cuda"):
        note("tried", device)
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
    return usual_empty(*size, device=device, **options)

torch.empty, torch.cuda.device = empty, use
torch.cuda.device_count = lambda: 2
torch.cuda.is_available = torch.cuda.is_initialized = lambda: True
torch.cuda.empty_cache = lambda: note("emptied", current[-1])
"""


def test_a_gpu_that_cannot_work_is_tried_once_named_once_and_emptied(project, weights):
    folder, samples = project.folder, ("001", "002", "003")
    install(folder / "bin", FakeGpu(f"GPU-{uuid4()}", free=0), FakeGpu(f"GPU-{uuid4()}"))
    (folder / "broken_cuda.py").write_text(BROKEN_CUDA)
    for name in samples:
        clip(folder / f"data/Real/{name}/{name}.mp4", 8)
        clip(folder / f"made/{name}.mp4", 8)
    small = {"profile": "own", "profiles": {"own": {"size": "native"}}}
    project.configure(data={"memobench": "data"}, methods={"a": {"videos": "made"}}, metrics=["lpips"], **small)
    environment = {"CUDA_VISIBLE_DEVICES": "0,1", "PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
    ran = project.run("-pbroken_cuda", MEMTAX_ALEXNET=str(weights), **environment)

    assert [event["device"] for event in project.events("tried")] == ["cuda:1"]
    assert ran.text.count("cuda:1 failed: CUDA error: no kernel image") == 1, ran
    for name in samples:
        result = json.loads((project.out / f"res_memobench_a/{name}/metrics.json").read_text())
        assert (result["provenance"]["environment"]["device"], result["lpips"]) == ("cpu", pytest.approx(0))
    # After the failure, and again after the pass.
    assert [event["device"] for event in project.events("emptied")] == ["cuda:1", "cuda:1"]
