"""memtax doctor and memtax init."""

import json
import os
import shutil
import sys
from types import SimpleNamespace

import pytest

import memtax
from memtax.models.worldkv import WorldKV
from tests.support import nvidia_smi
from tests.support.datasets import put
from tests.support.project import TOY, clip


def faults(project, *methods):
    found = memtax.doctor(project.folder / "memtax.toml", methods)
    return {
        topic: " ".join(f.text for f in found if (f.topic, f.level) == (topic, "fault"))
        for topic in {f.topic for f in found if f.level == "fault"}
    }


def test_a_sound_project_has_no_faults_and_nothing_loads(project):
    assert "No faults found" in project.memtax("doctor")
    assert not project.events()
    project.configure({"gpus": 1})
    assert "1 fault found" in project.memtax("doctor", status=1)


def test_every_fault_is_found_in_one_pass_with_its_fix(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5")
    monkeypatch.setenv("MEMTAX_ALEXNET", str(project.folder / "s0.png"))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    (project.folder / "s1.png").unlink()
    (project.folder / "needs.py").write_text("import flashy_attention")
    clip(project.folder / "videos/OV_s0.mp4", 10)
    methods = {
        "fine": TOY,
        "big": TOY | {"gpus": 2},
        "python": TOY | {"python": "env/bin/python"},
        "not_python": TOY | {"python": shutil.which("false")},
        "imports": TOY | {"adapter": "needs.py:Model"},
        "option": TOY | {"options": {"pauze": 1}},
        "watched": TOY | {"watch": ["gone"]},
        "made": {"videos": "videos"},
    }
    project.configure(methods=methods, metrics=["lpips"], threshold={"mode": "D", "max_lpips": 1})
    expected = {
        "LPIPS": "Set MEMTAX_ALEXNET",
        "casm": "s1.png",
        "gates": "can match nothing",
        "disk": "Free some space",
        "big": "needs 2 GPUs, but CUDA_VISIBLE_DEVICES=5 allots 1",
        "python": "is not a program",
        "not_python": "Python 3.10 or later",
        "imports": f"{sys.executable} cannot import the adapter (No module named 'flashy_attention')",
        "option": "Did you mean 'pause'?",
        "watched": "gone does not exist",
        "casm/made": "has 10 frames, but this task needs 162",
    }
    found = faults(project)
    assert set(found) == set(expected)
    for topic, words in expected.items():
        assert words in found[topic]
    assert "Did you mean 'fine'?" in faults(project, "fien")["config"]


@pytest.mark.slow
def test_a_baseline_is_checked_for_its_checkout_and_imports(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    project.configure(methods={"worldkv": {"repo": "nowhere", "options": {"checkpoint": "ckpt"}}})
    found = faults(project)["worldkv"]
    for words in ("there is no folder", "needs 4 GPUs", "cannot import flash_attn", "sees 0 of the 4 GPUs"):
        assert words in found


def test_init_keeps_a_projects_own_files(tmp_path):
    own = {"conftest.py": "mine = 1\n", "pyproject.toml": "[tool.pytest.ini_options]\n"}
    for name, text in own.items():
        (tmp_path / name).write_text(text)
    written = memtax.init(tmp_path)
    assert tmp_path / "benchmarks/conftest.py" in written
    assert not (tmp_path / "pytest.ini").exists()
    assert {name: (tmp_path / name).read_text() for name in own} == own
    assert memtax.init(tmp_path) == []

    (tmp_path / "fixtures/demo.toml").write_text("# edited")
    assert memtax.init(tmp_path) == []
    assert (tmp_path / "fixtures/demo.toml").read_text() == "# edited"

    other = put(tmp_path / "new/fixtures/demo.toml", "# theirs")
    with pytest.raises(memtax.MemtaxError, match="exists with other content"):
        memtax.init(tmp_path / "new")
    assert other.read_text() == "# theirs"


def test_the_public_functions_exist():
    assert all(callable(getattr(memtax, name)) for name in memtax.__all__)


def test_a_baseline_is_held_against_its_shards_and_this_machine(project, tmp_path):
    paths = [f"repo/{name}" for name in WorldKV.description.repo_files]
    for name in (*paths, *(f"ckpt/{name.replace('*', 'one')}" for name in WorldKV.description.paths["checkpoint"])):
        put(project.folder / name, "")
    index = {"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}}
    put(project.folder / "ckpt/lingbot_world_fast/model.safetensors.index.json", json.dumps(index))
    options = {"checkpoint": "ckpt", "bank_on_gpu": True}
    # With no interpreter, no time goes on importing torch.
    project.configure(methods={"worldkv": {"repo": "repo", "options": options, "python": shutil.which("false")}})
    nvidia_smi.install(tmp_path, *(nvidia_smi.FakeGpu(f"GPU-{index}", 24 * 1024, 24 * 1024) for index in range(4)))
    machine = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": None, "SLURM_MEM_PER_NODE": "8192"}
    ran = project.memtax("doctor", status=1, **machine)
    assert "lacks 1 of its 2 files: two.safetensors" in ran
    assert "on each GPU, which has 24" in ran and "of host memory, and there are 8" in ran
