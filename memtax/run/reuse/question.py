"""What memtax says when it cannot tell whether a change matters."""

from __future__ import annotations

import json
import shlex
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from memtax.config import find_config, project_root, read_config
from memtax.core.errors import MemtaxError, some
from memtax.run.context import Context, cached_in_context
from memtax.run.reuse.compare import Difference
from memtax.run.spec.method import Method

_MOST_NAMED = 8


class Question(MemtaxError):
    """Something has changed, and only the user can say whether the frames would."""


def since_its_videos(method: Method, context: Context, differences: list[Difference]) -> Question:
    return Question(
        f"{method.name}: {_listed(differences)} changed since its videos were made, and may change their frames. "
        f"No GPU time was spent.\n{_answers(method, context, differences)}"
    )


def during_the_run(method: Method, context: Context, differences: list[Difference]) -> Question:
    return Question(
        f"{method.name} changed during this run: {_listed(differences)}. It has stopped, so as not to mix two "
        f"versions, and its finished videos are stored. If its own command made the change, only `ignore` helps."
        f"\n{_answers(method, context, differences)}"
    )


def _listed(differences: list[Difference]) -> str:
    return some(dict.fromkeys(difference.what for difference in differences), _MOST_NAMED)


def _answers(method: Method, context: Context, differences: list[Difference]) -> str:
    table = method.table_name
    ignore = json.dumps([*method.table.ignore, *_offered(differences)], ensure_ascii=False)
    key = json.dumps(table) if "." in table or "+" in table else table
    options = _keep_options(context)
    flag = " with: --memtax-on-change=generate" if context.config.on_change == "ask" else "."
    place = "replace the line" if method.table.ignore else "put this"
    return "\n".join(
        [
            f"  If the frames stay the same, run: {shlex.join(['memtax', 'keep', table, *options])}",
            f"  If they do not, run again{flag}",
            f"  If this never matters, {place} under [methods.{key}]: ignore = {ignore}",
        ]
    )


def _offered(differences: list[Difference]) -> list[str]:
    """Lines for `ignore`. Many files of one kind in one folder become a pattern."""
    alike = defaultdict[str, list[str]](list)
    for line in dict.fromkeys(difference.ignore for difference in differences if difference.ignore):
        folder, _, name = line.rpartition("/")
        alike[f"{folder}/*{Path(name).suffix}" if folder else line].append(line)
    offered = []
    for pattern, lines in alike.items():
        offered += [pattern] if len(lines) > _MOST_NAMED else lines
    return offered


@cached_in_context
def _keep_options(context: Context) -> list[str]:
    """Those that lead `memtax keep` to this run's config and results."""
    usual_file = usual_out = None
    with suppress(MemtaxError):
        usual_out = read_config(context.file).out
        usual_file = find_config(project_root())
    options = []
    if context.file != usual_file:
        options += ["--config", str(context.file)]
    if context.config.out != usual_out:
        options += ["--out", str(context.config.out)]
    return options
