"""Adapters and the model process. This package needs only Python 3.10 and NumPy until a model loads."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from memtax.core.protocol import Request


class Model(Protocol):
    """A loaded world model. Its class is called with `device` and the config's options, and need not inherit this."""

    def rollout(self, request: Request) -> Iterable[Any]:
        """Yield runs of frames, one frame for each of the request's poses in all."""
