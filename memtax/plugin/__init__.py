"""The pytest plugin. Every pytest run on the machine loads this module, so it imports nothing more until it is used."""

from __future__ import annotations

import argparse
import gc
import os
from pathlib import Path

import pytest

from memtax.plugin import hooks

_ACTIVE = pytest.StashKey[bool]()


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hooks)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("memtax", "memtax (write paths as --option=PATH)").addoption
    add("--memtax-config", metavar="FILE", help="the config (default: memtax.toml beside benchmarks/, or the demo)")
    add("--memtax-out", metavar="DIR", help="the results folder, in place of the config's")
    # Two flags, since one with an optional value would take the `benchmarks` that follows it for its value.
    for flag, choice, help_text in (
        ("--memtax-regenerate", "resume", "generate again, or go on doing so, and move the old videos aside"),
        ("--memtax-regenerate=again", "again", "the same, but start over if an earlier one is unfinished"),
    ):
        add(flag, action="store_const", dest="memtax_regenerate", const=choice, help=help_text)
    help_text = "what to do when something that the model used has changed, in place of the config's on_change"
    add("--memtax-on-change", choices=("ask", "generate"), help=help_text)
    for name, metavar in (("method", "NAME"), ("sample", "ID"), ("task", "TASK")):
        help_text = f"select exactly this {name}; repeat it, or separate several with commas"
        add(f"--memtax-{name}", action="append", default=[], metavar=metavar, help=help_text)
    add("--memtax-limit", type=int, metavar="N", help="take only N samples of each task, for a smoke test")
    add("--memtax-shard", metavar="I/N", help="run the Ith of N equal parts of the selection, from 1")
    add("--memtax-baseline", metavar="FILE", help="fail what falls below this saved run; empty for no baseline")
    add("--memtax-save-baseline", metavar="FILE", help="save the selected methods' scores as a baseline")
    add("--memtax-stored-only", action="store_true", help="judge stored results; fail a case that needs any work")
    add(
        "--memtax-summary",
        metavar="FILE",
        default=os.environ.get("GITHUB_STEP_SUMMARY"),
        help="append a Markdown summary to this file (default: $GITHUB_STEP_SUMMARY)",
    )
    add("--memtax-list", metavar="FILE", help="write the selected cases to this file, as a JSON list")
    add("--memtax-inputs-only", action="store_true", help=argparse.SUPPRESS)  # For `memtax export`.
    add("--memtax-check", action="store_true", help=argparse.SUPPRESS)  # With --collect-only: check as a run does.
    add("--memtax-started", type=float, metavar="TIME", help="with --memtax-regenerate: keep videos made since then")


def _named_benchmarks(config: pytest.Config) -> Path | None:
    """The benchmarks' folder, if the run names it or something in it."""
    benchmarks = None if config.getoption("help") else config.hook.pytest_memtax_benchmarks()
    paths = [(config.invocation_params.dir / arg.partition("::")[0]).resolve() for arg in getattr(config, "args", ())]
    return benchmarks if benchmarks and any(path.is_relative_to(benchmarks.resolve()) for path in paths) else None


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    benchmarks = _named_benchmarks(config)
    # Beside xdist's and this one, an implementation is the user's own choice.
    has_own_hook = len(config.hook.pytest_xdist_auto_num_workers.get_hookimpls()) > 2
    if not benchmarks or has_own_hook or "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ:
        return None
    from memtax.plugin.activate import auto_workers

    return auto_workers(config, benchmarks)


def pytest_configure(config: pytest.Config) -> None:
    if not (benchmarks := _named_benchmarks(config)):
        return
    from memtax.core.errors import MemtaxError
    from memtax.plugin.activate import activate

    try:
        activate(config, benchmarks)
    except MemtaxError as error:
        raise pytest.UsageError(str(error)) from None
    config.stash[_ACTIVE] = True
    # What has been imported lives until the end, so the garbage collector need not go through it again and again.
    gc.freeze()


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """Benchmarks cost GPU hours, so they run only when their folder is named, never with a project's other tests."""
    benchmarks = None if config.stash.get(_ACTIVE, False) else config.hook.pytest_memtax_benchmarks()
    if (
        benchmarks
        and collection_path.suffix == ".py"
        and collection_path.resolve().is_relative_to(benchmarks.resolve())
    ):
        return b"memtax" in collection_path.read_bytes() or None
    return None


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """The same for a benchmark whose file does not mention memtax."""
    benchmarks = None if config.stash.get(_ACTIVE, False) else config.hook.pytest_memtax_benchmarks()
    if benchmarks:
        items[:] = [item for item in items if not (item.path.is_relative_to(benchmarks) and _lacks_case(item))]


def _lacks_case(item: pytest.Item) -> bool:
    info = getattr(item, "_fixtureinfo", None)
    return info is not None and "case" in info.names_closure and "case" not in info.name2fixturedefs
