"""The steps of the GitHub Actions example that come before pytest."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from tests.support.project import ROOT

STEPS = re.findall(r"^ +- run: (.*)", (ROOT / "docs/gates.md").read_text(), re.MULTILINE)


@pytest.fixture
def shell(tmp_path):
    """Runs a command in `checkout/`, on a runner whose home is `tmp_path`."""
    (tmp_path / "checkout").mkdir()

    def shell(command):
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        ran = subprocess.run(
            ["bash", "-ec", command], cwd=tmp_path / "checkout", env=environment, text=True, capture_output=True
        )
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    return shell


def test_the_data_outlives_the_checkouts_cleaning(shell, tmp_path):
    (tmp_path / "memtax-data").mkdir()
    (tmp_path / "memtax-data/clip").write_text("frames")
    shell("git init && echo data > .git/info/exclude")
    for _ in range(2):
        shell("git clean -ffdx")
        for step in STEPS:
            if "data" in step:
                shell(step)
        assert shell("cat data/clip") == "frames"


@pytest.mark.slow
def test_memtax_is_installed_without_an_index(shell, tmp_path):
    pytest.importorskip("pip")
    pytest.importorskip("hatchling")
    (tmp_path / "memtax").symlink_to(ROOT)
    (tmp_path / "checkout/requirements.lock").touch()
    [arguments] = [step.partition("pip install")[2] for step in STEPS if "pip install" in step]
    offline = "--dry-run --no-index --no-deps --no-build-isolation --ignore-installed --disable-pip-version-check"
    assert "Would install memtax-" in shell(f"{shlex.quote(sys.executable)} -m pip install {offline} {arguments}")
