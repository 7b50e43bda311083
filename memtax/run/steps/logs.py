"""Keeping a method's secrets out of its logs. A model may print its own options."""

from __future__ import annotations

import glob
import os
from contextlib import suppress

from memtax.core.secrets import hide, longest_first, real_secrets_in, secrets_in_the_environment
from memtax.run.context import Context
from memtax.run.dependencies.mentions import is_shell_script
from memtax.run.spec.arguments import named_files
from memtax.run.spec.method import Method
from memtax.store.layout import work_folder


def secrets_of(method: Method) -> list[str]:
    """Those of its table, of its shell scripts, of the environment, and of a .env beside the config."""
    texts = []
    for file in (method.config_file.with_name(".env"), *named_files(method.table, method.config_file.parent)):
        with suppress(OSError):
            if file.name == ".env" or is_shell_script(file):
                texts.append(os.fsdecode(file.read_bytes()))
    given = real_secrets_in([method.options, method.table.command, *texts])
    return longest_first([*given, *secrets_in_the_environment()])


def hide_secrets_in_logs(context: Context) -> None:
    """Also in those of runs that were killed. Each is rewritten in place, since another run may be adding to it."""
    for method in context.methods.values():
        secrets = secrets_of(method)
        if not secrets:
            continue
        for log in (work_folder(context.config.out) / "logs").glob(f"{glob.escape(method.name)}-*.log"):
            with suppress(OSError):
                text = os.fsdecode(log.read_bytes())
                if (hidden := hide(text, secrets)) != text:
                    log.write_bytes(os.fsencode(hidden))
