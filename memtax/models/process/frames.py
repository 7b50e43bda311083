"""Holding what a rollout yields to the frames that were asked for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from memtax.core.errors import InputError, ModelError
from memtax.core.protocol import Frame
from memtax.media.arrays import CONFIG_FIX, KEYWORD_FIX, as_frames


class WrongFrames(ModelError):
    """A model gave something other than the frames asked for."""


class WrongCount(WrongFrames):
    """It gave too few or too many."""


def too_many(what_came: str, expected: int, fix: str = CONFIG_FIX) -> WrongCount:
    line = "pass `trim_tail=True`" if fix == KEYWORD_FIX else "add `trim_tail = true` to its table in memtax.toml"
    return WrongCount(f"{what_came}. Expected {expected} in all. To drop the surplus at the end, {line}.")


def too_few(what_came: str, expected: int) -> WrongCount:
    return WrongCount(f"{what_came}. Expected {expected}, one for each pose.")


class Checked:
    """Runs of uint8 frames, to iterate over once. A run may share its memory with what the model yielded."""

    def __init__(self, runs: Iterable[Frame], expected: int, trim_tail: bool, fix: str) -> None:
        self._runs, self._expected, self._trim_tail, self._fix = runs, expected, trim_tail, fix
        self.trimmed = 0
        """How many frames `trim_tail` has dropped so far."""

    def __iter__(self) -> Iterator[Frame]:
        count, expected = 0, self._expected
        for run in self._runs:
            wanted = run[: max(expected - count, 0)] if self._trim_tail else run
            count += len(run)
            self.trimmed += len(run) - len(wanted)
            # A run that is too long is yielded before the error, so that the wrong video can be looked at.
            if len(wanted):
                yield wanted
            if count > expected and not self._trim_tail:
                raise too_many(f"rollout() yielded {count} frames so far", expected, self._fix)
        if count < expected:
            raise too_few(f"rollout() yielded {count} frames", expected)


def checked(
    pieces: Any,
    expected: int,
    *,
    output_range: tuple[float, float] | None = None,
    trim_tail: bool = False,
    fix: str = CONFIG_FIX,
) -> Checked:
    """What `rollout` returned, as uint8 frames. Iterating raises WrongFrames unless `expected` of one size come.

    `fix` is CONFIG_FIX or KEYWORD_FIX: whether errors tell the user to add a line to the config, or a keyword.
    """
    return Checked(_of_one_size(pieces, output_range, fix), expected, trim_tail, fix)


def _of_one_size(pieces: Any, output_range: tuple[float, float] | None, fix: str) -> Iterator[Frame]:
    if hasattr(pieces, "shape"):
        pieces = [pieces]
    if isinstance(pieces, (str, dict)) or not isinstance(pieces, Iterable):
        raise WrongFrames(f"rollout() returned {type(pieces).__name__}. Expected frames: use `yield frames`.")
    size = None
    for piece in pieces:
        try:
            run = as_frames(piece, output_range, fix=fix)
        except InputError as error:
            raise WrongFrames(str(error)) from None
        size = size or run.shape[1:]
        if run.shape[1:] != size:
            raise WrongFrames(f"rollout() yielded frames of shape {run.shape[1:]}. Expected {size}, like the first.")
        yield run
