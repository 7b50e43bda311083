"""`casm_turns`: which way A and OV turn first."""

import json

import numpy as np
import pytest
from PIL import Image

import memtax
from memtax.reporting.tasks import task_views
from tests.support.films import view
from tests.support.project import TOY

RIGHT = {"casm_samples": "samples.jsonl"}
OV_LEFT = RIGHT | {"casm_turns": {"OV": "left"}}


@pytest.fixture
def both_tasks(project):
    """One sample of A, and one of OV."""
    lines = [
        {"mode": "A", "id": "A_s0", "image": "s0.png", "prompt": "A"},
        {"mode": "OV", "image": "s1.png", "prompt": "OV"},
    ]
    (project.folder / "samples.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return project


def widest_yaw(folder):
    poses = np.load(folder / "poses.npy")
    return round(max(np.degrees(np.arctan2(poses[:, 0, 2], poses[:, 2, 2])), key=abs))


def described(project):
    return {task.name: task.path for task in task_views(memtax.summarize(project.out))}


@pytest.mark.parametrize(("turns", "a", "ov"), [({}, 90, 45), ({"OV": "left"}, 90, -45), ({"A": "Left"}, -90, 45)])
@pytest.mark.slow
def test_export_follows_it_and_a_task_of_ones_own_keeps_its_path(both_tasks, turns, a, ov):
    both_tasks.configure(data=RIGHT | {"casm_turns": turns}, tasks={"glance": {"yaw": [0, 30, 0]}})
    both_tasks.memtax("export", "inputs")
    places = ["casm/A_s0", "casm/OV_s1", "glance/A_s0", "glance/OV_s1"]
    assert [widest_yaw(both_tasks.folder / "inputs" / place) for place in places] == [a, ov, 30, 30]


def test_a_change_generates_only_that_task_and_no_longer_fits_a_saved_run(both_tasks):
    project, tasks = both_tasks, {"glance": {"yaw": [0, 30, 0]}}
    project.configure(data=RIGHT, tasks=tasks)
    project.run("--memtax-save-baseline=base.json")
    project.configure(data=RIGHT | {"casm_turns": {"OV": "right"}}, tasks=tasks)
    project.run("--memtax-baseline=base.json")
    assert len(project.events("start")) == 4

    project.configure(data=OV_LEFT, tasks=tasks)
    assert "the camera path of casm/OV has changed" in project.run("--memtax-baseline=base.json", status=4)
    project.run()
    assert [event["prompt"] for event in project.events("start")[4:]] == ["OV"]


def test_the_report_describes_todays_turn_beside_a_method_of_the_earlier_one(both_tasks):
    methods = {"rerun": TOY, "stale": TOY}
    both_tasks.configure(data=RIGHT, methods=methods)
    both_tasks.run()
    both_tasks.configure(data=OV_LEFT, methods=methods)
    both_tasks.run("--memtax-method=rerun")
    lines = described(both_tasks)
    assert "turns 90° right and back" in lines["A"] and "turns 45° left and back" in lines["OV"]


def test_a_model_is_asked_for_the_left_turn_and_is_judged_by_it(project):
    project.samples(1)
    Image.fromarray(view()).resize((320, 180)).save(project.folder / "s0.png")
    project.configure(data=OV_LEFT, methods={"recall": {}}, camera_check=True, revisit_gain=True)
    project.run()
    [row] = project.summary("res_casm_test_recall", "per_sample.csv")
    assert not row["camera_flag"] and float(row["peak_turn_deg"]) == pytest.approx(-45, abs=2)
    assert float(row["rot_err"]) < 2 and float(row["revisit_gain"]) > 0.9
