"""Which method each worker needs a slot for next."""

from __future__ import annotations

import uuid
from collections import Counter
from pathlib import Path

from memtax.core.files import Lock


class Claims:
    """One worker's claim, and its view of the others'. A claim is a locked file, so it ends with its worker."""

    def __init__(self, session: Path) -> None:
        self._folder = session / "claims"
        # One worker looks or claims at a time, since a look would pass for a claim.
        self._turn = session / "claims.lock"
        self._own: Lock | None = None
        self._worker = uuid.uuid4().hex

    def claim(self, method: str | None, *, on_gpus: bool = False) -> None:
        path = self._folder / str(on_gpus) / method / self._worker if method else None
        if path == (self._own and self._own.path):
            return
        with Lock(self._turn):
            if self._own:
                self._own.release()
            self._own = Lock(path) if path else None
            if self._own:
                self._own.acquire()

    def before(self, method: str, *, on_gpus: bool) -> Counter[str]:
        """How many workers claim each method that runs before this one, on the same kind of device."""
        found = Counter[str]()
        with Lock(self._turn):
            for path in (self._folder / str(on_gpus)).glob("*/*"):
                if path.parent.name < method:
                    lock = Lock(path)
                    if lock.acquire(wait=False):
                        path.unlink()
                    else:
                        found[path.parent.name] += 1
                    lock.release()
        return found
