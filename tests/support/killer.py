"""A pytest plugin that counts the steps of each phase of a run, and sends SIGKILL at the one named in KILL_AT."""

import json
import os
import signal
import sys
import threading
from collections import Counter
from pathlib import Path

FILES = {
    "generation": "memtax/models/process/wire.py",
    "encoding": "memtax/media/write.py",
    "scoring": "memtax/metrics/engine/scoring.py",
    "summary": "memtax/analysis/summary.py",
}
steps = Counter()


def step(phase):
    steps[phase] += 1
    if os.environ.get("KILL_AT") == f"{phase}:{steps[phase]}":
        os.kill(os.getpid(), signal.SIGKILL)


def on_call(frame, *_):
    for phase, file in FILES.items():
        if frame.f_code.co_filename.endswith(file):
            step(phase)


def on_event(event, arguments):
    if event == "os.rename" and "/res_casm_test_" in str(arguments[1]):
        step("csv" if str(arguments[1]).endswith(".csv") else "storing")


def pytest_collection_finish():
    sys.settrace(on_call)
    threading.settrace(on_call)
    sys.addaudithook(on_event)


def pytest_terminal_summary():
    Path("steps.json").write_text(json.dumps(steps))
