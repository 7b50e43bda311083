"""All that it takes to run a method's model."""

from __future__ import annotations

import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from memtax.models.process import entry
from memtax.models.process.wire import Launch

_DEBUGGER = Path(entry.__file__).with_name("debugger")


@dataclass(frozen=True)
class Launcher:
    name: str
    launch: Launch
    python: Path
    cwd: Path
    timeout: float
    load_timeout: float
    homes: Sequence[str] = ()
    """The folders of the project, the adapter and the checkout."""
    arguments: Sequence[str] = ()
    """Those of a `command`, with its placeholders. Empty for an adapter."""
    port: int | None = None
    """Its MASTER_PORT, once it is about to start."""

    def on_free_port(self) -> Launcher:
        """Models that run side by side would otherwise all listen on their launcher's default port."""
        with socket.socket() as probe:
            probe.bind(("", 0))
            return replace(self, port=probe.getsockname()[1])

    def command(self, job: str, folder: Path) -> list[str]:
        """The command that runs a module of `memtax.models.process` in the model's interpreter."""
        torchrun = []
        if job == "host" and self.launch.ranks:
            torchrun = ["-m", "torch.distributed.run", "--standalone", "--local_addr=127.0.0.1"]
            torchrun.append(f"--nproc_per_node={self.launch.ranks}")
        return [str(self.python), *torchrun, entry.__file__, job, str(folder)]

    def environment(self, gpus: Sequence[str]) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        if self.port:
            inherited["MASTER_PORT"] = str(self.port)
        inherited.setdefault("PYTHONBREAKPOINT", "memtax_breakpoint.set_trace")
        own_path = inherited.get("PYTHONPATH")
        return inherited | {
            "PYTHONPATH": f"{own_path}{os.pathsep}{_DEBUGGER}" if own_path else str(_DEBUGGER),
            "MEMTAX_TERMINAL": _terminal(),
            "CUDA_VISIBLE_DEVICES": ",".join(gpus),
            # As if its environment were activated: extensions look there for ninja and nvcc.
            "PATH": f"{self.python.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "PYTHONUNBUFFERED": "1",
            "PYTHONFAULTHANDLER": "1",
            "PYTHONIOENCODING": "utf-8:backslashreplace",
        }


def _terminal() -> str:
    """The terminal in whose foreground this run is, or nothing. A job in the background must not read from it."""
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            in_foreground = os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return ""
    return (psutil.Process().terminal() or "") if in_foreground else ""
