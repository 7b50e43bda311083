"""Model processes: their environment, their faults, and their end."""

import os
import signal
import subprocess
import sys
import venv
from multiprocessing import Pipe
from pathlib import Path

import numpy as np
import psutil
import pytest

from memtax.config import read_config
from memtax.core.camera import Lens, yaw_poses
from memtax.core.errors import ModelError
from memtax.core.protocol import Request
from memtax.machine.session import Session
from memtax.machine.slots import Slots
from memtax.models.process.wire import receive_request, send_request
from memtax.run.spec.method import resolve_method
from tests.support.project import TOY, UNUSED_PLUGINS, clean_environment, picture, wait_until

# xdist starts each worker cold.
WORKERS = ["-n0", pytest.param("-n2", marks=pytest.mark.slow)]


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def ask(project, monkeypatch):
    """Sends one prompt to the project's toy, without the rest of the suite, and returns the frames."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    session = Session()
    slots = Slots(session.folder, project.out, 1, print)

    def ask(prompt):
        file = project.folder / "memtax.toml"
        model = resolve_method("toy", read_config(file).methods["toy"], file).launcher()
        pieces = []
        with slots.take(model, lambda: None) as process:
            process.rollout(model, Request(picture(0), prompt, yaw_poses(range(162)), Lens(60, 40), 7), pieces.append)
        return np.concatenate(pieces)

    yield ask
    session.close()
    assert all(gone(event["pid"]) for event in project.events())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("raise", ["ValueError: a bad tensor", "Traceback", "toy_model.py"]),
        ("memory", ["MemoryError", "ran out of memory"]),
        ("killed", ["killed by signal 9", "out of memory"]),
        ("exit", ["SystemExit"]),
        ("hang", ["timeout of 2 s", "Raise `timeout`"]),
        ("stopped", ["timeout of 2 s"]),
        ("dtype", ["dtype float64", "Add `output_range = [0, 1]`"]),
        ("size", ["(24, 64, 3)", "Expected (48, 64, 3)"]),
        ("short", ["158 frames", "Expected 162"]),
        ("long", ["165 frames", "Expected 162", "`trim_tail = true`"]),
    ],
)
def test_a_fault_is_named_with_the_log_and_the_next_sample_works(project, ask, fault, words):
    project.configure(
        {"options": {"fault": fault, "when": "bad"}, "timeout": 2 if fault in ("hang", "stopped") else 60}
    )
    with pytest.raises(ModelError) as caught:
        ask("bad")
    for word in [*words, "the toy is about to fail"]:
        assert word in str(caught.value)
    assert all(gone(event["child"]) for event in project.events("hang"))
    assert ask("good").shape == (162, 48, 64, 3)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"options": {"pauze": 1}}, "Did you mean 'pause'?"),
        ({"adapter": "toy_model.py:Toi"}, "Did you mean 'Toy'?"),
        ({"adapter": "nowhere:Toy"}, "No module named 'nowhere'"),
        ({"options": {"fault": "slow load"}, "load_timeout": 1}, "Raise `load_timeout`"),
    ],
)
def test_a_model_that_cannot_load_says_why(project, ask, table, words):
    project.configure(table)
    with pytest.raises(ModelError, match="could not load") as caught:
        ask("any")
    assert words in str(caught.value)


def test_the_request_arrives_whole_and_global_generators_are_seeded(project, ask):
    (project.folder / "echo.py").write_text(
        "import numpy as np\n"
        "class Echo:\n"
        "    def __init__(self, device): assert device == 'cpu'\n"
        "    def rollout(self, request):\n"
        "        assert request.prompt == 'café ☕\\n<b>' and request.seed == 7\n"
        "        assert request.first_frame.flags.writeable\n"
        "        assert abs(request.camera_to_world[90, 0, 2] - 1) < 1e-12\n"
        "        assert abs(request.intrinsics(200, 100)[0, 0] - 173.205) < 1e-3\n"
        "        yield request.first_frame[None, ::-1]\n"
        "        yield np.random.randint(0, 256, (161, 48, 64, 3), 'uint8')\n"
    )
    project.configure({"adapter": "echo:Echo"})
    first, second = ask("café ☕\n<b>"), ask("café ☕\n<b>")
    assert np.array_equal(first[0], picture(0)[::-1])
    assert np.array_equal(first, second)


def test_the_context_and_the_keys_cross_to_the_models_process():
    frames, poses = np.stack([picture(1), picture(0)]), yaw_poses([-5, 0])
    more = {"context_frames": frames, "context_poses": poses, "pose_every": 4, "keys": [["w", "left"], []]}
    ours, theirs = Pipe()
    send_request(ours, Request(picture(0), "p", yaw_poses(range(9)), Lens(60, 40), 7, **more))
    got = receive_request(theirs)
    assert np.array_equal(got.context_frames, frames) and got.context_frames.flags.writeable
    assert np.array_equal(got.context_poses, poses) and (got.pose_every, got.keys) == (4, more["keys"])
    send_request(ours, Request(picture(0), "p", yaw_poses(range(9)), Lens(60, 40), 7))
    got = receive_request(theirs)
    assert (got.context_frames, got.context_poses, got.keys) == (None, None, None)


STOPS = """
class Model:
    def __init__(self, device): ...
    def rollout(self, request):
        breakpoint()
        yield request.first_frame[None].repeat(request.num_frames, 0)
