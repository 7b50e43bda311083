"""Releases made of real models' videos."""

import json
import shutil

import cv2
import pytest

import memtax
from memtax.media.read import lazy_frames
from memtax.metrics.kernels.libraries import exact_torch, use_one_thread
from memtax.release.candidates import Settings
from tests.support.oracles import lpips_model
from tests.support.project import Project
from tests.support.releases import Harness, flat, nested, save, tree

pytestmark = pytest.mark.slow

METHODS = {"wan": (416, 240), "svc": (320, 184)}


@pytest.fixture(scope="module")
def previews(real_data, alexnet, tmp_path_factory):
    """Three frames of each video, made smaller, and a MemoBench folder with clip 007."""

    def frames(path, size):
        chosen = [load for index, load in enumerate(lazy_frames(path)) if index % 40 == 0]
        return [cv2.resize(load(), size, interpolation=cv2.INTER_AREA) for load in chosen]

    root, dataset = real_data / "memobench-previews", tmp_path_factory.mktemp("MemoBench")
    truth = frames(root / "dataset/Real/007/007.mp4", (480, 270))
    save(dataset / "Real/007/007.mp4", truth)
    videos = {name: frames(root / f"generated/{name}/007.mp4", size) for name, size in METHODS.items()}
    return dataset, truth, videos, lpips_model(alexnet)


def release(previews, folder, settings, spelling):
    _, truth, videos, lpips = previews
    harness = Harness(folder, *vars(settings).values(), spelling, lpips)
    with exact_torch():
        use_one_thread()
        for method, frames in videos.items():
            harness.add(method, "007", frames, truth)
            harness.add(method, "OV_room", [frame for frame in frames for _ in range(54)], truth[0], keep_input=True)
    return harness


@pytest.mark.parametrize(
    ("settings", "spelling"),
    [
        (Settings((256, 256), "lanczos", "rgb-gaussian", "input"), nested),
        (Settings("native", "opencv-area", "grey-uniform", "input"), flat),
        (Settings((640, 360), "opencv-cubic", "grey-gaussian", "frame0"), nested),
    ],
    ids=["square", "native", "enlarged"],
)
def test_the_settings_are_found_and_an_altered_score_is_named(previews, tmp_path, settings, spelling):
    harness = release(previews, tmp_path / "release", settings, spelling)
    harness.alter("svc", "007", ssim=0.02)
    found = memtax.verify(harness.folder, memobench=previews[0])
    (finding,) = found.findings
    assert finding.match and finding.settings == settings
    assert {one.size for one in finding.alike} <= {640}
    assert {name: one.agreeing for name, one in finding.residuals.items()} == {"psnr": 4, "ssim": 3, "lpips": 4}
    (wrong,) = found.disagreements
    assert (wrong.method, wrong.sample, wrong.metric, found.ok) == ("svc", "007", "ssim", False)
    assert wrong.released - wrong.measured == pytest.approx(0.02, abs=1e-4)


def test_a_copy_of_a_released_method_gets_its_scores_and_is_ranked(previews, tmp_path):
    harness = release(previews, tmp_path / "release", Settings((256, 256), "lanczos", "grey-uniform", "frame0"), flat)
    project = Project.existing(tmp_path / "project")
    for folder in harness.folder.glob("res_*_wan"):
        shutil.copytree(folder, project.folder / "mine", dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.json"))
    for image in harness.folder.rglob("input.png"):
        image.unlink()
    before = tree(harness.folder)
    memtax.init(project.folder, from_release=harness.folder, memobench=previews[0])
    config = project.folder / "memtax.toml"
    config.write_text(
        "camera_check = false\nrevisit_gain = false\n" + config.read_text() + '[methods.mine]\nvideos = "mine"\n'
    )
    assert "6 passed" in project.run()

    for path in project.out.glob("res_*/*/metrics.json"):
        result = json.loads(path.read_text())
        released = harness.scores.pop(("wan", result["sample"])) if result["method"] == "mine" else {}
        assert {name: result[name] for name in released} == pytest.approx(released, abs=1e-4)
    assert {method for method, _ in harness.scores} == {"svc"}
    assert {row.unranked for block in memtax.paper_table(project.out).blocks for row in block.rows} == {None}
    comparisons = memtax.compare(project.out, reference="wan", methods=["mine"])
    assert [(one.shared, one.effects[0].net.value) for one in comparisons] == [(1, 0), (1, 0)]
    assert tree(harness.folder) == before
