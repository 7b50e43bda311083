"""Progress of long work, on stderr so that stdout stays fit for pipes."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Update = Callable[[int, int | None], None]
"""Takes how much is done, and the total where it is known."""

_LOG_EVERY_S = 10


@contextmanager
def progress(description: str) -> Iterator[Update]:
    """A bar on a terminal. In a log, a plain line now and then, so that quick work prints nothing."""
    if not sys.stderr.isatty():
        yield every_so_often(lambda count: print(f"{description}: {count}", file=sys.stderr, flush=True))
        return

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def every_so_often(say: Callable[[str], None]) -> Update:
    """An update function that passes a count such as `81/243` to `say`, no more often than a log can bear."""
    last = time.monotonic()

    def update(done: int, total: int | None) -> None:
        nonlocal last
        if time.monotonic() - last >= _LOG_EVERY_S:
            last = time.monotonic()
            say(f"{done}/{total}" if total else str(done))

    return update


def duration(seconds: float) -> str:
    """Rounded as a person would say it."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
