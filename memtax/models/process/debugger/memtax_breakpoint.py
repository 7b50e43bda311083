"""`breakpoint()` in a model, whose own input is empty and whose output is a log: pdb on the user's terminal.

PYTHONBREAKPOINT names this module, so it is imported only when a model stops. It may run in any Python 3.
"""

import os
import pdb
import sys


def set_trace() -> None:
    terminal = os.environ.get("MEMTAX_TERMINAL")
    if not terminal:
        raise RuntimeError(
            "breakpoint() needs a terminal. Run pytest in the foreground of one, or set PYTHONBREAKPOINT=0 to go on."
        )
    # O_NOCTTY leaves the terminal to pytest, so that Ctrl-C still ends the whole run.
    keyboard = os.fdopen(os.open(terminal, os.O_RDONLY | os.O_NOCTTY))
    screen = os.fdopen(os.open(terminal, os.O_WRONLY | os.O_NOCTTY), "w")
    pdb.Pdb(stdin=keyboard, stdout=screen, nosigint=True).set_trace(sys._getframe(1))
