"""How the workers of one run take turns on GPUs, and on the models loaded on them.

A slot is the devices that one copy of a model takes. A loaded model belongs to its slot, not to a worker. In the
session's folder, each device has a lock, held during a load or a rollout, and a link to the folder of the model on it.
CPU methods share a few `cpu` devices in the same way.

`Slot.lock` keeps out this run's other workers, and `Slot.gpu_lock` keeps out other runs. A claim keeps out nobody: it
only asks that a loaded model be left for the worker that needs it next.
"""

from __future__ import annotations

import json
import socket
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from memtax.core.errors import MemtaxError, ModelError
from memtax.core.files import Lock
from memtax.core.text import by_number
from memtax.machine.command import Command
from memtax.machine.devices import allotted_gpus, require_gpus
from memtax.machine.gpu_lock import GpuLock
from memtax.machine.health import MOST_TRIES, Health, editing_health
from memtax.machine.launcher import Launcher
from memtax.machine.process import ModelProcess
from memtax.machine.supervised import Failure

Process = ModelProcess | Command

_TAKEN = "taken"
"""In a model's folder while a worker uses the model."""
# Handing a GPU to another run costs a load, so both waits grow with the model's load time.
SHORTEST_TURN_S = 600
LOADS_A_TURN = 10
SHORTEST_IDLE_S = 10


Devices = dict[str, str | None]
"""The GPU of each device, by its name in the session's folder: `{"gpu0": "5"}` or `{"cpu0": None}`."""


class _Assignment(NamedTuple):
    """Which method a model's folder is for, and where it runs."""

    method: str
    devices: Devices

    @classmethod
    def of(cls, model: ModelProcess) -> _Assignment:
        return cls(*json.loads((model.folder / "assignment").read_text()))


class Slot:
    def __init__(self, session: Path, devices: Devices) -> None:
        self.name = "+".join(devices)
        self.gpus = [gpu for gpu in devices.values() if gpu]
        self.gpu_lock = GpuLock(self.gpus)
        self._session = session
        self._devices = devices
        self._locks: list[Lock] = []

    def __str__(self) -> str:
        return f"GPU {','.join(self.gpus)}"

    def lock(self) -> bool:
        """Lock all of its devices against the run's other workers, or none. It may hold them already."""
        for device in list(self._devices)[len(self._locks) :]:
            self._locks.append(Lock(self._session / f"{device}.lock"))
            if not self._locks[-1].acquire(wait=False):
                self.leave()
                return False
        return True

    def leave(self) -> None:
        self.gpu_lock.release()
        while self._locks:
            self._locks.pop().release()

    def models(self) -> list[ModelProcess]:
        """The model that was started last on each device, alive or not."""
        links = (self._session / f"{device}.model" for device in self._devices)
        return [ModelProcess(link.readlink()) for link in links if link.is_symlink()]

    def copy_of(self, method: str) -> ModelProcess | None:
        for model in self.models():
            if _Assignment.of(model).method == method and model.alive():
                return model
        return None

    def usable_copy_of(self, method: str) -> ModelProcess | None:
        copy = self.copy_of(method)
        return copy if copy and copy.ready() and not self._turn_is_over(copy) else None

    def new_folder(self, method: str) -> Path:
        """Give the devices to a process that has not started yet."""
        folder = Path(tempfile.mkdtemp(prefix="", dir=self._session))
        (folder / "assignment").write_text(json.dumps(_Assignment(method, self._devices)))
        for device in self._devices:
            # A rename replaces the old link in one step.
            (folder / device).symlink_to(folder)
            (folder / device).replace(self._session / f"{device}.model")
        return folder

    def _turn_is_over(self, model: ModelProcess) -> bool:
        """Whether the model must make way for another run, although it has work to do."""
        return self.gpu_lock.wanted() and model.since_load_s() > max(SHORTEST_TURN_S, LOADS_A_TURN * model.load_s())


class NoSlot(ModelError):
    """The method has nowhere left to run, or is not worth running."""


