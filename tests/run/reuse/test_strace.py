"""The kernel's own account of the files that a model opened, against memtax's record of them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from memtax.run.dependencies.entries import parse
from memtax.run.reuse.compare import comparison_of
from tests.run.reuse.test_files import UNSEEN
from tests.support.reuse import SCRIPT, weights

MODEL = f"""
import glob, importlib, json, mmap, pickle, shutil, sqlite3, subprocess, zipfile
from pathlib import Path
from PIL import Image
from safetensors.numpy import load_file
{UNSEEN}
import net.layers
importlib.import_module("net." + "late")
settings = json.load(open("conf/.hidden/settings.json"))
load_file(settings["weights"])
np.memmap("tab" + "le.dat"), np.load("arrays.npz")["a"], np.fromfile("raw" + ".dat"), Image.open("s0.png").load()
Path("latest" + ".pt").resolve().read_bytes(), [open(name).read() for name in glob.glob("prompts/*")]
unseen("lut.cube"), unseen(f"masks/{{sys.argv[2]}}.png")
sqlite3.connect("notes.db").execute("select * from sqlite_master").fetchall()
subprocess.run(["cat", "by_cat.txt"], check=True)
subprocess.run([sys.executable, "child.py"], check=True)
shutil.copy("template.txt", "copy.txt"), open("copy.txt").read(), open("viewer.txt").read()
"""
NAMES = """
    net/__init__.py net/layers.py net/late.py child.py table.dat raw.dat runs/7.pt prompts/a.txt lut.cube
    masks/OV_s0.png by_cat.txt template.txt viewer.txt
"""
FILES = NAMES.split()


def test_every_file_of_the_users_that_the_model_opened_is_in_its_record(bench, tmp_path):
    if not shutil.which("strace") or subprocess.run(["strace", "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs strace")
    folder, trace = bench.project.folder, tmp_path / "trace"
    bench.write(dict.fromkeys(FILES, "1") | {"notes.db": "", "env.sh": "STEPS=4"})
    bench.write({"conf/.hidden/settings.json": '{"weights": "../outside/w.safetensors"}'})
    bench.write({"infer.py": SCRIPT.format(head=MODEL, level=1), "model.sh": '. ./env.sh\npython infer.py "$@"'})
    # Under a name that no string gives, and outside the user's folders.
    bench.write({"run.sh": f'strace -ff -y -e trace=open,openat -o {tmp_path}/tra"ce" sh model.sh "$@"'})
    weights(bench, 1, "../outside/w.safetensors")
    np.savez(folder / "arrays.npz", a=np.ones(1))
    (folder / "latest.pt").symlink_to("runs/7.pt")
    table = {"command": ["sh", "run.sh", "{out_dir}", "{sample}"], "gpus": 0, "ignore": ["viewer.txt"]}
    bench.project.configure(methods={"toy": table})
    assert bench.once() == "generated"

    calls = "".join(file.read_text() for file in tmp_path.glob(f"{trace.name}.*"))
    opened = {Path(path) for path in re.findall(r"(?m)O_RD(?:ONLY|WR).* = \d+<(.*)>$", calls)}
    users = {path for path in opened if path.is_relative_to(tmp_path.resolve()) and path.is_file()}
    assert users >= {(folder / name).resolve() for name in FILES}
    with bench.run() as run:
        today = comparison_of(run.specs[0].method, run.context).today
        held = set()
        for entry, value in bench.record()["loaded"].items():
            if parse(entry).kind in ("file", "named"):
                held.add(os.path.realpath(today.path(entry)))
            elif parse(entry).kind == "folder":
                held.update(os.path.realpath(today.path(entry) / name) for name in today.listings.get(value))
    assert [path for path in users if str(path) not in held] == []
