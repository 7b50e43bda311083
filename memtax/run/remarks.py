"""What a config will do that its user may not mean, said before any GPU time is spent."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from memtax.core.errors import MemtaxError, some
from memtax.run.context import Context


def unlike_references(context: Context) -> Iterator[str]:
    """Closure against the input image and closure against frame 0 are two quantities, never ranked together."""
    if context.config.closure_reference:
        return
    for suite in context.suites:
        against_input: dict[str, None] = {}
        against_frame_0: dict[str, None] = {}
        for spec in context.cases.values():
            if spec.suite == suite and spec.sample.task.closure:
                # A video that is not there fails its own case.
                with suppress(MemtaxError):
                    methods = against_input if spec.input_image(None) else against_frame_0
                    methods[spec.method.name] = None
        if against_input and against_frame_0:
            yield (
                f"On {suite}, closure is scored against the input image for {some(against_input)}, and against "
                f"frame 0 for {some(against_frame_0)}, so they will not be ranked together. To score all alike, set "
                'closure_reference = "frame0" (or "input") above the first [table].'
            )
