"""Making the demo's data once, whoever asks and whatever interrupts."""

import subprocess
import sys
import time

import pytest

from memtax.core.errors import ConfigError
from memtax.core.files import WriteError
from memtax.datasets import demo as package
from memtax.datasets.demo import casm_files, ensure_demo, memobench_files

ENSURE = """
import sys
from pathlib import Path
from memtax.datasets.demo import ensure_demo
data = ensure_demo(Path(sys.argv[1]))
assert (data.memobench / "sam3_metadata" / "real_metadata.csv").exists()
print("rendered" if "numpy" in sys.modules else "found")
"""


def start(folder):
    return subprocess.Popen([sys.executable, "-c", ENSURE, folder], stdout=subprocess.PIPE, text=True)


def contents(folder):
    # A workbook holds the time at which it was saved.
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.suffix == ".xlsx" or hash(path.read_bytes()) for path in files}


@pytest.mark.slow
def test_after_a_kill_one_of_two_callers_renders_the_same_files(demo, tmp_path):
    with start(tmp_path) as victim:
        while victim.poll() is None and not any(tmp_path.glob("*/frames/*/0002.png")):
            time.sleep(0.05)
        victim.kill()
    assert victim.returncode == -9

    callers = [start(tmp_path), start(tmp_path)]
    assert sorted(caller.communicate()[0].strip() for caller in callers) == ["found", "rendered"]
    assert contents(tmp_path) == contents(demo.casm.parent)


@pytest.fixture
def renders(monkeypatch):
    """Replaces the slow writers, and lists their calls."""
    calls = []

    def write_casm(root, sample_list):
        calls.append(root)
        root.mkdir()
        sample_list.touch()

    monkeypatch.setattr(casm_files, "write_casm", write_casm)
    monkeypatch.setattr(memobench_files, "write_memobench", lambda root: root.mkdir())
    return calls


def test_a_new_version_replaces_the_old_and_leaves_other_files(renders, tmp_path, monkeypatch):
    stale, other = ensure_demo(tmp_path).casm / "stale.png", tmp_path / "notes.txt"
    stale.touch()
    other.touch()
    ensure_demo(tmp_path)
    assert len(renders) == 1

    monkeypatch.setattr(package, "DEMO_VERSION", package.DEMO_VERSION + 1)
    ensure_demo(tmp_path)
    assert (len(renders), stale.exists(), other.exists()) == (2, False, True)


def test_a_deleted_dataset_is_made_again(renders, tmp_path):
    ensure_demo(tmp_path).memobench.rmdir()
    assert ensure_demo(tmp_path).memobench.is_dir()


def test_a_real_dataset_in_the_folder_is_never_deleted(renders, tmp_path):
    real = tmp_path / "MemoBench" / "Real"
    real.mkdir(parents=True)
    for _ in range(2):
        with pytest.raises(ConfigError, match="is not the demo's data"):
            ensure_demo(tmp_path)
    assert real.is_dir()


def test_a_full_disk_is_named_and_the_next_call_starts_again(renders, tmp_path, monkeypatch):
    def fail(root):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(memobench_files, "write_memobench", fail)
        with pytest.raises(WriteError, match="disk or quota is full"):
            ensure_demo(tmp_path)
    assert ensure_demo(tmp_path).memobench.is_dir()
