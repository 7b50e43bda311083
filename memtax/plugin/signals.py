"""A cancelled CI job or Slurm task ends like Ctrl-C, so that its JUnit file and summary say that it is incomplete."""

from __future__ import annotations

import os
import signal
import sys
import threading
from contextlib import suppress

import pytest


def end_gracefully_on_sigterm(config: pytest.Config) -> None:
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        return
    received = []

    def interrupt(*_: object) -> None:
        received.append(True)
        if len(received) == 1:
            raise KeyboardInterrupt

    def restore() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received:
            # Whoever sent it must see that it was the cause: Slurm's requeueing depends on that.
            with suppress(OSError):
                sys.stdout.flush()
            os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGTERM, interrupt)
    config.add_cleanup(restore)
