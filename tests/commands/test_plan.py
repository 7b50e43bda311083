"""`memtax plan`, held against what the run then does."""

import json

import pytest

from tests.support.project import TOY


def planned(project, *arguments, **environment):
    found = json.loads(project.memtax("plan", "--json", "--", *arguments, **environment).text)
    return {step["case"]: (step["action"], step["why"]) for step in found["steps"]}, found["costs"]


@pytest.mark.slow
def test_the_plan_is_what_the_run_does(project):
    project.samples(4)
    project.configure(methods={"toy": TOY | {"gpus": 2}, "lost": {"videos": "nowhere"}})
    ran = project.memtax("plan")
    assert "unknown until one sample has run" in ran and "casm/toy: generate 4: it has no video yet" in ran
    assert "casm/lost: fail 4" in ran and project.events() == [] and not list(project.out.glob("res_*"))

    project.run("-k", "toy and not s3", CUDA_VISIBLE_DEVICES="0,1")
    lines = (project.folder / "samples.jsonl").read_text()
    (project.folder / "samples.jsonl").write_text(lines.replace('"prompt": "s1"', '"prompt": "edited"'))
    (project.sample("OV_s2") / "metrics.json").unlink()
    before = {path: path.read_bytes() for path in project.out.glob("res_*/**/*.*")}
    steps, [cost] = planned(project, "-k", "toy")
    assert steps == {
        "casm/toy/OV_s0": ("reuse", None),
        "casm/toy/OV_s1": ("generate", "prompt changed"),
        "casm/toy/OV_s2": ("score", "it has no scores yet"),
        "casm/toy/OV_s3": ("generate", "it has no video yet"),
    }
    stored = [json.loads(path.read_text()) for path in project.out.glob("*/*/generation.json")]
    assert cost["gpu_hours"] == pytest.approx(2 * 2 * sum(one["timings"]["generate_s"] for one in stored) / 3 / 3600)
    assert cost["disk_bytes"] == pytest.approx(2 * sum(one["video_bytes"] for one in stored) / 3, abs=1)
    assert {path: path.read_bytes() for path in project.out.glob("res_*/**/*.*")} == before
    ran = project.run("-k", "toy", CUDA_VISIBLE_DEVICES="0,1")
    assert "2 generated, 1 scored from existing videos, 1 reused" in ran
