"""What every process of one pytest run knows."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from memtax.commands.pytest_selection import with_on_change
from memtax.config import parse_config
from memtax.config.schema import Config
from memtax.config.values import locate
from memtax.core.files import write_json
from memtax.run.context import Context
from memtax.run.finish.gates import Gates
from memtax.run.spec.shards import parse_shard
from memtax.store.digests import key_of
from memtax.store.saved_run import SavedRun

CLEAR_LINE = "\r\x1b[K"


@dataclass(frozen=True)
class Handover:
    """What the controller settles for its workers, so that one that starts hours later runs the same config."""

    config_file: str
    config_text: str
    unmeasured: dict[str, str]
    folder: str
    started: float


class RunState:
    def __init__(self, config: pytest.Config, handover: Handover) -> None:
        self.config = config
        self.handover = handover
        self.folder = Path(handover.folder)
        # Taken now, while pytest is not capturing. A worker's stderr is the controller's.
        self._stderr = os.dup(2)
        config.add_cleanup(lambda: os.close(self._stderr))
        self.is_verbose = config.getoption("verbose", 0) > 0
        self.has_bar = os.isatty(self._stderr) and os.environ.get("TERM") != "dumb" and not self.is_verbose

        file = Path(handover.config_file)
        settings = settings_of(config, handover.config_text, file)
        # A baseline that is being replaced need not fit.
        chosen = config.option.memtax_baseline is not None or config.option.memtax_save_baseline
        baseline = path_option(config, "baseline") if chosen else settings.baseline
        expected = SavedRun.read(baseline).scores if baseline else ()
        self.context = Context(
            file,
            settings,
            self.say,
            self.folder / "cache",
            show_activity=self.show_activity,
            unmeasured=handover.unmeasured,
            expected=expected,
            stored_only=config.option.memtax_stored_only,
        )
        self.context.require_cases()
        self.shard = parse_shard(config.option.memtax_shard) if config.option.memtax_shard else None
        self.gates = Gates(self.context, baseline, check_fit=not only_lists(config))

    def say(self, text: str) -> None:
        """Show a line at once, from any process. One that this run has said already is not said again."""
        with suppress(OSError):
            said = self.folder / "said" / key_of(text)[-32:]
            if said.exists():
                return
            said.mkdir(parents=True)
        self.write(f"{CLEAR_LINE if self.has_bar else ''}memtax: {text}\n")

    def write(self, text: str) -> None:
        with suppress(OSError):
            os.write(self._stderr, text.encode(errors="replace"))

    def show_activity(self, text: str) -> None:
        """What a process is busy with. With `-v` it gets a line, and otherwise the progress shows the latest."""
        if self.is_verbose:
            self.say(text)
            return
        with suppress(OSError):
            (self.folder / "activity").write_text(text, encoding="utf-8", errors="replace")

    def activity(self) -> str:
        with suppress(OSError):
            return (self.folder / "activity").read_text(encoding="utf-8", errors="replace")
        return ""

    def publish_selection(self, names: list[str]) -> None:
        write_json(self.folder / "selection.json", names)
        if file := path_option(self.config, "list"):
            write_json(file, names)

    def selection(self) -> list[str]:
        """The selected cases, as `suite/method/sample`, with `/seed_N` for a later seed.

        Under xdist only the workers collect.
        """
        file = self.folder / "selection.json"
        return json.loads(file.read_bytes()) if file.exists() else []


def only_lists(config: pytest.Config) -> bool:
    """Whether the cases are only listed, which needs no metric's weights."""
    return config.option.collectonly and not config.option.memtax_check


def settings_of(config: pytest.Config, text: str, file: Path) -> Config:
    settings = with_on_change(parse_config(text, file, path_option(config, "out")), config.option)
    if config.option.memtax_inputs_only and config.option.collectonly:
        from memtax.commands.export import inputs_only

        return inputs_only(settings)
    return settings


def path_option(config: pytest.Config, name: str) -> Path | None:
    value = config.getoption(f"memtax_{name}")
    return locate(value, config.invocation_params.dir) if value else None
