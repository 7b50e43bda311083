"""What a config will do that its user may not mean, said before any GPU time is spent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from memtax.core.errors import MemtaxError, some
from memtax.run.context import Context


def unlike_references(context: Context) -> Iterator[str]:
    """Closure against the input image and closure against frame 0 are two quantities, never ranked together."""
    for suite in () if context.config.closure_reference else context.suites.values():
        methods = defaultdict[bool, dict[str, None]](dict)
        for spec in (spec for spec in context.cases.values() if spec.suite == suite.name):
            # A video that is not there fails its own case.
            with suppress(MemtaxError):
                if spec.sample.task.closure:
                    methods[spec.input_image(None) is None][spec.method.name] = None
        if len(methods) > 1:
            yield (
                f"On {suite.name}, closure is scored against the input image for {some(methods[False])}, and against "
                f"frame 0 for {some(methods[True])}, so they will not be ranked together. To score all alike, set "
                'closure_reference = "frame0" (or "input") above the first [table].'
            )
