"""What `memtax doctor` runs in a model's interpreter: every step of loading but the load itself."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path

from memtax.models.process.loading import constructor, describe
from memtax.models.process.wire import Launch, post


def main(folder: Path) -> None:
    launch = Launch.read(folder)
    faults = []
    for module in dict.fromkeys([*launch.imports, *(["torch"] if launch.ranks else [])]):
        try:
            importlib.import_module(module)
        except Exception as error:
            faults.append(f"{sys.executable} cannot import {module} ({describe(error)}). Install it there.")
    try:
        constructor(launch)
    except ImportError as error:
        faults.append(f"{sys.executable} cannot import the adapter ({error}). Install that there, or set `python`.")
    except (Exception, SystemExit) as error:
        faults.append(f"The adapter does not load. {describe(error)}")
    torch = sys.modules.get("torch")
    if torch and torch.cuda.device_count() < launch.gpus:
        faults.append(
            f"torch {torch.__version__} in {sys.executable} sees {torch.cuda.device_count()} of the {launch.gpus} GPUs "
            "that it needs. Run this on a GPU node, with a CUDA build of torch that the driver supports."
        )
    post(folder / "probe", {"faults": faults})
