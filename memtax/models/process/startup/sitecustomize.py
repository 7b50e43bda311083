"""Every Python that a model starts finds this on its PYTHONPATH. It starts the witness, and then steps aside."""

# This runs as any Python starts, where pathlib would be one more import.
# ruff: noqa: PTH118, PTH120

import os
import sys

_here = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != _here]
if hasattr(sys, "addaudithook"):
    import importlib.util

    _spec = importlib.util.spec_from_file_location("_witness", os.path.join(os.path.dirname(_here), "witness.py"))
    assert _spec and _spec.loader
    _witness = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(_witness)
    _witness.start(os.environ.get(_witness.FOLDER_VARIABLE))

# The environment may have one of its own.
_this = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError:
    sys.modules[__name__] = _this
