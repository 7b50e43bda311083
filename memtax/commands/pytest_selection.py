"""What pytest would select for some arguments, found by asking it."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from memtax.config import config_file, project_root, read_config
from memtax.config.schema import Config
from memtax.config.values import locate
from memtax.core.errors import ConfigError


class PytestSelection:
    """`failure` opens the message of any fault, such as "nothing was submitted"."""

    def __init__(self, arguments: Sequence[str], failure: str) -> None:
        self._failure = failure
        self.options = own = self._parse(arguments)
        self.file = config_file(own.memtax_config)
        out = locate(own.memtax_out, Path.cwd()) if own.memtax_out else None
        self.config = with_on_change(read_config(self.file, out), own)
        benchmarks = project_root() / "benchmarks"
        named = any(Path(arg.partition("::")[0]).absolute().is_relative_to(benchmarks) for arg in arguments)
        self.command = [sys.executable, "-m", "pytest", *([] if named else [str(benchmarks)]), *arguments]

    def cases(self, *more: str) -> list[str]:
        """Their names, as --memtax-list gives them."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "cases.json")
            command = [*self.command, *more, "--collect-only", "--memtax-check", "--junitxml=", f"--memtax-list={file}"]
            collected = subprocess.run(command, capture_output=True, errors="replace", check=False)
            if collected.returncode or not file.exists():
                raise ConfigError(f"{self._failure}:\n{(collected.stdout + collected.stderr).strip()}")
            return json.loads(file.read_bytes())

    def _parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        for option in ("--memtax-config", "--memtax-out", "--memtax-shard"):
            parser.add_argument(option)
        parser.add_argument("--junitxml", "--junit-xml")
        parser.add_argument("--memtax-regenerate", action="store_const", const="resume")
        parser.add_argument("--memtax-regenerate=again", action="store_const", const="again", dest="memtax_regenerate")
        parser.add_argument("--memtax-on-change")
        parser.add_argument("--memtax-stored-only", action="store_true")
        parser.add_argument("--memtax-started", type=float)
        try:
            return parser.parse_known_args(arguments)[0]
        except argparse.ArgumentError as error:
            raise ConfigError(f"{self._failure}: {error}") from None


def with_on_change(config: Config, options: argparse.Namespace) -> Config:
    """Whoever asks for new videos has answered any question about the old ones."""
    on_change = "generate" if options.memtax_regenerate else options.memtax_on_change or config.on_change
    return config.model_copy(update={"on_change": on_change})
