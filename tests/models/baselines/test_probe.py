"""The probe in an interpreter of its own, over a checkout and libraries made of empty files."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from memtax.models.catalog import BASELINES, built_in_class
from memtax.models.process import probe
from memtax.models.process.wire import Launch
from tests.models.baselines import stand_ins
from tests.models.baselines.recorder import Recorder

SUBCLASS = "from memtax.models.worldkv import WorldKV\nclass Mine(WorldKV): pass\n"
TORCH = "import types\n__version__ = '0'\ncuda = types.SimpleNamespace(device_count=lambda: 1)\n"
NO_DRIVER = "raise RuntimeError('Found no NVIDIA driver')"


def faults(folder, wan, *, gpus=1, flash="flash_attn_interface"):
    libraries = [name for name in built_in_class("worldkv").description.imports if " or " not in name]
    for name, text in {**dict.fromkeys([*libraries, flash], ""), "torch": TORCH, "mine": SUBCLASS}.items():
        (folder / f"{name}.py").write_text(text)
    (folder / "repo").mkdir()
    (folder / "repo/wan.py").write_text(wan)
    options = {"checkpoint": "absent"}
    Launch(f"{folder}/mine.py:Mine", [str(folder)], str(folder / "repo"), options, gpus, 0, []).write(folder)
    subprocess.run([sys.executable, Path(probe.__file__).with_name("entry.py"), "probe", folder], check=True)
    assert not (folder / "repo/__pycache__").exists()
    return json.loads((folder / "probe").read_text())["faults"]


@pytest.mark.parametrize("flash", ["flash_attn", "flash_attn_interface"])
def test_either_flash_attention_will_do(tmp_path, flash):
    assert faults(tmp_path, "", flash=flash) == []


def test_a_subclass_needs_the_libraries_of_its_base(tmp_path):
    (fault,) = faults(tmp_path, "", flash="neither")
    assert "cannot import flash_attn or flash_attn_interface" in fault


def test_a_checkout_that_does_not_import_is_named_with_the_cause(tmp_path):
    (fault,) = faults(tmp_path, "import numpy; numpy.removed_long_ago")
    assert f"cannot import the code in {tmp_path / 'repo'} (AttributeError: " in fault


@pytest.mark.parametrize(("wan", "count"), [(NO_DRIVER, 1), ("import not_installed", 2)])
def test_without_its_gpus_only_a_missing_package_is_blamed_on_the_checkout(tmp_path, wan, count):
    found = faults(tmp_path, wan, gpus=4)
    assert len(found) == count
    assert "sees 1 of the 4 GPUs" in found[-1]


@pytest.mark.parametrize("name", BASELINES)
def test_each_baseline_imports_modules_that_its_adapter_uses(monkeypatch, tmp_path, name):
    up = Recorder(monkeypatch, tmp_path)
    adapter = getattr(stand_ins, name)(up, {})
    up.calls.clear()
    adapter.import_upstream(str(tmp_path), {"uni3c": str(tmp_path)})
    assert up.calls == []
