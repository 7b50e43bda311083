"""Sharing GPUs among workers. The GPUs are only names: the toy reports what it was given."""

import itertools

import pytest

from memtax.machine import devices
from tests.support.project import TOY


def spans(project):
    """The (start, end, GPUs) of each rollout."""
    ends = {(event["pid"], event["prompt"]): event["time"] for event in project.events("end")}
    return [(e["time"], ends[e["pid"], e["prompt"]], set(e["gpus"].split(","))) for e in project.events("start")]


def assert_never_shared(project):
    for (start, end, gpus), (other_start, other_end, others) in itertools.combinations(spans(project), 2):
        assert not gpus & others or end <= other_start or other_end <= start


@pytest.mark.slow
def test_four_workers_share_two_gpus(project):
    project.samples(10)
    project.configure({"gpus": 1, "options": {"pause": 0.2}}, metrics=["psnr"])
    ran = project.run("-n4", "-v", CUDA_VISIBLE_DEVICES="5,7")
    assert sorted((event["gpus"], event["device"]) for event in project.events("load")) == [
        ("5", "cuda"),
        ("7", "cuda"),
    ]
    assert len(spans(project)) == 10
    assert_never_shared(project)
    assert "casm/toy/OV_s3: generated 81/162 frames" in ran
    timings = project.metrics()["timings"]
    assert timings["generate_s"] >= 0.4
    assert timings["load_s"] > 0
    assert timings["peak_gpu_bytes"] is None


@pytest.mark.slow
def test_each_method_loads_once_when_it_needs_every_gpu(project):
    project.samples(5)
    method = TOY | {"gpus": 2, "options": {"pause": 0.03}}
    project.configure(methods=dict.fromkeys(["zeta", "alpha", "mid"], method), metrics=["psnr"])
    project.run("-n4", CUDA_VISIBLE_DEVICES="5,7")
    assert [event["gpus"] for event in project.events("load")] == ["5,7"] * 3
    assert len(spans(project)) == 15
    assert_never_shared(project)


@pytest.mark.slow
def test_a_gpu_that_is_taken_leaves_the_other_to_serve(project):
    project.samples(6)
    project.configure({"gpus": 1, "options": {"fault": "load on 5", "pause": 0.1}}, metrics=["psnr"])
    (project.folder / "toy_model.py").write_text(
        (project.folder / "toy_model.py").read_text().replace('== "5":', '== "5" and not time.sleep(3):')
    )
    project.run("-n2", CUDA_VISIBLE_DEVICES="7,5")
    assert {event["gpus"] for event in project.events("start")} == {"7"}


def test_too_few_gpus_fails_before_any_load(project):
    project.configure({"gpus": 2})
    assert "toy needs 2 GPUs, but CUDA_VISIBLE_DEVICES=3 allots 1" in project.run(status=1, CUDA_VISIBLE_DEVICES="3")
    assert not project.events()


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        ("5,7", ("5", "7")),
        (" 1, 0 ,1", ("1", "0")),
        ("GPU-8a3f,MIG-77", ("GPU-8a3f", "MIG-77")),
        ("", ()),
        ("-1", ()),
        ("NoDevFiles", ()),
        ("2,-1,3", ("2",)),
    ],
)
def test_the_inherited_list_is_taken_as_given(monkeypatch, visible, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert devices.allotted_gpus() == expected


def test_without_a_list_every_gpu_is_used_by_uuid(project):
    smi = project.folder / "bin/nvidia-smi"
    smi.parent.mkdir()
    smi.write_text("#!/bin/sh\necho GPU-aa; echo GPU-bb\n")
    smi.chmod(0o755)
    project.configure({"gpus": 2})
    project.run(CUDA_VISIBLE_DEVICES=None, PATH=str(smi.parent))
    assert [event["gpus"] for event in project.events("load")] == ["GPU-aa,GPU-bb"]


# It runs before xdist asks, and ends the run when xdist has its answer.
ON_ONE_CPU = """
import os, pytest
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
def pytest_configure(config):
    pytest.exit(f"{len(config.option.tx)} workers", 0)
"""


@pytest.mark.parametrize(
    ("arguments", "environment", "workers"),
    [
        (["-k", "cpu_only"], {"CUDA_VISIBLE_DEVICES": "0,1"}, 1),
        ([], {"CUDA_VISIBLE_DEVICES": "0"}, 2),
        ([], {"CUDA_VISIBLE_DEVICES": "0,1,2,3"}, 5),
        (["--memtax-method=large"], {"CUDA_VISIBLE_DEVICES": "0,1,2,3"}, 3),
        ([], {"PYTEST_XDIST_AUTO_NUM_WORKERS": "7"}, 7),
    ],
)
def test_auto_workers_go_by_the_jobs_cpus_and_gpu_slots(project, arguments, environment, workers):
    project.configure(methods={"cpu_only": TOY, "small": TOY | {"gpus": 1}, "large": TOY | {"gpus": 2}})
    with (project.folder / "conftest.py").open("a") as file:
        file.write(ON_ONE_CPU)
    assert f"Exit: {workers} workers" in project.run("-n", "auto", *arguments, **environment)
