"""One run of a method's `command`, for one sample."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from memtax.core.errors import InputError
from memtax.core.files import WriteError
from memtax.core.placeholders import fill, names_in, starts_with_placeholder
from memtax.core.protocol import Frame, Request
from memtax.machine.inputs import INPUTS, facts_of
from memtax.machine.launcher import Launcher
from memtax.machine.read_log import ReadLog, note_rollout
from memtax.machine.supervised import Failure, Rollout, Supervised, ending, may_be_gpu_fault, tail, timed_out
from memtax.models.process.loading import with_memory_hint

OUT_NAME = "video.mp4"
# Linux's limit for one argument.
_LONGEST_ARGUMENT = 2**17 - 1


class Command(Supervised):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.files = folder / "files"
        """Its inputs and its output."""

    def start(self, model: Launcher, gpus: Sequence[str], log: Path, held: Sequence[int]) -> None:
        """Nothing runs until there is a request."""
        self._gpus, self._log, self._held = gpus, log, held

    def rollout(self, model: Launcher, request: Request, take: Callable[[Frame], None]) -> Rollout:
        """Return when the command and all that it started are gone. Its frames are in a file, and not for `take`."""
        model = model.on_free_port()
        command = self._filled(model, request)
        (self.folder / "busy").touch()
        note_rollout(self.folder, self.folder / "busy")
        self._started = time.monotonic()
        try:
            self._spawn(model, command, self._gpus, self._log, self._held)
            while self.alive() and time.monotonic() - self._started < model.timeout:
                time.sleep(0.02)
            late = self.alive()
        finally:
            self.stop()
        if self.succeeded():
            return self.so_far()
        if late:
            raise Failure(f"{model.name} failed", timed_out(model), self.log)
        lines = tail(self.log).split("\n")
        last = lines[-1].strip()[:300]
        cause = ending("its command", self._status())
        if last:
            cause += f" Its last line: {with_memory_hint(last)}"
        # CUDA's errors run over a few lines.
        gpu_fault = may_be_gpu_fault("\n".join(lines[-6:]))
        raise Failure(f"{model.name} failed", cause, self.log, gpu_fault=gpu_fault)

    def succeeded(self) -> bool:
        return self._status() == 0

    def so_far(self) -> Rollout:
        seconds, versions = time.monotonic() - self._started, ReadLog.of(self.folder).versions
        return Rollout(load_s=None, generate_s=seconds, environment=versions, output=self.files / "out")

    def _filled(self, model: Launcher, request: Request) -> list[str]:
        """The command's arguments. This writes the files that they name."""
        used, out, options = names_in(model.arguments), self.files / "out", model.launch.options
        if "prompt" in used:
            _require_argument(request)
        values = facts_of(request) | {"out": str(out / OUT_NAME), "out_dir": str(out), "config_dir": str(model.cwd)}
        values |= {"gpus": model.launch.gpus, "devices": ",".join(self._gpus), "port": model.port}
        try:
            out.mkdir(parents=True)
            for name in (INPUTS.keys() - options.keys()) & set(used):
                file, make = INPUTS[name]
                values[name] = ""
                if (content := make(request)) is not None:
                    (self.files / file).write_bytes(content)
                    values[name] = str(self.files / file)
        except OSError as error:
            raise WriteError(self.files, error) from error
        located = {name: _located(value, model.cwd) for name, value in options.items()}
        program, *arguments = (
            fill(argument, values | (located if starts_with_placeholder(argument) else options))
            for argument in model.arguments
        )
        if program == "python":
            return [str(model.python), *arguments]
        return [os.path.expanduser(program), *arguments]  # noqa: PTH111


def _located(value: object, folder: Path) -> object:
    """An option with the whole path of each file that it names, which still works after the script changes folder.

    A folder counts only if it is written with a slash: `wan` or `test` is more often a word.
    """
    if isinstance(value, dict):
        return {key: _located(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [_located(item, folder) for item in value]
    if not isinstance(value, str) or not value.isprintable():
        return value
    # Not pathlib, which drops a last slash, and raises for a name that is too long.
    path = os.path.join(folder, os.path.expanduser(value))  # noqa: PTH111, PTH118
    return path if os.path.isfile(path) or ("/" in value and os.path.isdir(path)) else value  # noqa: PTH112, PTH113


def _require_argument(request: Request) -> None:
    text = request.prompt.encode(errors="replace")
    if b"\0" in text or len(text) > _LONGEST_ARGUMENT or text.decode() != request.prompt:
        raise InputError(
            f"{request.sample}: its prompt cannot be an argument: it holds a NUL or half of a character, or is over "
            "128 KiB. Mend it, or use {prompt_file} in the command."
        )
