"""What the tests of reuse share. A model's frames have one level, so a video tells what it was made from."""

import json
import re
import tomllib

import numpy as np
from safetensors.numpy import save_file

from memtax.commands import keep
from tests.support.project import to_toml

LOAD = "from safetensors.numpy import load_file"
SCRIPT = """
import os, sys
import numpy as np
open("rollouts.log", "a").write("x")
{head}
np.save(sys.argv[1] + "/video.npy", np.full((162, 16, 16, 3), {level}, np.uint8))
"""


def weights(bench, level, name="model.safetensors"):
    (bench.project.folder / name).parent.mkdir(parents=True, exist_ok=True)
    save_file({"v": np.array([level])}, bench.project.folder / name)


def script(bench, level="1", *arguments, head="", python="python", **table):
    bench.write({"infer.py": SCRIPT.format(level=level, head=head)})
    command = [str(python), "infer.py", "{out_dir}", *arguments]
    bench.project.configure(methods={"toy": {"command": command, "gpus": 0, **table}})


def wrapped(bench, line, level, head=""):
    bench.write({"run.sh": line + "\n", "infer.py": SCRIPT.format(level=level, head=head)})
    # Nothing tells that an untraced Python only writes its log.
    table = {"command": ["sh", "run.sh", "{out_dir}", "{sample}"], "gpus": 0, "ignore": ["rollouts.log"]}
    bench.project.configure(methods={"toy": table})


def install(bench, site, package, version, code):
    """As pip would, but for the digests in RECORD."""
    for old in site.glob(f"{package}-*/METADATA"):
        old.parent.rename(site / f"{package}-{version}.dist-info")
    info = f"{package}-{version}.dist-info"
    files = {f"{package}/__init__.py": code, f"{info}/METADATA": f"Name: {package}\nVersion: {version}\n"}
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in files)
    bench.write({site / name: text for name, text in files.items()})


def everything(bench, **settings):
    with bench.run(**settings) as run:
        return run.cases()


def keep_all(bench):
    keep.keep(keep.propose("toy", bench.project.folder / "memtax.toml"))


def paste_ignore(bench, question):
    """Put the line that a question offers into the config."""
    file = bench.project.folder / "memtax.toml"
    config = tomllib.loads(file.read_text())
    table, line = re.search(r"under \[methods\.(\w+)\]: (ignore = .*)", question).groups()
    config["methods"][table] |= tomllib.loads(line)
    file.write_text(to_toml(config))
    return json.loads(line.removeprefix("ignore = "))


def assert_generates(bench, change, level=2):
    assert (bench.once(), bench.level()) == ("generated", 1)
    assert bench.once() == "reused"
    change()
    assert (bench.once(), bench.level()) == ("generated", level)


def assert_asks(bench, what):
    """Returns the question. The second sample has no video yet, and waits for the answer too."""
    rollouts, questions = bench.count("rollouts"), everything(bench)
    for question in questions:
        assert what in question.partition(" changed since")[0], question
        assert "memtax keep toy" in question and "--memtax-on-change=generate" in question
    assert bench.count("rollouts") == rollouts
    return questions[0]


def assert_notices(bench, change, what, level=2):
    """It asks, and `on_change` then gives the video of today's model."""
    assert (bench.once(), bench.level()) == ("generated", 1)
    assert bench.once() == "reused"
    change()
    assert_asks(bench, what)
    assert (bench.once(on_change="generate"), bench.level()) == ("generated", level)


def assert_free(bench, *changes):
    """No change costs a rollout or a question."""
    assert everything(bench) == ["generated"] * 2
    for change in changes:
        change()
        assert everything(bench) == ["reused"] * 2
    assert bench.count("rollouts") == 2
