"""Which GPUs a run may use, and what nvidia-smi knows of them. Nothing here starts CUDA."""

from __future__ import annotations

import itertools
import os
import re
import subprocess
from dataclasses import dataclass, field
from functools import cache
from xml.etree import ElementTree

from memtax.core.errors import ConfigError, quantity


@dataclass
class _Gpu:
    uuid: str
    index: str
    model: str
    in_mig_mode: bool
    instances: dict[str, str] = field(default_factory=dict)
    """The index on this GPU of each MIG instance, by its UUID."""


def allotted_gpus() -> tuple[str, ...]:
    """The entries of the inherited CUDA_VISIBLE_DEVICES, as given, or every GPU and MIG instance where it is unset."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        # UUIDs, because nvidia-smi and CUDA may number the same GPUs differently.
        return tuple(_devices())
    # CUDA itself stops at the first entry that names no device, such as -1.
    entries = (entry.strip() for entry in visible.split(","))
    return tuple(dict.fromkeys(itertools.takewhile(lambda e: e.isdigit() or e.startswith(("GPU-", "MIG-")), entries)))


def require_gpus(method: str, count: int) -> None:
    allotted = len(allotted_gpus())
    if count > allotted:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        source = "nvidia-smi lists" if visible is None else f"CUDA_VISIBLE_DEVICES={visible} allots"
        needed = quantity(count, "GPU")
        raise ConfigError(
            f"{method} needs {needed}, but {source} {allotted}. Run it where it has enough, "
            f"or change `gpus` under [methods.{method}]. For a CPU model, set it to 0."
        )


def gpu_identity(entry: str) -> str:
    """The UUID of the GPU or MIG instance that an allotted entry names. The entry itself where that cannot be told."""
    if entry.isdecimal():
        in_order = _in_cuda_order()
        return in_order[int(entry)] if int(entry) < len(in_order) else entry
    if by_ids := re.fullmatch(r"MIG-(GPU-[\w-]+)/(\d+)/(\d+)", entry):
        matches = _instances_with_ids(*by_ids.groups())
    else:
        matches = [uuid for uuid in _devices() if uuid.startswith(entry)]
    return matches[0] if len(matches) == 1 else entry


def gpu_memory(entry: str) -> tuple[float, float] | None:
    """The total and free GiB of an allotted entry at this moment, or None where they cannot be told."""
    uuid = gpu_identity(entry)
    gpu = _devices().get(uuid)
    if gpu is None:
        return None
    part = f"mig_devices/mig_device[index='{gpu.instances[uuid]}']" if gpu.instances else "."
    report = _report(gpu)
    total, free = (
        re.fullmatch(r"(\d+) MiB", report.findtext(f"gpu/{part}/fb_memory_usage/{name}", ""))
        for name in ("total", "free")
    )
    return (int(total[1]) / 1024, int(free[1]) / 1024) if total and free else None


def _devices() -> dict[str, _Gpu]:
    """What CUDA can run on, by UUID. Whole GPUs come first, because only they can share one model."""
    whole = {gpu.uuid: gpu for gpu in _gpus() if not gpu.in_mig_mode}
    return whole | {uuid: gpu for gpu in _gpus() for uuid in gpu.instances}


def _in_cuda_order() -> list[str]:
    """The devices as CUDA numbers them. Empty where nvidia-smi's order may be another."""
    gpus, devices = _gpus(), list(_devices())
    by_bus = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or len({gpu.model for gpu in gpus}) == 1
    plain = all(gpu.index == str(place) and not gpu.in_mig_mode for place, gpu in enumerate(gpus))
    return devices if (by_bus and plain) or len(gpus) == len(devices) == 1 else []


def _instances_with_ids(gpu_uuid: str, gpu_instance: str, compute_instance: str) -> list[str]:
    path = f"gpu/mig_devices/mig_device[gpu_instance_id='{gpu_instance}'][compute_instance_id='{compute_instance}']"
    return [
        uuid
        for uuid, gpu in _devices().items()
        if gpu.uuid.startswith(gpu_uuid) and gpu.instances
        if gpu.instances[uuid] == _report(gpu).findtext(f"{path}/index")
    ]


@cache
def _gpus() -> list[_Gpu]:
    # Only `-L` has the instances' UUIDs, and it shows a GPU in MIG mode that has no instance as a whole one.
    modes = _nvidia_smi("--query-gpu=uuid,mig.mode.current", "--format=csv,noheader")
    # Such as `GPU 0: NVIDIA H100 (UUID: GPU-8a3f)`, and below it `MIG 1g.10gb Device 0: (UUID: MIG-77)`.
    line = r"(?:(\d+): (.*)\(UUID: )?((?:GPU|MIG)-[\w/-]+)\)?$"
    gpus: list[_Gpu] = []
    for index, model, uuid in re.findall(line, _nvidia_smi("-L"), re.MULTILINE):
        if uuid.startswith("GPU-"):
            gpus.append(_Gpu(uuid, index, model, in_mig_mode=f"{uuid}, Enabled" in modes))
        elif gpus:
            gpus[-1].in_mig_mode = True
            gpus[-1].instances[uuid] = index
    return gpus


def _report(gpu: _Gpu) -> ElementTree.Element:
    """A GPU's full report, because `--query-gpu` knows nothing of MIG instances."""
    try:
        return ElementTree.fromstring(_nvidia_smi("-q", "-x", "-i", gpu.uuid))
    except ElementTree.ParseError:
        return ElementTree.Element("unreadable")


def _nvidia_smi(*arguments: str) -> str:
    """Its output, whatever its exit status: with one GPU dead it fails, and still lists the others."""
    command = ["nvidia-smi", *arguments]
    try:
        return subprocess.run(command, capture_output=True, errors="replace", check=False, timeout=120).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
