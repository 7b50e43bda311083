"""Every Python that a model starts finds this on its PYTHONPATH. It starts the read tracer, and then steps aside."""

# This runs as any Python starts, where pathlib would be one more import.
# ruff: noqa: PTH118, PTH120

import os
import sys

_here = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != _here]
if hasattr(sys, "addaudithook") and "memtax_untraced" not in sys._xoptions:
    import importlib.util

    _spec = importlib.util.spec_from_file_location("_tracer", os.path.join(os.path.dirname(_here), "tracer.py"))
    assert _spec and _spec.loader
    _tracer = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(_tracer)
    _tracer.start(os.environ.get(_tracer.FOLDER_VARIABLE))

# The environment may have one of its own.
_this = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError:
    sys.modules[__name__] = _this
