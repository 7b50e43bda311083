"""From a release to one's own row beside it."""

import hashlib
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import memtax
from memtax.cli import app
from memtax.config import read_config
from memtax.core.errors import ConfigError, InputError
from memtax.datasets.casm.samplelist import STAND_IN_PROMPT, read_sample_list
from memtax.downloads import memobench, paper
from memtax.metrics.profiles import Profile
from tests.downloads.test_casm import publish
from tests.support.datasets import INTRINSICS, put, real_clip, sample_list, unreal_track, walk
from tests.support.downloads import files_in
from tests.support.project import ROOT, Project
from tests.support.releases import Harness, add_closures, decoded, imitation, save, tree, view

pytestmark = pytest.mark.usefixtures("small_sizes")
PAPER = ((56, 32), "lanczos", "grey-uniform")


def command(*arguments):
    ran = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert ran.exit_code == 0, ran.output
    return ran.output


def publish_all(hub, source, monkeypatch):
    """A release of two methods with every kind of sample, and both datasets."""
    harness, scene = Harness(source / "release", *PAPER), view(1, 300)
    frames = [scene[:, index : index + 48] for index in range(243)]
    clip = save(
        real_clip(source / "MemoBench", cam_c2w=walk(9, 0.5), intrinsic=np.array(INTRINSICS)) / "007.mp4", frames[:9]
    )
    for seed, method in enumerate(("I3DM", "hydra")):
        harness.add(method, "A_000", imitation([frames[5]] * 324, seed), frames[5], scene="Town_0", start_frame=5)
        harness.add(method, "A_001", imitation([view(2)] * 324, seed), view(2))
        harness.add(method, "OV_bear", imitation([view(3)] * 162, seed), view(3), prompt="A bear.")
        harness.add(method, "007", imitation(frames[:9], seed), decoded(clip))
        harness.add(method, "D_Town_0_start0", imitation(frames, seed), frames)
    for repository, folder in ((paper.REPOSITORY, harness.folder), (memobench.REPOSITORY, source / "MemoBench")):
        hub.publish(repository, {name: (folder / name).read_bytes() for name in files_in(folder)}, "dataset")
    prompts = {"real_metadata.csv": b"video_id,prompt\n7,A candle.\n"}
    hub.pages |= {f"/git/{name}": content for name, content in prompts.items()}
    monkeypatch.setattr(
        memobench, "PROMPTS", {name: hashlib.sha256(text).hexdigest() for name, text in prompts.items()}
    )
    files = {"captions.txt": b"Town_0/0000_0076.mp4\tA town.\n"}
    files["jsons/Town_0.json"] = json.dumps({"CineCameraActor": unreal_track(243)})
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(png := io.BytesIO(), "PNG")
        files[f"frames/Town_0/{index:04d}.png"] = png.getvalue()
    publish(hub, files)
    return harness


@pytest.mark.slow
def test_the_main_path(hub, tmp_path, monkeypatch):
    harness = publish_all(hub, tmp_path / "source", monkeypatch)
    project = Project.existing(tmp_path / "my project")
    project.folder.mkdir()
    monkeypatch.chdir(project.folder)
    release, config = Path("data", paper.NAME), project.folder / "memtax.toml"
    command("download", "paper")
    before = tree(release)
    said = command("init", "--from-release", release)
    assert "Run `memtax download casm`" in said and "Run `memtax download memobench`" in said
    assert "frame 0 of i3dm's video stands in" in said and "is already set up" in command(
        "init", "--from-release", release
    )
    config.write_text('metrics = ["psnr", "ssim"]\ncamera_check = false\nrevisit_gain = false\n' + config.read_text())
    ran = project.run()
    assert "6 passed" in ran and "stand-in: frame 0 of i3dm's video (2 of " in ran
    assert "[A_001, OV_bear]" in project.memtax("summarize")

    command("download", "memobench")
    command("download", "casm")
    assert "A and OV, D, MemoBench: reproduced with size 56×32" in command("verify", release)
    shutil.copy(ROOT / "tests/support/toy_model.py", project.folder)
    config.write_text(config.read_text() + '[methods.mine]\nadapter = "toy_model.py:Toy"\ngpus = 0\n')
    assert "15 passed" in project.run()
    assert {event["prompt"] for event in project.events("start")} == {
        "A town.",
        "A bear.",
        "A candle.",
        STAND_IN_PROMPT,
    }
    assert "The prompt is a stand-in" in project.metrics("A_001", "mine")["warnings"][1]
    for stored in memtax.summarize(project.out):
        name = {"i3dm": "I3DM", "hydra": "hydra"}.get(stored.manifest.method)
        for sample, result in stored.results.items() if name else ():
            assert {"psnr": result.psnr, "ssim": result.ssim} == pytest.approx(harness.scores[name, sample], abs=1e-4)
    table = memtax.paper_table(project.out)
    assert [[row.unranked for row in block.rows] for block in table.blocks] == [[None] * 3] * 2
    assert table.methods["i3dm"] == "naive frames" and tree(release) == before


