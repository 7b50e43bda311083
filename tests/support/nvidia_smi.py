"""A stand-in for nvidia-smi, in its three output formats."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FakeGpu:
    uuid: str
    total: int | str = 81920
    """MiB, or what nvidia-smi prints in their place."""
    free: int | str = 81920
    model: str = "NVIDIA A100-SXM4-80GB"
    instances: list["FakeGpu"] | None = None
    """A list puts it in MIG mode. The GPU instance ids count from 3."""
    dead: bool = False


def install(folder, *gpus):
    """Write an `nvidia-smi` into the folder, which then goes on PATH. Call it again to change the GPUs."""
    listing, modes, reports = [], [], {}
    for index, gpu in enumerate(gpus):
        if gpu.dead:
            listing.append(f"Unable to determine the device handle for gpu 0000:0{index}:00.0: Unknown Error")
            continue
        listing.append(f"GPU {index}: {gpu.model} (UUID: {gpu.uuid})")
        modes.append(f"{gpu.uuid}, {'Disabled' if gpu.instances is None else 'Enabled'}")
        parts = ""
        for place, part in enumerate(gpu.instances or ()):
            listing.append(f"  MIG 2g.20gb     Device  {place}: (UUID: {part.uuid})")
            parts += (
                f"<mig_device><index>{place}</index><gpu_instance_id>{place + 3}</gpu_instance_id>"
                f"<compute_instance_id>0</compute_instance_id>{_memory(part)}</mig_device>"
            )
        reports[f"-q -x -i {gpu.uuid}"] = [
            '<?xml version="1.0" ?>',
            '<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">',
            f"<nvidia_smi_log><gpu><mig_devices>{parts or 'None'}</mig_devices>{_memory(gpu)}</gpu></nvidia_smi_log>",
        ]
    answers = {"-L": listing, "--query-gpu=uuid,mig.mode.current --format=csv,noheader": modes} | reports
    branches = "".join("'{}') echo '{}';;\n".format(asked, "\n".join(lines)) for asked, lines in answers.items())
    status = 15 if any(gpu.dead for gpu in gpus) else 0
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "nvidia-smi").write_text(f'#!/bin/sh\ncase "$*" in\n{branches}*) exit 2;;\nesac\nexit {status}\n')
    (folder / "nvidia-smi").chmod(0o755)


def _memory(gpu):
    total, free = (size if isinstance(size, str) else f"{size} MiB" for size in (gpu.total, gpu.free))
    return f"<fb_memory_usage><total>{total}</total><free>{free}</free></fb_memory_usage>"
