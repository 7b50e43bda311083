"""Run one of this folder's scripts in a model's interpreter."""

import os
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent


def run_script(name, checkout, *folders, cwd):
    """The script's arguments are the checkout and then the folders, with that of the tiny weights last."""
    env = os.environ | {"PYTHONPATH": str(HERE.parents[2]), "PYTHONDONTWRITEBYTECODE": "1", "HF_HUB_OFFLINE": "1"}
    command = [checkout.python, HERE / name, checkout.repo, *folders]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-4000:]
