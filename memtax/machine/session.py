"""The private folder that one pytest run shares with its workers and model processes."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from memtax.core.errors import MemtaxError
from memtax.core.files import Lock
from memtax.machine.slots import hand_over_idle_gpus
from memtax.machine.supervised import ALIVE_LOCK, SESSION_LOCK, Supervised

CLOSED = "closed"
_LONGEST_BASE = 60  # A Unix socket's whole path must fit in about 100 bytes.


class Session:
    """Every model process ends when this closes, or when the process that opened it dies."""

    def __init__(self) -> None:
        base = tempfile.gettempdir()
        # xdist cannot send its workers a name that is not valid text.
        fits = len(os.fsencode(base)) <= _LONGEST_BASE and base.isprintable()
        self.folder = Path(tempfile.mkdtemp(prefix="memtax-", dir=base if fits else "/tmp"))
        self._lock = Lock(self.folder / SESSION_LOCK)
        self._lock.acquire()
        self._closing = threading.Event()
        self._steward = threading.Thread(target=self._serve_other_runs, daemon=True)
        self._steward.start()

    def stop_models(self) -> None:
        """Return when the models are gone and their GPUs are free. Nothing can load one afterwards."""
        (self.folder / CLOSED).touch()
        for path in self.folder.glob(f"*/{ALIVE_LOCK}"):
            Supervised(path.parent).stop()

    def close(self) -> None:
        self._closing.set()
        with suppress(OSError, MemtaxError):
            self.stop_models()
        self._steward.join()
        self._lock.release()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _serve_other_runs(self) -> None:
        while not self._closing.wait(0.5):
            with suppress(OSError, MemtaxError):
                hand_over_idle_gpus(self.folder)
