"""What only a fresh interpreter shows: the imports, and the cache of compiled kernels."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.oracles import clip, save_folder

HEAVY = {"cv2", "lpips", "numba", "scipy", "skimage", "torch", "torchvision", "transformers"}
KERNEL = """
from numba import int64
from memtax.metrics.kernels.jit import kernel

@kernel(int64(int64))
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


def heavy_imports(code, *arguments):
    code += "\nimport json, sys; print(json.dumps(list(sys.modules)))"
    output = subprocess.run([sys.executable, "-c", code, *arguments], stdout=subprocess.PIPE, check=True).stdout
    return HEAVY & set(json.loads(output))


def test_settings_and_the_command_import_no_heavy_library(weights):
    code = "import memtax.cli.score; from memtax.metrics.settings import *; definition(Scoring())"
    assert heavy_imports(code) == set()


@pytest.mark.parametrize(
    ("metrics", "unwanted"), [(["psnr", "ssim"], {"torch", "skimage"}), (["lpips"], {"torchvision", "lpips"})]
)
def test_scoring_imports_only_what_it_needs(weights, tmp_path, metrics, unwanted):
    code = f"""
import sys, memtax
from memtax.metrics.engine.scoring import Scoring, environment
memtax.score(sys.argv[1], sys.argv[1], metrics={metrics})
environment(Scoring(metrics={metrics}))
"""
    imported = heavy_imports(code, save_folder(tmp_path / "video", clip(1, 0)))
    assert "numba" in imported
    assert not imported & unwanted


@pytest.fixture
def start(tmp_path):
    (tmp_path / "script.py").write_text(KERNEL)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, tmp_path / "script.py"]
    return lambda: subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


@pytest.mark.slow
def test_workers_fill_the_cache_together_and_survive_its_damage(start, tmp_path):
    assert [worker.communicate()[0].split()[0] for worker in [start(), start()]] == ["42", "42"]
    assert start().communicate()[0] == "42 1\n"
    for path in (tmp_path / "__pycache__").glob("*.nb?"):
        path.write_bytes(path.read_bytes()[:30])
    assert start().communicate()[0] == "42 0\n"


def test_kernels_run_where_no_cache_can_be_written(start, tmp_path):
    # Files in the way of the folders stop root too, which permissions would not.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "cache").touch()
    assert start().communicate()[0] == "42 0\n"
