"""The private folder that one pytest run shares with its workers and model processes."""

from __future__ import annotations

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from memtax.core.errors import MemtaxError
from memtax.core.files import Lock

SESSION_LOCK = "session.lock"
ALIVE_LOCK = "alive.lock"
CLOSED = "closed"
_LONGEST_BASE = 60  # A Unix socket's whole path must fit in about 100 bytes.


class Session:
    """Every model process ends when this closes, or when the process that opened it dies."""

    def __init__(self) -> None:
        base = tempfile.gettempdir()
        self.folder = Path(tempfile.mkdtemp(prefix="memtax-", dir=base if len(base) <= _LONGEST_BASE else "/tmp"))
        self._lock = Lock(self.folder / SESSION_LOCK)
        self._lock.acquire()

    def stop_models(self) -> None:
        """Return when the models are gone and their GPUs are free. Nothing can load one afterwards."""
        (self.folder / CLOSED).touch()
        for path in self.folder.glob(f"*/{ALIVE_LOCK}"):
            with Lock(path):
                pass

    def close(self) -> None:
        with suppress(OSError, MemtaxError):
            self.stop_models()
        self._lock.release()
        shutil.rmtree(self.folder, ignore_errors=True)
