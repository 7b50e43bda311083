"""Taking turns on GPUs, and on the models loaded on them.

A loaded model belongs to its devices, not to a worker. In the session's folder, each device has a lock, held during
a load or a rollout, and a link to the folder of the model on it. CPU methods share a few `cpu` devices in the same way.
"""

from __future__ import annotations

import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from memtax.core.errors import MemtaxError, ModelError
from memtax.core.files import Lock, write_text
from memtax.runtime.devices import allotted_gpus, require_gpus
from memtax.runtime.process import Launcher, ModelProcess

Slot = dict[str, str | None]
"""The devices that one copy of a model takes: their names in the session's folder, and their GPUs."""


class Slots:
    """One worker's view of the session's devices."""

    def __init__(self, session: Path, logs: Path, cpu_slots: int, say: Callable[[str], None]) -> None:
        self._session = session
        self._logs = logs
        self._cpu_slots = cpu_slots
        self._say = say
        self._claim: Lock | None = None

    def claim(self, method: str | None) -> None:
        """Say which method this worker needs next.

        Cases run method by method, in order of name, and no model is loaded while an earlier method is claimed. So a
        worker that runs ahead cannot swap out a model that the others still need.
        """
        claim = Lock(self._session / "claims" / method) if method else None
        if claim:
            claim.acquire(shared=True)
        if self._claim:
            self._claim.release()
        self._claim = claim

    @contextmanager
    def take(self, model: Launcher, after_load: Callable[[], None]) -> Iterator[ModelProcess]:
        """Wait for a slot and yield the model on it. `after_load` may raise to refuse a model that has just loaded."""
        require_gpus(model.name, model.launch.gpus)
        slots = self._slots(model.launch.gpus)
        while True:
            with ExitStack() as locks:
                if process := self._reuse(model, slots, locks) or self._load(model, slots, locks, after_load):
                    yield process
                    return
            time.sleep(0.02)

    def _slots(self, size: int) -> list[Slot]:
        if not size:
            return [{f"cpu{index}": None} for index in range(self._cpu_slots)]
        gpus = allotted_gpus()
        starts = range(0, len(gpus) - size + 1, size)
        return [{f"gpu{index}": gpus[index] for index in range(start, start + size)} for start in starts]

    def _reuse(self, model: Launcher, slots: Sequence[Slot], locks: ExitStack) -> ModelProcess | None:
        for slot in slots:
            if self._copy(model, slot) and self._lock(slot, locks):
                process = self._copy(model, slot)
                if process and process.ready():
                    return process
                locks.close()
        return None

    def _load(
        self, model: Launcher, slots: Sequence[Slot], locks: ExitStack, after_load: Callable[[], None]
    ) -> ModelProcess | None:
        failure = self._session / "failures" / model.name
        if failure.exists():
            # A copy on another slot can still serve every case, as when one GPU was taken by somebody else.
            if self._any_copy_in_use(model, slots):
                return None
            raise ModelError(failure.read_text(encoding="utf-8"))
        slot = None if self._earlier_claim(model.name) else next((s for s in slots if self._lock(s, locks)), None)
        if slot is None or failure.exists():
            return None
        if (process := self._copy(model, slot)) and process.ready():
            return process

        process = self._evict_for(model, slot)
        gpus = [gpu for gpu in slot.values() if gpu]
        log = (
            self._logs
            / f"{model.name}-{time.strftime('%Y%m%d-%H%M%S')}-{socket.gethostname()}-{process.folder.name}.log"
        )
        if gpus:
            self._say(f"{model.name}: loading on GPU {','.join(gpus)}; its output goes to {log}")
        try:
            process.start(model, gpus, log)
            after_load()
        except MemtaxError as error:
            process.stop()
            write_text(failure, str(error))
            return None
        return process

    def _evict_for(self, model: Launcher, slot: Slot) -> ModelProcess:
        """Stop whatever is on the slot, and give its devices to a new process that has not started yet."""
        process = ModelProcess(Path(tempfile.mkdtemp(prefix="", dir=self._session)))
        (process.folder / "method").write_text(model.name, encoding="utf-8")
        for device in slot:
            link = self._session / f"{device}.model"
            if link.is_symlink():
                ModelProcess(link.readlink()).stop()
            (process.folder / device).symlink_to(process.folder)
            (process.folder / device).replace(link)
        return process

    def _copy(self, model: Launcher, slot: Slot) -> ModelProcess | None:
        """The live process of this model on the slot."""
        link = self._session / f"{next(iter(slot))}.model"
        if not link.is_symlink():
            return None
        process = ModelProcess(link.readlink())
        same = (process.folder / "method").read_text(encoding="utf-8") == model.name
        return process if same and process.alive() else None

    def _any_copy_in_use(self, model: Launcher, slots: Sequence[Slot]) -> bool:
        for slot in slots:
            with ExitStack() as locks:
                if (process := self._copy(model, slot)) and (not self._lock(slot, locks) or process.ready()):
                    return True
        return False

    def _lock(self, slot: Slot, locks: ExitStack) -> bool:
        """Add all of the slot's locks to the empty stack, or none."""
        for device in slot:
            lock = Lock(self._session / f"{device}.lock")
            if not lock.acquire(wait=False):
                locks.close()
                return False
            locks.callback(lock.release)
        return True

    def _earlier_claim(self, method: str) -> bool:
        # One worker looks at a time, since its look would pass for a claim.
        with Lock(self._session / "claims.lock"):
            for path in self._session.glob("claims/*"):
                lock = Lock(path)
                if path.name < method and not lock.acquire(wait=False):
                    return True
                lock.release()
        return False
