"""A project of 0.1.0, with a user's adapter, a subclass of a built-in and a toy method."""

import csv
import io
import json
import os


def cells(project):
    return {name: list(csv.DictReader(io.StringIO(text))) for name, text in project.csvs().items()}


def videos(project):
    return {path: path.read_bytes() for path in project.out.rglob("*.mp4")}


def test_it_generates_nothing_and_keeps_every_cell(old_project):
    before, stored = cells(old_project), videos(old_project)
    for _ in range(2):
        ran = old_project.run(CI="true")
        assert "0 generated, 0 scored from existing videos, 3 reused" in ran
        assert "9 passed" in ran
    after = cells(old_project)
    for name, rows in before.items():
        assert [{key: new[key] for key in old} for old, new in zip(rows, after[name], strict=True)] == rows
    assert videos(old_project) == stored
    properties = {one.get("name") for one in ran.cases()["test_case[own-OV_wall]"].iter("property")}
    assert properties >= {"suite", "method", "sample", "mode", "psnr", "ssim", "camera_flag", "reused"}


def test_its_results_pass_as_they_are_stored(old_project):
    assert "9 passed" in old_project.run("--memtax-stored-only", CI="true")


def test_an_edit_is_still_seen(old_project):
    for name in ("own_helper.py", "subclass.py"):
        with (old_project.folder / name).open("a") as file:
            file.write("# edited\n")
    assert "2 generated, 0 scored from existing videos, 1 reused" in old_project.run("--memtax-baseline=")


def test_weights_that_it_did_not_key_are_adopted_unless_they_are_newer_than_the_video(old_project):
    made = json.loads((old_project.sample("OV_wall", "own") / "generation.json").read_text())["created"]
    os.utime(old_project.sample("OV_wall", "own") / "video.mp4", (made - 1, made - 1))
    assert "option loras changed" in old_project.run("-k", "own", "--memtax-stored-only", status=1)
    os.utime(old_project.folder / "lora.safetensors", (made - 2, made - 2))
    assert "0 generated" in old_project.run("-k", "own")
    (old_project.folder / "lora.safetensors").write_text("trained on")
    os.utime(old_project.folder / "lora.safetensors", (made - 2, made - 2))
    assert "1 generated" in old_project.run("-k", "own", "--memtax-baseline=")
