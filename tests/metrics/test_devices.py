"""Which device a run scores on. The GPU here is a name that fails when it is used."""

from contextlib import contextmanager

import pytest
import torch

from memtax.config import read_config
from memtax.machine import scoring_gpu
from memtax.metrics.engine import scoring
from memtax.run.context import Context
from memtax.run.steps.scorer import Scorer
from tests.support.project import Project, clip


@pytest.fixture
def emptied_on(monkeypatch):
    """The current device at each call of `empty_cache`. A thread starts on the first."""
    current, devices = ["cuda:0"], []

    @contextmanager
    def use(device):
        current.append(device)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", use)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: devices.append(current[-1]))
    return devices


def test_a_gpu_that_cannot_work_is_tried_once_named_once_and_emptied(tmp_path, weights, monkeypatch, emptied_on):
    tried, usual = [], scoring._pair_scorer

    def pair_scorer(settings):
        if settings.uses_gpu:
            tried.append(settings.device)
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return usual(settings)

    monkeypatch.setattr(scoring, "_pair_scorer", pair_scorer)
    monkeypatch.setattr(scoring_gpu, "_given_up", set())
    monkeypatch.setattr(scoring_gpu, "_torch_devices", lambda: {"cuda:1": "1"})
    monkeypatch.setattr(scoring_gpu, "_take", lambda *_: True)
    monkeypatch.setattr(scoring_gpu, "_has_room", lambda *_: True)
    project = Project(tmp_path)
    for name in ("001", "002", "003"):
        clip(tmp_path / f"data/Real/{name}/{name}.mp4", 8)
        clip(tmp_path / f"made/{name}.mp4", 8)
    small = {"profile": "own", "profiles": {"own": {"size": "native"}}}
    project.configure(data={"memobench": "data"}, methods={"a": {"videos": "made"}}, metrics=["lpips"], **small)
    file, said = tmp_path / "memtax.toml", []
    context = Context(file, read_config(file), said.append)
    cases = list(context.cases.values())
    scorer = Scorer(context, cases, 0, 1)
    results = [scorer.score(case, case.video(), None, just_generated=False) for case in cases]

    assert tried == ["cuda:1"] and "".join(said).count("cuda:1 failed: CUDA error: no kernel image") == 1
    assert [(one.provenance.environment["device"], one.lpips) for one in results] == [("cpu", pytest.approx(0))] * 3
    # After the failure, and again after the pass.
    assert emptied_on == ["cuda:1", "cuda:1"]
