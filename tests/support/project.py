"""A user's project in a temporary folder, driven through real pytest and memtax processes."""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image

import memtax
from memtax.media.write import write_video

ROOT = Path(__file__).parents[2]
UNUSED_PLUGINS = ["-pno:hypothesispytest", "-pno:anyio", "-pno:huggingface_hub", "-pno:platformdirs"]
ALREADY_IMPORTED = "-Wignore::pytest.PytestAssertRewriteWarning"
MAE = "def mae(frame, truth):\n    return abs(frame.astype(int) - truth).mean()\n"
TOY = {"adapter": "toy_model.py:Toy", "gpus": 0}


def clean_environment(**more):
    """Without what would make an inner run act as part of the outer one, or of its CI job."""
    outer = ("PYTEST_", "GITHUB_STEP_SUMMARY", "SLURM_", "PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(outer) and name != "CI"}
    wanted = kept | {"CUDA_VISIBLE_DEVICES": "", "COLUMNS": "200"} | more
    return {name: value for name, value in wanted.items() if value is not None}


def to_toml(value, top=True):
    if isinstance(value, dict):
        pairs = [f"{json.dumps(key)} = {to_toml(item, False)}" for key, item in value.items() if item is not None]
        return "\n".join(pairs) + "\n" if top else "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(to_toml(item, False) for item in value) + "]"
    return json.dumps(value)


def recipe(title):
    """A section of the manual's recipes."""
    return (ROOT / "docs/recipes.md").read_text().split(f"\n## {title}\n")[1].partition("\n## ")[0]


def picture(seed, width=64, height=48):
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def clip(path, frames, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    pan = np.stack([np.roll(picture(seed), index, axis=1) for index in range(frames)])
    write_video(path, [pan], fps=16, lossless=True)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


@dataclass(frozen=True)
class Ran:
    status: int
    text: str
    junit: Path | None = None

    def __contains__(self, text):
        return text in self.text

    def __repr__(self):
        return f"exit status {self.status}:\n{self.text}"

    def cases(self):
        """The JUnit test cases, by name."""
        return {case.get("name"): case for case in ElementTree.parse(self.junit).iter("testcase")}

    def failures(self):
        found = {name: case.find("failure") for name, case in self.cases().items()}
        return {name: failure.text for name, failure in found.items() if failure is not None}


@cache
def _warm_process():
    """It ends when this process closes its pipe."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("warm.py"))]
    environment = clean_environment(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def run_module(module, arguments, folder, environment, kill_at=0):
    """`python -m module`, as its exit status and output. It runs in a fork, unless the environment shapes imports."""
    if any(name.startswith(("PYTHON", "NUMBA", "LC_", "LANG")) for name in environment):
        command = [sys.executable, "-m", module, *map(str, arguments)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        ran = subprocess.run(command, cwd=folder, env=clean_environment(**environment), text=True, timeout=600, **pipes)
        return ran.returncode, ran.stdout
    with tempfile.NamedTemporaryFile("r") as output:
        job = {"module": module, "arguments": list(map(str, arguments)), "folder": str(folder), "output": output.name}
        job |= {"environment": clean_environment(**environment), "kill_at": kill_at}
        print(json.dumps(job, default=str), file=_warm_process().stdin, flush=True)
        return int(_warm_process().stdout.readline()), output.read()


class Project:
    """It starts with two OV samples, `OV_s0` and `OV_s1`, whose prompts are their names, and the method `toy`."""

    def __init__(self, folder):
        self.folder = folder
        self.out = folder / "results"
        memtax.init(folder)
        shutil.copy(Path(__file__).with_name("toy_model.py"), folder)
        self.samples(2)
        self.configure()

    @classmethod
    def existing(cls, folder):
        project = object.__new__(cls)
        project.folder, project.out = folder, folder / "results"
        return project

    def samples(self, count):
        lines = []
        for index in range(count):
            Image.fromarray(picture(index)).save(self.folder / f"s{index}.png")
            lines.append(json.dumps({"mode": "OV", "image": f"s{index}.png", "prompt": f"s{index}"}))
        (self.folder / "samples.jsonl").write_text("\n".join(lines))

    def configure(self, toy=None, **keys):
        """Write memtax.toml. `toy` adds keys to that method's table."""
        config = {"metrics": ["psnr", "ssim"], "camera_check": False, "data": {"casm_samples": "samples.jsonl"}}
        config["revisit_gain"] = False
        config["methods"] = {"toy": TOY | (toy or {})}
        (self.folder / "memtax.toml").write_text(to_toml(config | keys))

    def start(self, *arguments, **environment):
        command = [sys.executable, "-m", "pytest", "benchmarks", *UNUSED_PLUGINS, *arguments]
        return self.spawn(command, **environment)

    def spawn(self, command, **environment):
        return subprocess.Popen(
            command,
            cwd=self.folder,
            env=clean_environment(**environment),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def finish(self, process, status=0):
        try:
            text, _ = process.communicate(timeout=600)
        finally:
            process.kill()
        ran = Ran(process.returncode, text, self.folder / "junit.xml")
        assert ran.status == status, ran
        return ran

    def run(self, *arguments, status=0, **environment):
        (self.folder / "junit.xml").unlink(missing_ok=True)
        arguments = ["benchmarks", *UNUSED_PLUGINS, "--junitxml=junit.xml", *arguments, ALREADY_IMPORTED]
        return self._run_module("pytest", arguments, status, environment)

    def memtax(self, *arguments, status=0, **environment):
        return self._run_module("memtax", arguments, status, environment)

    def _run_module(self, module, arguments, status, environment):
        ran = Ran(*run_module(module, arguments, self.folder, environment), self.folder / "junit.xml")
        assert ran.status == status, ran
        return ran

    def events(self, kind=None):
        path = self.folder / "events.jsonl"
        events = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
        return [event for event in events if kind in (None, event["event"])]

    def sample(self, name="OV_s0", method="toy"):
        return self.out / f"res_casm_test_{method}" / name

    def metrics(self, name="OV_s0", method="toy"):
        return json.loads((self.sample(name, method) / "metrics.json").read_text())

    def summary(self, folder="res_casm_test_toy", name="summary.csv"):
        return list(csv.DictReader((self.out / folder / name).open()))

    def csvs(self, out="results"):
        """Their rows, without the generation times, which differ from run to run."""

        def rows(path):
            read = csv.DictReader(path.read_text().splitlines(keepends=True))
            return [{name: cell for name, cell in row.items() if not name.startswith("generate_s")} for row in read]

        root = self.folder / out
        found = {str(path.relative_to(root)): rows(path) for path in sorted(root.glob("res_*/*.csv"))}
        assert found
        return found
