"""The names that programs written against a release use."""

import importlib
import inspect
import subprocess
import sys
from importlib.metadata import entry_points

import pytest

import memtax

# Each function's parameters. Those after * are keywords.
FUNCTIONS = {
    "clean": "results * dry_run only",
    "compare": "results * reference methods suite seed",
    "doctor": "config methods *",
    "init": "folder *",
    "paper_table": "results * published",
    "report": "results * reference published seed max_previews",
    "score": "videos reference * closure profile metrics camera hfov device kernels",
    "subset": "out * casm a d seed ov ov_prompt from_results force",
    "summarize": "results *",
}
PATHS = {
    "memtax": "Case Gates Gpu MemtaxError Metric Model Request Result Suite __version__",
    "memtax.cli": "main",
    "memtax.datasets.demo": "ensure_demo",
    "memtax.models.framepack": "FramePack",
    "memtax.models.hydra": "HyDRA",
    "memtax.models.i3dm": "I3DM",
    "memtax.models.magicworld": "MagicWorld",
    "memtax.models.reworld": "ReWorld",
    "memtax.models.toys": "Forget Freeze Recall",
    "memtax.models.worldkv": "WorldKV",
}
FLAGS = {
    "clean": "--dry-run --yes",
    "compare": "--reference --method --suite --by-task --seed --json",
    "doctor": "--config --method",
    "init": "",
    "keep": "--config --yes",
    "report": "--reference --published --seed --max-previews",
    "score": "--reference --closure --profile --metrics --camera --hfov --device --kernels --json",
    "submit": "--shards --time --gpus --cpus --mem --partition --sbatch --junitxml",
    "subset": "--casm --a --d --seed --ov --ov-prompt --from-results --out --force",
    "summarize": "--markdown",
}
OPTIONS = "config out regenerate method sample task shard baseline save-baseline stored-only summary list started"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_take_their_arguments(name):
    assert name in memtax.__all__
    positional, keywords = (part.split() for part in FUNCTIONS[name].split("*"))
    signature = inspect.signature(getattr(memtax, name))
    assert list(signature.parameters)[: len(positional)] == positional
    signature.bind(*positional, **dict.fromkeys(keywords))


@pytest.mark.parametrize("module", PATHS)
def test_import_paths_hold(module):
    assert [name for name in PATHS[module].split() if not hasattr(importlib.import_module(module), name)] == []


@pytest.mark.parametrize("command", FLAGS)
def test_commands_take_their_flags(command):
    from typer.main import get_command

    from memtax.cli import app

    assert set(FLAGS[command].split()) <= {
        flag for one in get_command(app).commands[command].params for flag in one.opts
    }


def test_the_entry_points_hold(pytestconfig):
    assert entry_points(group="pytest11")["memtax"].value == "memtax.plugin"
    assert entry_points(group="console_scripts")["memtax"].value == "memtax.cli:main"
    assert all(hasattr(pytestconfig.option, f"memtax_{name.replace('-', '_')}") for name in OPTIONS.split())
    ran = subprocess.run([sys.executable, "-m", "memtax", "--version"], capture_output=True, text=True, check=True)
    assert ran.stdout == f"memtax {memtax.__version__}\n"
