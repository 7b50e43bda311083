"""A fault stays with its sample or its GPU, and costs as little GPU time as it can."""

import json
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

import memtax
from memtax.media.read import count_frames
from tests.machine.test_model_processes import gone
from tests.support.project import wait_until

ON_GPU = "import os\ngpu = os.environ['CUDA_VISIBLE_DEVICES']"


@pytest.mark.parametrize("when", ["load", "roll"])
def test_a_full_gpu_is_left_out_and_a_bad_sample_fails_alone(bench, monkeypatch, when):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    bench.project.samples(10)
    code = {"load": "", "roll": "assert request.prompt != 's2'\n"}
    code[when] += "if gpu == '4': raise RuntimeError('CUDA out of memory')"
    bench.model(head=ON_GPU, gpus=1, **code)
    with bench.run() as run:
        outcomes = run.cases()
    assert "AssertionError" in outcomes.pop(2) and outcomes == ["generated"] * 9
    assert any(re.match("GPU 4 is left out: .*out of memory", line) for line in run.said)
    assert bench.count("loads") == 3


def test_a_sample_that_fits_no_gpu_costs_one_more_try_and_no_gpu(bench, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5")
    bench.project.samples(3)
    bench.model(roll="if request.prompt == 's1': raise RuntimeError('CUDA out of memory')", gpus=1)
    with bench.run() as run:
        first, second, third = run.cases()
    assert (first, third, bench.count("rollouts")) == ("generated", "generated", 4) and "out of memory" in second
    assert not any("left out" in line for line in run.said)


def test_a_model_that_loads_nowhere_is_not_tried_on_every_gpu(bench, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7")
    bench.model(load="raise KeyError('unet')", gpus=1)
    with bench.run() as run:
        assert all("could not load: KeyError: 'unet'" in outcome for outcome in run.cases())
    assert bench.count("loads") == 3


def test_a_model_that_is_always_short_is_stopped_and_its_video_kept(bench):
    bench.project.samples(20)
    bench.model(roll="yield np.zeros((161, 16, 16, 3), 'uint8')\nreturn")
    with bench.run() as run:
        outcomes = run.cases()
    assert (bench.count("loads"), bench.count("rollouts")) == (3, 3)
    assert all("161 frames. Expected 162" in outcome for outcome in outcomes)
    assert "3 others failed in the same way" in outcomes[-1]
    kept = Path(re.search("under no key, as (.*)", outcomes[1])[1])
    assert count_frames(kept) == 161 and kept.parent.parent == bench.project.sample("OV_s1")
    assert not list(bench.project.out.rglob("*generation.json"))
    assert kept in memtax.clean(bench.project.out) and not kept.parent.exists()


@pytest.mark.slow
def test_samples_that_fail_alike_do_not_keep_a_rerun_from_the_rest(bench):
    bench.project.samples(8)
    bench.model(roll="assert request.prompt in ('s3', 's7')")
    for generated in ([], [3, 7]):
        with bench.run() as run:
            assert [index for index, outcome in enumerate(run.cases()) if outcome == "generated"] == generated


def test_frames_are_converted_and_trimmed_and_the_request_names_its_sample(bench):
    roll = (
        "assert (request.sample, request.task) == ('OV_s0', 'OV')\nyield np.zeros((165, 3, 16, 16), 'float16')\nreturn"
    )
    bench.model(roll=roll, output_range=[-1, 1], trim_tail=True)
    assert (bench.once(), bench.level(), bench.record()["trimmed_frames"]) == ("generated", 128, 3)
    assert count_frames(bench.project.sample() / "video.mp4") == 162


def test_ctrl_c_after_the_last_frame_loses_nothing(bench):
    bench.project.samples(1)
    roll = "yield np.random.randint(0, 256, (162, 96, 96, 3), 'uint8')\nopen('done', 'w')\ntime.sleep(600)"
    bench.model(head="import time", roll=roll)
    process = bench.project.start()
    wait_until((bench.project.folder / "done").exists)
    os.killpg(process.pid, signal.SIGINT)
    bench.project.finish(process, 2)
    assert bench.once() == "reused"
    assert bench.record()["timings"]["generate_s"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(("number", "words"), [("SIGKILL", "its process ended"), ("SIGSTOP", "timeout of 1 s")])
def test_a_lost_supervisor_fails_the_case_in_time_and_leaves_no_process(bench, number, words):
    roll = f"""
supervisor = os.getppid()
if not (child := os.fork()):
    os.setsid()
    time.sleep(40)
    os._exit(0)
open("child", "w").write(str(child))
os.kill(supervisor, signal.{number})
time.sleep(40)
"""
    bench.model(head="import os, signal, time", roll=roll, timeout=1 if number == "SIGSTOP" else 30)
    with bench.run() as run:
        assert words in run.case()
        assert gone(int((bench.project.folder / "child").read_text()))


@pytest.mark.slow
def test_a_lone_surrogate_affects_its_own_sample_at_most(bench):
    project = bench.project
    project.samples(4)
    samples = project.folder / "samples.jsonl"
    samples.write_text(re.sub(r'"(s[012])"', r'"\1 \\ud83d"', samples.read_text()))
    roll = "print(request.prompt)\nself.environment = {'said': request.prompt}\n"
    bench.model(roll=roll + "if request.prompt == 's1 \\ud83d': raise ValueError(request.prompt)")
    project.configure({"adapter": "model.py:Model"}, metrics=["psnr"])
    with (project.folder / "conftest.py").open("a") as file:
        file.write(
            "import pytest\n@pytest.fixture(autouse=True)\ndef own_check(case):\n    yield\n"
            "    if 's2' in case.spec.name: raise ValueError(case.spec.sample.prompt())\n"
        )
    for workers in ("-n1", "-n0"):
        ran = project.run(workers, "--memtax-summary=summary.md", status=1)
        assert "1 failed, 3 passed, 1 error" in ran and "ValueError: s1 \\ud83d" in ran
        assert "ValueError: s1 \\ud83d" in ran.failures()["test_case[toy-OV_s1]"]
        assert project.metrics()["prompt"] == "s0 \\ud83d"
    assert "s1 \\ud83d" in json.loads((project.sample("OV_s1") / "problem.json").read_text())["reason"]
    assert "s1 \\ud83d" in memtax.summarize(project.out)[0].missing["OV_s1"]


def test_a_long_name_in_tmpdir_does_not_break_the_socket(bench, monkeypatch):
    with tempfile.TemporaryDirectory(prefix="临时" * 20, dir="/tmp") as folder:
        monkeypatch.setenv("TMPDIR", folder)
        monkeypatch.setattr(tempfile, "tempdir", None)
        bench.model()
        assert bench.once() == "generated"


# As `docker run` does, the client passes SIGTERM on to a process that memtax did not start, and waits for it.
CLIENT = "trap 'sleep 0.2; kill $1; cp s0.png $2; exit 0' TERM; sleep 600 & wait"


def test_a_command_that_times_out_can_stop_its_container_and_still_fails(bench):
    with subprocess.Popen(["sleep", "60"]) as container:
        bench.write({"client.sh": CLIENT, "run.sh": 'sh client.sh "$@"; echo done'})
        command = ["sh", "run.sh", str(container.pid), "{out}"]
        bench.project.configure(methods={"toy": {"command": command, "gpus": 0, "timeout": 1}})
        assert "timeout of 1 s" in bench.once()
        assert container.wait(1) == -signal.SIGTERM
    assert not (bench.project.sample() / "video.mp4").exists()


def test_a_command_that_ignores_sigterm_is_killed_after_the_wait(bench, monkeypatch):
    monkeypatch.setattr("memtax.machine.supervised.GRACE_S", 0.2)
    bench.write({"run.sh": "trap '' TERM; sleep 600 & echo $! > child; wait"})
    bench.project.configure(methods={"toy": {"command": ["sh", "run.sh", "{out}"], "gpus": 0, "timeout": 1}})
    assert "timeout of 1 s" in bench.once()
    assert gone(int((bench.project.folder / "child").read_text()))
