"""What a run shows while it works, and how it ends."""

import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest

from memtax.cli import app
from tests.support.project import TOY, UNUSED_PLUGINS, clean_environment

WAITS = """
import time

import memtax.plugin.clock, memtax.plugin.progress

memtax.plugin.clock.FIRST_AFTER_S = 0
memtax.plugin.progress.FIRST_LINE_AFTER_S = memtax.plugin.progress.MOST_BETWEEN_LINES_S = 0.1


def pytest_runtest_teardown():
    time.sleep(0.6)
"""


def slowed(project):
    with (project.folder / "conftest.py").open("a") as file:
        file.write(WAITS)
    project.configure(methods={"toy": TOY, "twin": TOY})


@pytest.mark.slow
def test_a_log_says_how_far_the_run_is_and_how_long_it_has_left(project):
    slowed(project)
    ran = project.run()
    assert re.search(r"memtax: 1/4 cases, at least \d+ s left\n", ran.text)
    assert re.search(r"memtax: 3/4 cases, about \d+ s left\n", ran.text) and "\r" not in ran


@pytest.mark.slow
def test_a_terminal_gets_one_bar_and_no_line_for_a_case(project):
    slowed(project)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "pytest", "benchmarks", *UNUSED_PLUGINS, "--color=no"]
    environment = clean_environment(TERM="xterm")
    with subprocess.Popen(command, cwd=project.folder, env=environment, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while piece := terminal.read(4096):
                shown += piece
    during = shown.decode().partition("selected 4 cases")[2].partition(" memtax =")[0]
    assert process.returncode == 0 and "] 3/4 cases" in during and during.count("\n") <= 4


@pytest.mark.slow
def test_an_interrupted_run_names_no_winner_and_says_how_to_resume(project):
    project.configure(methods={"forget": {}, "recall": {}}, revisit_gain=True)
    assert "recall remembers best" in project.run() and "recall remembers best" in project.run("-k", "forget")
    with (project.folder / "conftest.py").open("a") as file:
        file.write("def pytest_runtest_call(item):\n    if 's1' in item.name:\n        raise KeyboardInterrupt\n")
    ran = project.run("-k", "forget", status=2)
    assert "Next: run the same command again to resume" in ran and "revisit gain is" not in ran


def test_a_reason_to_generate_again_is_said_once_for_a_method(project):
    project.run()
    project.configure(seed=1)
    assert project.run().text.count("seed (42 → 1) changed") == 2


def test_the_next_command_works_as_it_is_printed(project):
    assert "memtax report` for" in project.run()
    ran = project.run("--memtax-out=other results")
    program, *arguments = shlex.split(re.search("Next: `(.*?)`", ran.text)[1])
    assert program.endswith("memtax") and "other results/report/index.html" in project.memtax(*arguments)
    (project.folder / "s0.png").write_text("no image")
    assert "Next: mend what failed" in project.run(status=1)


def test_outside_an_activated_environment_each_next_command_has_its_own_line(project):
    ran = project.run(PATH=os.defpath)
    lines = ran.text.partition("Next: ")[2].splitlines()[:2]
    assert [shlex.split(line.split("`")[1])[1:] for line in lines] == [["report"], ["summarize"]]


def test_a_baseline_that_is_not_configured_is_named_in_its_link(project):
    assert "docs/baselines.md#worldkv" in project.run("-k", "worldkv", status=4)


def test_help_groups_every_command_and_cuts_no_description(project):
    text = " ".join(project.memtax("--help").text.split())
    for command in app.registered_commands:
        assert f" {command.callback.__name__} {command.callback.__doc__.splitlines()[0]}" in text
    assert "..." not in text.partition("Options:")[2] and "Read and publish the results:" in text
