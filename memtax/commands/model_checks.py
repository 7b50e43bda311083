"""What `memtax doctor` checks of a model without loading it. Each check raises, or says what it found."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from memtax.commands.weight_shards import missing_shards
from memtax.config.values import locate
from memtax.core.errors import InputError, MemtaxError, ModelError
from memtax.core.protocol import TASKS
from memtax.machine.devices import allotted_gpus, gpu_memory, require_gpus
from memtax.models.catalog import built_in_class
from memtax.models.needs import shortfalls
from memtax.run.context import Context
from memtax.run.spec.command_checks import command_faults
from memtax.run.spec.method import Method

_PROBE_TIMEOUT_S = 600


def files(context: Context, method: Method) -> str | None:
    if method.table.command and command_faults(method):
        return None  # `interpreter` names them all.
    keyed = context.fingerprint(method).info.fingerprint
    weights = [
        locate(value, context.file.parent)
        for name, value in method.options.items()
        if isinstance(value, str) and keyed.get(f"option {name}", "").startswith("sha256:")
    ]
    if faults := [fault for path in weights if path.is_dir() for fault in missing_shards(path)]:
        raise InputError("\n".join(faults))
    return "its files are there"


def gpus(context: Context, method: Method) -> str:
    require_gpus(method.name, method.gpus)
    return f"needs {method.gpus} of the {len(allotted_gpus())} GPUs" if method.gpus else "runs on the CPU"


def memory(context: Context, method: Method) -> str | None:
    """For the longest task, on the smallest GPU."""
    if not method.built_in or not method.description.needs:
        return None
    frames = [0]
    # The data has its own findings.
    with suppress(MemtaxError):
        frames += [sample.frames for listing in context.listings.values() for sample in listing.samples]
    gpu_gib = min((found[0] for gpu in allotted_gpus() if (found := gpu_memory(gpu))), default=None)
    job_mib = os.environ.get("SLURM_MEM_PER_NODE", "")
    host = psutil.virtual_memory().total / 2**30
    # Slurm gives 0 for all of the node's memory.
    if job_mib.isdigit() and int(job_mib):
        host = min(host, int(job_mib) / 1024)
    model, longest = built_in_class(method.built_in), max(frames) or TASKS["A"].frames
    if short := shortfalls(model, method.options, gpus=method.gpus, gpu_gib=gpu_gib, host_gib=host, frames=longest):
        raise ModelError("\n".join(short))
    return "it fits this machine's memory" if gpu_gib else "it fits the host's memory, and the GPU's is unknown"


def interpreter(context: Context, method: Method) -> str:
    if method.table.command:
        if faults := command_faults(method):
            raise ModelError("\n".join(faults))
        return "its command's program is there"
    model = method.launcher()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model.launch.write(folder)
        try:
            ran = subprocess.run(
                model.command("probe", folder),
                cwd=model.cwd,
                env=model.environment(allotted_gpus()[: method.gpus]),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_PROBE_TIMEOUT_S,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ModelError(f"{model.python} does not run ({error}). Check `python` in the config.") from error
        if not (folder / "probe").exists():
            last = ran.stdout.decode(errors="replace").strip().rpartition("\n")[2]
            raise ModelError(f"{model.python} failed ({last}). It needs Python 3.10 or later, and NumPy.")
        if faults := json.loads((folder / "probe").read_text())["faults"]:
            raise ModelError("\n".join(faults))
    return f"{model.python} imports the adapter"


ALL = (files, gpus, memory, interpreter)