def test_real_inputs_go_before_stand_ins_and_no_file_is_overwritten(tmp_path):
    harness = add_closures(Harness(tmp_path / 'a "release" #1', *PAPER, "input"))
    Image.fromarray(view(0)).save(put(tmp_path / "ov/s0.png"))
    own = put(tmp_path / "project/memtax.toml", "seed = 1\n")
    options = {"from_release": harness.folder, "ov": "ov", "ov_prompt": "A bear.", "stand_in": "HyDRA"}
    written = memtax.init("project", **options)
    assert own not in written and own.read_text() == "seed = 1\n"
    config = read_config(own.with_name("memtax.release.toml"))
    assert (config.scoring_profile(), config.closure_reference) == (Profile("paper", *PAPER), "frame0")
    assert {name: table.videos for name, table in config.methods.items()} == dict.fromkeys(
        ["hydra", "i3dm"], harness.folder
    )
    real, stand_in = read_sample_list(config.data.casm_samples)
    assert (real.image.resolve(), real.stand_in, real.prompt) == (tmp_path / "ov/s0.png", None, "A bear.")
    first = decoded(harness.folder / "res_casm_test_hydra/OV_s1/video.mp4")[0]
    assert stand_in.stand_in == "hydra" and np.array_equal(Image.open(stand_in.image), first)

    # A stand-in is never taken for the image that the authors scored against.
    found = memtax.verify(harness.folder, config=own.with_name("memtax.release.toml"))
    assert found.ok and found.unchecked[0].startswith("2 samples (casm/hydra/OV_s1, casm/i3dm/OV_s1)")
    before = tree(own.parent)
    with pytest.raises(ConfigError, match="Move one of them away"):
        memtax.init("project", from_release=harness.folder)
    assert tree(own.parent) == before


def test_a_stand_in_is_never_the_target_of_its_own_method_and_its_warning_follows_the_list(tmp_path):
    harness = add_closures(Harness(tmp_path / "release", *PAPER, "input"))
    Image.fromarray(view(0)).save(put(tmp_path / "ov/s0.png"))
    project = Project.existing(tmp_path / "project")
    assert "would favour the method" in command("init", project.folder, "--from-release", harness.folder, "--ov", "ov")
    config, listed = project.folder / "memtax.toml", project.folder / "casm_release.jsonl"
    config.write_text('metrics = ["ssim"]\ncamera_check = false\nrevisit_gain = false\n' + config.read_text())

    def unranked():
        project.run()
        return {row.name: row.unranked for row in memtax.paper_table(project.out).blocks[0].rows if row.unranked}

    def warned():
        return any("input image is a stand-in" in text for text in project.metrics("OV_s1", "hydra")["warnings"])

    assert unranked() == {} and warned()
    assert project.metrics("OV_s1", "i3dm")["closure_reference"] == "frame0"
    lines = listed.read_text()
    listed.write_text(re.sub(r', "stand_in": "i3dm"', "", lines))
    assert unranked() == {} and not warned()
    # As 0.2.0 wrote the config.
    listed.write_text(lines)
    config.write_text(config.read_text().replace('\nclosure_reference = "frame0"', '\nclosure_reference = "input"'))
    [(name, reason)] = unranked().items()
    assert name == "i3dm" and "its own frame 0" in reason.fact and "1 sample (OV_s1)" in reason.detail and warned()


def test_without_a_match_the_profile_is_memtaxs_own(tmp_path):
    add_closures(Harness(tmp_path / "results", *PAPER, "input"), ["i3dm"])
    assert "NOT REPRODUCED" in command("init", "--from-release", "results")
    config = read_config(tmp_path / "memtax.toml")
    assert (config.profile, config.closure_reference, config.out.name) == ("memtax", "frame0", "own_results")


def test_refusals_write_nothing(tmp_path):
    put(tmp_path / "scores/res_casm_test_i3dm/A_0/metrics.json", '{"ssim": 0.5}')
    add_closures(Harness(tmp_path / "release", *PAPER), ["i3dm"], 1)
    before = tree(tmp_path)
    for folder, options, message in [
        ("new", {"from_release": "scores"}, "without --scores-only"),
        ("release/new", {"from_release": "release"}, "never writes to"),
        ("new", {"from_release": "release", "stand_in": "i3dn"}, "Did you mean 'i3dm'"),
        ("new", {"ov": "images"}, "are for --from-release"),
    ]:
        with pytest.raises((ConfigError, InputError), match=message):
            memtax.init(folder, **options)
    assert tree(tmp_path) == before
    for line in ({"scene": "Town_0", "start_frame": 1, "image": "a.png"}, {"id": "x", "stand_in": "i3dm"}):
        with pytest.raises(InputError, match="Remove"):
            read_sample_list(sample_list(tmp_path / "list.jsonl", {"mode": "A"} | line))


def test_a_project_of_the_first_release_keeps_its_files(tmp_path):
    project = shutil.copytree(ROOT / "tests/compatibility/project_0.1.0", tmp_path / "project")
    before = {path: state for path, state in tree(project).items() if path.is_file()}
    command("init", project)
    assert before.items() <= tree(project).items()


def test_init_does_not_advise_copying_over_a_config(tmp_path):
    assert "copy fixtures/memtax.example.toml" in command("init", tmp_path)
    (tmp_path / "memtax.toml").write_text("[methods.freeze]\n")
    assert "copy" not in command("init", tmp_path).replace(str(tmp_path), "")
