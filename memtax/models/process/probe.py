"""What `memtax doctor` runs in a model's interpreter: every step of loading but the load itself."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path
from typing import Any

from memtax.models.process.loading import constructor, describe
from memtax.models.process.wire import Launch, post


def main(folder: Path) -> None:
    launch = Launch.read(folder)
    faults, adapter = [], None
    try:
        adapter = constructor(launch).func
    except ImportError as error:
        faults.append(f"{sys.executable} cannot import the adapter ({error}). Install that there, or set `python`.")
    except (Exception, SystemExit) as error:
        faults.append(f"The adapter does not load. {describe(error)}")
    # A subclass of a baseline needs what the baseline needs.
    inherited = getattr(getattr(adapter, "description", None), "imports", ())
    wanted = [*launch.imports, *inherited]
    if launch.ranks:
        wanted.append("torch")
    for modules in dict.fromkeys(wanted):
        if fault := _import_fault(modules):
            faults.append(fault)

    torch = sys.modules.get("torch")
    lacks_gpus = torch is not None and torch.cuda.device_count() < launch.gpus
    if not faults and launch.repo and hasattr(adapter, "import_upstream"):
        faults += _upstream_faults(adapter, launch, lacks_gpus=lacks_gpus)
    if torch and lacks_gpus:
        faults.append(
            f"torch {torch.__version__} in {sys.executable} sees {torch.cuda.device_count()} of the {launch.gpus} GPUs "
            "that it needs. Run this on a GPU node, with a CUDA build of torch that the driver supports."
        )
    post(folder / "probe", {"faults": faults})


def _import_fault(modules: str) -> str | None:
    """`modules` is one name, or several joined by "or"."""
    causes = []
    for module in modules.split(" or "):
        try:
            importlib.import_module(module)
            return None
        except Exception as error:
            causes.append(describe(error))
    return f"{sys.executable} cannot import {modules} ({causes[0]}). Install it there."


def _upstream_faults(adapter: Any, launch: Launch, *, lacks_gpus: bool) -> list[str]:
    try:
        adapter.import_upstream(launch.repo, launch.options)
    except (Exception, SystemExit) as error:
        # Some upstream code asks for a GPU as it is imported, and the lack of one has its own message.
        if isinstance(error, ImportError) or not lacks_gpus:
            return [
                f"{sys.executable} cannot import the code in {launch.repo} ({describe(error)}). "
                "Install the checkout's requirements there, in the versions that it names."
            ]
    return []
