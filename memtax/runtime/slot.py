"""The devices that one copy of a model takes.

A loaded model belongs to its devices, not to a worker. In the session's folder, each device has a lock, held during
a load or a rollout, and a link to the folder of the model on it. CPU methods share a few `cpu` devices in the same way.
"""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from memtax.core.files import Lock
from memtax.runtime.cards import Cards
from memtax.runtime.process import ModelProcess

TAKEN = "taken"
# Handing a card to another run costs a load, so both waits grow with the model's load time.
SHORTEST_TURN_S = 600
LOADS_A_TURN = 10
SHORTEST_IDLE_S = 10


class Slot:
    def __init__(self, session: Path, devices: dict[str, str | None]) -> None:
        """`devices` gives their names in the session's folder, with their GPUs."""
        self.name = "+".join(devices)
        self.gpus = [gpu for gpu in devices.values() if gpu]
        self.cards = Cards(self.gpus)
        self._session = session
        self._devices = devices
        self._locks: list[Lock] = []

    def __str__(self) -> str:
        return f"GPU {','.join(self.gpus)}"

    def lock(self) -> bool:
        """Lock all of its devices against the run's other workers, or none."""
        for device in list(self._devices)[len(self._locks) :]:
            self._locks.append(Lock(self._session / f"{device}.lock"))
            if not self._locks[-1].acquire(wait=False):
                self.leave()
                return False
        return True

    def leave(self) -> None:
        self.cards.release()
        while self._locks:
            self._locks.pop().release()

    def models(self) -> list[ModelProcess]:
        """The last to be started on each device, alive or not."""
        links = (self._session / f"{device}.model" for device in self._devices)
        return [ModelProcess(link.readlink()) for link in links if link.is_symlink()]

    def copy_of(self, method: str) -> ModelProcess | None:
        return next((model for model in self.models() if _tenancy(model)[0] == method and model.alive()), None)

    def new_folder(self, method: str) -> Path:
        """Give the devices to a process that has not started yet."""
        folder = Path(tempfile.mkdtemp(prefix="", dir=self._session))
        (folder / "tenancy").write_text(json.dumps([method, self._devices]))
        for device in self._devices:
            (folder / device).symlink_to(folder)
            (folder / device).replace(self._session / f"{device}.model")
        return folder

    def turn_is_over(self, model: ModelProcess) -> bool:
        """Whether the model must make way for another run, although it has work to do."""
        return self.cards.wanted() and model.since_load_s() > max(SHORTEST_TURN_S, LOADS_A_TURN * model.load_s())


def ready_copies(session: Path, method: str) -> set[Path]:
    """Those that no worker has taken."""
    copies = (model for model in _placed(session) if _tenancy(model)[0] == method and model.ready())
    return {model.folder for model in copies if not (model.folder / TAKEN).exists()}


def hand_over_idle_cards(session: Path) -> None:
    """Stop each model that has no work while another run waits. Its own run may be waiting for that one."""
    for model in _placed(session):
        slot = Slot(session, _tenancy(model)[1])
        if slot.cards.wanted() and slot.lock():
            try:
                if model.alive() and (not model.ready() or model.idle_s() > max(SHORTEST_IDLE_S, model.load_s())):
                    model.stop()
            finally:
                slot.leave()


def _placed(session: Path) -> list[ModelProcess]:
    return [ModelProcess(link.readlink()) for link in session.glob("*.model")]


def _tenancy(model: ModelProcess) -> tuple[str, dict[str, str | None]]:
    method, devices = json.loads((model.folder / "tenancy").read_text())
    return method, devices
