"""What memtax says when it cannot tell whether a change matters."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable
from contextlib import suppress

from memtax.config import find_config, project_root, read_config
from memtax.core.errors import MemtaxError, some
from memtax.run.context import Context
from memtax.run.method import Method
from memtax.run.reuse.compare import Difference

_MOST_NAMED = 8
_MOST_IGNORED = 50


class Question(MemtaxError):
    """Something has changed, and only the user can say whether the frames would."""


def since_its_videos(method: Method, context: Context, differences: Iterable[Difference]) -> Question:
    differences = list(differences)
    return Question(
        f"{method.name}: {_listed(differences)} changed since its videos were made, and may change their frames. "
        f"No GPU time was spent.\n{_answers(method, context, differences)}"
    )


def during_the_run(method: Method, context: Context, differences: Iterable[Difference]) -> Question:
    differences = list(differences)
    return Question(
        f"{method.name} changed during this run: {_listed(differences)}. It has stopped, so as not to mix two "
        f"versions, and its finished videos are stored.\n{_answers(method, context, differences)}"
    )


def _listed(differences: list[Difference]) -> str:
    return some(dict.fromkeys(difference.what for difference in differences), _MOST_NAMED)


def _answers(method: Method, context: Context, differences: list[Difference]) -> str:
    table = method.sweep.of if method.sweep else method.name
    offered = list(dict.fromkeys(difference.ignore for difference in differences if difference.ignore))
    ignore = json.dumps([*method.table.ignore, *offered[:_MOST_IGNORED]], ensure_ascii=False)
    key = json.dumps(table) if "." in table or "+" in table else table
    return "\n".join(
        [
            f"  If the frames stay the same, run: {shlex.join(['memtax', 'keep', table, *_keep_options(context)])}",
            "  If they do not, run again with: --memtax-on-change=generate",
            f"  If this never matters, put under [methods.{key}]: ignore = {ignore}",
        ]
    )


def _keep_options(context: Context) -> list[str]:
    """Those that lead `memtax keep` to this run's config and results."""
    usual_file = usual_out = None
    with suppress(MemtaxError):
        usual_out = read_config(context.file).out
        usual_file = find_config(project_root())
    options = [] if context.file == usual_file else ["--config", str(context.file)]
    return options + ([] if context.config.out == usual_out else ["--out", str(context.config.out)])
