"""Mean gates as test cases of their own, so that the terminal, JUnit and the exit status all count them."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any, Literal

import pytest

from memtax.analysis.limits import Verdict
from memtax.run.finish.gates import in_ci


def emit(session: pytest.Session, benchmarks: Path, verdict: Verdict, *, in_shard: bool) -> None:
    config = session.config
    folder = (
        benchmarks.relative_to(config.rootpath) if benchmarks.is_relative_to(config.rootpath) else Path("benchmarks")
    )
    file = (folder / f"test_{verdict.suite}.py").as_posix()
    nodeid, location = f"{file}::{verdict.name}", (file, 0, verdict.name)

    def report(when: Literal["setup", "call", "teardown"], outcome: Any = "passed", longrepr: Any = None) -> None:
        now, properties = time.time(), list(verdict.scores.items())
        made = pytest.TestReport(
            nodeid, location, {}, outcome, longrepr, when, start=now, stop=now, user_properties=properties
        )
        config.hook.pytest_runtest_logreport(report=made)

    session.testscollected += 1
    config.hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
    report("setup")
    if verdict.outcome != "not judged":
        report("call", verdict.outcome, verdict.message or None)
    elif in_shard or not in_ci():
        report("call", "skipped", (str(config.rootpath / file), 1, verdict.message))
    else:
        report("call", "failed", f"{verdict.message}\nIn CI that is a failure. Select the whole group.")
    report("teardown")
    config.hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)