class Slots:
    """One worker's view of the session's devices."""

    def __init__(self, session: Path, logs: Path, cpu_slots: int, say: Callable[[str], None]) -> None:
        self._session = session
        self._logs = logs
        self._cpu_slots = cpu_slots
        self._say = say
        self._claim: Lock | None = None
        self._worker = uuid.uuid4().hex
        self._announced_waits: set[tuple[str, str]] = set()
        self.last: Slot | None = None
        """The slot that `take` gave last."""
        self.notes: list[str] = []
        """The GPUs that this worker has left out, for the run's summary."""

    def claim(self, method: str | None, *, on_gpus: bool = False) -> None:
        """Say which method this worker needs next.

        Cases run method by method, in order of name, and a later method leaves a loaded copy for each claim on an
        earlier one. So a worker that runs ahead cannot swap out a model that the others still need.
        A claim is a locked file, so it ends with its worker.
        """
        path = self._session / "claims" / str(on_gpus) / method / self._worker if method else None
        claimed = self._claim.path if self._claim else None
        if path == claimed:
            return
        with Lock(self._session / "claims.lock"):
            if self._claim:
                self._claim.release()
            self._claim = Lock(path) if path else None
            if self._claim:
                self._claim.acquire()

    @contextmanager
    def take(
        self, model: Launcher, before_load: Callable[[], None], *, task: str = "", avoid: Collection[str] = ()
    ) -> Iterator[Process]:
        """Wait for a slot that is not named in `avoid`, and yield the model on it.

        `before_load` may raise, to refuse this load and all later ones.
        """
        require_gpus(model.name, model.launch.gpus)
        slots = [slot for slot in self._slots(model.launch.gpus) if slot.name not in avoid]
        self._announced_waits.clear()
        self._claim_method(model)
        try:
            while not (process := self._find(model, slots, task, before_load)):
                time.sleep(0.02)
            (process.folder / _TAKEN).touch()
            try:
                yield process
            finally:
                (process.folder / _TAKEN).unlink(missing_ok=True)
        finally:
            # While the slot is still locked, so that nobody sees its model unclaimed.
            self._claim_method(model)
            for slot in slots:
                slot.leave()

    def leave_out(self, method: str, errors: Mapping[Slot, MemtaxError]) -> None:
        """The method must not use these slots again."""
        with editing_health(self._session, method) as health:
            new = {slot: str(error) for slot, error in errors.items() if slot.name not in health.left_out}
            health.left_out |= {slot.name: error for slot, error in new.items()}
        for slot, error in new.items():
            if slot.gpus:
                self.notes.append(f"{slot} is left out: {error.splitlines()[0]}")
                self._say(f"{method}: {self.notes[-1]}")

    def _claim_method(self, model: Launcher) -> None:
        self.claim(model.name, on_gpus=bool(model.launch.gpus))

    def _slots(self, size: int) -> list[Slot]:
        if not size:
            return [Slot(self._session, {f"cpu{index}": None}) for index in range(self._cpu_slots)]
        devices = [(f"gpu{index}", gpu) for index, gpu in enumerate(allotted_gpus())]
        return [Slot(self._session, dict(devices[at : at + size])) for at in range(0, len(devices) - size + 1, size)]

    def _find(
        self, model: Launcher, slots: Sequence[Slot], task: str, before_load: Callable[[], None]
    ) -> Process | None:
        """Look once for a loaded copy, and then for a slot to load one on. None means to look again."""
        health = Health.of(self._session, model.name)
        if error := health.repeated_error(task):
            raise NoSlot(
                f"{model.name} was not run on this sample, since {MOST_TRIES} others failed in the same way and "
                f"no {task} sample has worked. The first of them:\n{error}"
            )
        has_busy_copy = False
        for slot in slots:
            if slot.name in health.left_out or not slot.copy_of(model.name):
                continue
            if not slot.lock():
                has_busy_copy = True
            elif copy := slot.usable_copy_of(model.name):
                self._keep_only(slot, slots)
                return copy
            else:
                slot.leave()
        if not has_busy_copy and not any(health.may_load(slot.name) for slot in slots):
            raise NoSlot(health.refusal or next(iter(health.left_out.values()), f"{model.name} has no other slot."))

        # A run that has a copy at work does not queue for GPUs that another run holds.
        if cleared := self._clear_a_slot(model, slots, health, queue=not has_busy_copy):
            self._keep_only(cleared, slots)
            return self._load(model, cleared, before_load)
        return None

    def _clear_a_slot(self, model: Launcher, slots: Sequence[Slot], health: Health, *, queue: bool) -> Slot | None:
        """A locked slot with nothing on it, or None. A slot whose GPUs it queues for stays locked for the next look."""
        claims = self._claims_before(model)
        empty_first = sorted(slots, key=lambda slot: any(loaded.alive() for loaded in slot.models()))
        for slot in empty_first:
            if not (health.may_load(slot.name) and self._leaves_copies_for(claims, slot) and slot.lock()):
                slot.leave()
                continue
            # Before the slot was locked, another worker may have loaded the method on it, or failed to.
            if slot.usable_copy_of(model.name) or not Health.of(self._session, model.name).may_load(slot.name):
                slot.leave()
                return None
            for loaded in slot.models():
                loaded.stop()
            if slot.gpu_lock.take():
                return slot
            if queue:
                self._announce_wait(model.name, slot)
            else:
                slot.leave()
        return None

    def _claims_before(self, model: Launcher) -> Counter[str]:
        """How many workers claim each method that runs before this one, on the same kind of device."""
        workers = Counter[str]()
        # One worker looks or claims at a time, since the lock that a look takes would pass for a claim.
        with Lock(self._session / "claims.lock"):
            for path in (self._session / "claims" / str(bool(model.launch.gpus))).glob("*/*"):
                if by_number(path.parent.name) < by_number(model.name):
                    lock = Lock(path)
                    if lock.acquire(wait=False):
                        path.unlink()  # Its worker has given it up, or died.
                    else:
                        workers[path.parent.name] += 1
                    lock.release()
        return workers

    def _leaves_copies_for(self, claims: Mapping[str, int], slot: Slot) -> bool:
        """Whether each of these claims keeps a copy of its method, if this slot is cleared."""
        here = {model.folder for model in slot.models()}
        return all(len(_free_copies(self._session, method) - here) >= count for method, count in claims.items())

    def _announce_wait(self, method: str, slot: Slot) -> None:
        if (method, slot.name) not in self._announced_waits:
            self._announced_waits.add((method, slot.name))
            waiting, holder = f"{method}: waiting for {slot}, which another run is using", slot.gpu_lock.holder()
            self._say(f"{waiting} ({holder})" if holder else waiting)

    def _keep_only(self, slot: Slot, slots: Sequence[Slot]) -> None:
        """A worker that has its slot claims nothing, so that a slow sample holds up no later method."""
        self.last = slot
        self.claim(None)
        for other in slots:
            if other is not slot:
                other.leave()

    def _load(self, model: Launcher, slot: Slot, before_load: Callable[[], None]) -> Process | None:
        """None if it failed, which the method's health records for the next look."""
        folder = slot.new_folder(model.name)
        process = Command(folder) if model.arguments else ModelProcess(folder)
        log = self._logs / f"{model.name}-{time.strftime('%Y%m%d-%H%M%S')}-{socket.gethostname()}-{folder.name}.log"
        try:
            before_load()
            if slot.gpus:
                doing = "running" if model.arguments else "loading"
                self._say(f"{model.name}: {doing} on {slot}; its output goes to {log}")
            process.start(model, slot.gpus, log, slot.gpu_lock.descriptors())
        except MemtaxError as error:
            process.stop()
            with editing_health(self._session, model.name) as health:
                if isinstance(error, Failure) and slot.gpus:
                    health.failed_loads += not error.gpu_fault
                else:
                    health.refuse(str(error))
            if isinstance(error, Failure):
                self.leave_out(model.name, {slot: error})
            self._claim_method(model)
            slot.leave()
            return None
        with editing_health(self._session, model.name) as health:
            health.loaded_on.setdefault(slot.name, False)
        return process


def _free_copies(session: Path, method: str) -> set[Path]:
    """The folders of the method's copies that are ready, and that no worker has taken."""
    copies = (model for model in _models_in(session) if _Assignment.of(model).method == method and model.ready())
    return {model.folder for model in copies if not (model.folder / _TAKEN).exists()}


def hand_over_idle_gpus(session: Path) -> None:
    """Stop each model that has no work while another run waits. Its own run may be waiting for that one."""
    for model in _models_in(session):
        slot = Slot(session, _Assignment.of(model).devices)
        if slot.gpu_lock.wanted() and slot.lock():
            try:
                if model.alive() and (not model.ready() or model.idle_s() > max(SHORTEST_IDLE_S, model.load_s())):
                    model.stop()
            finally:
                slot.leave()


def _models_in(session: Path) -> list[ModelProcess]:
    return [ModelProcess(link.readlink()) for link in session.glob("*.model")]