"""


@pytest.mark.slow
def test_a_breakpoint_opens_pdb_on_the_terminal_and_the_run_goes_on(project):
    (project.folder / "stops.py").write_text(STOPS)
    project.configure({"adapter": "stops.py:Model"})
    command = [sys.executable, "-m", "pytest", "benchmarks", "--memtax-limit=1", *UNUSED_PLUGINS]
    # It gives pytest a terminal of its own, and types what it reads.
    on_a_terminal = [sys.executable, "-c", "import pty, sys; sys.exit(bool(pty.spawn(sys.argv[1:])))", *command]
    typed, environment = "p request.num_frames * 1001\nc\n", clean_environment(PYTHONBREAKPOINT=None)
    ran = subprocess.run(
        on_a_terminal, cwd=project.folder, env=environment, input=typed, capture_output=True, text=True, timeout=300
    )
    assert ran.returncode == 0 and "stops.py(" in ran.stdout and "(Pdb) 162162" in ran.stdout, ran.stdout


def test_a_breakpoint_with_no_terminal_says_so(project):
    (project.folder / "stops.py").write_text("breakpoint()")
    project.configure(methods={"toy": {"command": ["python", "stops.py", "{out}"], "gpus": 0}})
    assert "breakpoint() needs a terminal" in project.run("--memtax-limit=1", status=1)


@pytest.mark.parametrize("workers", WORKERS)
def test_a_failing_sample_fails_its_own_case_only(project, workers):
    project.samples(4)
    project.configure({"options": {"fault": "killed", "when": "s1"}})
    ran = project.run(workers, status=1)
    assert list(ran.failures()) == ["test_case[toy-OV_s1]"]
    assert "the toy is about to fail" in ran.failures()["test_case[toy-OV_s1]"]
    assert (project.summary()[0]["scored"], project.summary()[0]["expected"]) == ("3", "4")
    assert [path.name for path in project.sample("OV_s1").iterdir()] == ["problem.json"]
    assert all(gone(event["pid"]) for event in project.events())


def test_a_load_failure_is_not_retried(project):
    project.samples(5)
    project.configure({"gpus": 1, "options": {"fault": "load"}})
    ran = project.run("-n2", status=1, CUDA_VISIBLE_DEVICES="0")
    assert len(ran.failures()) == 5
    assert all("no weights here" in text and "the toy is loading" in text for text in ran.failures().values())
    assert len(project.events("load")) == 1
    assert "No case has a result" in ran


def test_an_adapter_runs_where_there_is_only_numpy(project, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    packages = next((tmp_path / "env").glob("lib/python*/site-packages"))
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / folder.name).symlink_to(folder)
    for package in ("utils", "wan"):
        (project.folder / "src" / package).mkdir(parents=True)
        (project.folder / "src" / package / "__init__.py").write_text(f"NAME = 'my {package}'\n")
    (project.folder / "src/model.py").write_text(
        "import importlib.util, os, sys, utils, wan\n"
        "class Model:\n"
        "    def __init__(self, device):\n"
        "        assert (utils.NAME, wan.NAME) == ('my utils', 'my wan')\n"
        "        for name in ('pytest', 'PIL', 'torch', 'pydantic', 'host', 'wire', 'tests'):\n"
        "            assert not importlib.util.find_spec(name), name\n"
        "    def rollout(self, request):\n"
        "        for chunk in request.chunks():\n"
        "            print('chatter ' * 50000); os.write(1, bytes(range(256))); print('more', file=sys.stderr)\n"
        "            yield request.first_frame[None].repeat(81, 0)\n"
    )
    project.configure({"adapter": "src/model.py:Model", "python": str(tmp_path / "env/bin/python")}, lossless=True)
    ran = project.run()
    assert "chatter" not in ran
    assert (project.metrics()["psnr"], project.metrics()["ssim"]) == (100, pytest.approx(1))
    assert b"chatter" in next(project.out.glob(".memtax/logs/toy-*.log")).read_bytes()


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_pytest(project, tmp_path_factory, how, workers):
    project.configure({"options": {"fault": "hang", "when": "s0"}})
    scratch = tmp_path_factory.mktemp("t")
    process = project.start(workers, "--memtax-sample=OV_s0", TMPDIR=str(scratch))
    hung = wait_until(lambda: project.events("hang"))[0]
    family = {child.pid for child in psutil.Process(process.pid).children(recursive=True)}
    assert {hung["pid"], hung["child"]} <= family
    # Ctrl-C goes to the terminal's whole group, and `kill -9` to pytest alone.
    (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
    project.finish(process, 2 if how == signal.SIGINT else -9)
    wait_until(lambda: all(map(gone, family)), 10)
    assert not list(scratch.glob("memtax-*"))


@pytest.mark.slow
def test_a_crashed_worker_costs_one_case(project):
    project.samples(4)
    project.configure({"gpus": 1, "options": {"pause": 0.3}})
    with (project.folder / "conftest.py").open("a") as file:
        file.write(
            "import os, memtax.machine.process as process\n"
            "real = process.send_request\n"
            "def send(connection, request):\n"
            "    real(connection, request)\n"
            "    if request.prompt == 's1': os._exit(1)\n"
            "process.send_request = send\n"
        )
    project.run("-n2", status=1, CUDA_VISIBLE_DEVICES="0")
    assert [row["sample"] for row in project.summary(name="per_sample.csv")] == ["OV_s0", "OV_s2", "OV_s3"]


@pytest.mark.slow
def test_two_ranks_run_through_torchrun_on_gloo(project):
    (project.folder / "ranks.py").write_text(
        "import torch, torch.distributed as dist\n"
        "from toy_model import Toy\n"
        "class Ranks(Toy):\n"
        "    def __init__(self, device):\n"
        "        super().__init__(device)\n"
        "        dist.init_process_group('gloo')\n"
        "    def rollout(self, request):\n"
        "        for chunk in request.chunks():\n"
        "            if request.prompt == 's2' and dist.get_rank() == 1: raise ValueError('rank one broke')\n"
        "            half = torch.from_numpy(request.first_frame).int()\n"
        "            half[dist.get_rank() :: 2] = 0\n"
        "            dist.all_reduce(half)\n"
        "            if dist.get_rank() == 0: yield half.byte().numpy()[None].repeat(81, 0)\n"
    )
    project.samples(3)
    project.configure({"adapter": "ranks.py:Ranks", "gpus": 2, "torchrun": True}, lossless=True)
    ran = project.run(status=1, CUDA_VISIBLE_DEVICES="5,7")
    assert [project.metrics(name)["psnr"] for name in ("OV_s0", "OV_s1")] == [100, 100]
    assert "rank one broke" in ran.failures()["test_case[toy-OV_s2]"]
    loads = project.events("load")
    assert sorted((event["device"], event["gpus"]) for event in loads) == [("cuda:0", "5,7"), ("cuda:1", "5,7")]
    assert all(gone(event["pid"]) for event in loads)


def test_one_adapter_can_be_listed_twice(project):
    (project.folder / "weights.pt").write_text("forget")
    project.configure(methods={"toy": TOY, "ablated": TOY | {"options": {"checkpoint": "weights.pt"}}})
    project.run()
    assert project.metrics()["psnr"] > project.metrics(method="ablated")["psnr"] + 10
    assert project.metrics(method="ablated")["provenance"]["method"]["options"] == {"checkpoint": "weights.pt"}


def test_the_model_side_imports_only_numpy():
    code = (
        "import sys, pkgutil, importlib, memtax.models as models; before = set(sys.modules)\n"
        "for found in pkgutil.walk_packages(models.__path__, 'memtax.models.'): importlib.import_module(found.name)\n"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before} - set(sys.stdlib_module_names))"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {name for name in loaded if not name.startswith(("_", "cython"))} == {"memtax", "numpy"}
