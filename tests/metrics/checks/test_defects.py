"""Videos that are not the sample's output, and what is measured of the ground truth itself."""

import json
import shutil

import numpy as np
import pytest

import memtax
from memtax.core.protocol import pair_phases
from memtax.media.read import InMemory
from memtax.metrics.engine.comparison import VideoOptions
from memtax.metrics.engine.scoring import score_closure, score_videos
from memtax.metrics.metric import Metric, Pairwise
from memtax.metrics.profiles import Profile
from memtax.metrics.settings import Scoring
from tests.support.oracles import psnr_of, ssim_of
from tests.support.project import Project
from tests.support.rooms import dataset, film, path_of, video

NATIVE = Profile("own", "native")
TRUTH = film(path_of(33, 48, 0, to=0))


def results_of(project, suite, method):
    files = sorted(project.out.glob(f"res_{suite}_{method}/*/metrics.json"))
    return {file.parent.name: json.loads(file.read_text()) for file in files}


def details(frames, truth=TRUTH, **options):
    return memtax.score(frames, truth, profile=NATIVE, metrics=["psnr"], **options).details


def blank_from(frames, first):
    return frames * (np.arange(len(frames)) < first).astype(np.uint8)[:, None, None, None]


@pytest.mark.parametrize(("first", "frames", "defects"), [(1, "1 to 32", 1), (17, "17 to 32", 1), (32, "32", 0)])
def test_a_dim_video_that_goes_black_is_told_where(first, frames, defects):
    found = details(blank_from(TRUTH // 4, first), TRUTH // 4)
    assert found.warnings == [f"The video is blank at frames {frames}. Check for NaN in the model's output."]
    assert found.defects.count("goes_blank") == defects == len(found.defects)
    assert details(blank_from(TRUTH, first), None, closure=True, camera=True).warnings == found.warnings
    glanced = score_closure(InMemory(blank_from(TRUTH, first), "video"), None, Scoring(NATIVE, ["psnr"]))
    assert "blank at about frames" in glanced.warnings[0]


def test_a_video_may_do_what_its_truth_does():
    for truth in (TRUTH // 4, blank_from(TRUTH, 17), TRUTH[[0] * 33]):
        found = details(truth ^ 1, truth)
        assert found.warnings == found.defects == []


def test_a_still_does_not_move_though_it_flickers_or_is_blurred_after_its_input():
    still = TRUTH[[0] * 33] * np.linspace(1, 0.5, 33)[:, None, None, None]
    still = (still + np.random.default_rng(0).normal(0, 3, still.shape)).clip(0, 255).astype(np.uint8)
    still[1:] = still[1:] // 2 + np.roll(still[1:], 3, axis=2) // 2
    assert details(still).defects == ["no_motion"]


def test_a_video_that_starts_a_little_way_along_is_still_the_samples():
    assert details(TRUTH[np.minimum(np.arange(33) + 4, 32)]).defects == []
    other = details(TRUTH[:, ::-1, ::-1])
    assert other.defects == ["wrong_start"] and "does not show this sample's input" in other.warnings[0]


def test_lengths_other_clips_and_the_truths_own_file_through_the_suite(tmp_path):
    project, longer = Project(tmp_path), film(path_of(37, 54, 0, to=0))
    forms = {"right": TRUTH, "half_rate": TRUTH[::2], "no_input": TRUTH[1:], "short": TRUTH[:-4], "over": longer}
    forms["other"] = np.ascontiguousarray(TRUTH[:, ::-1])
    video(tmp_path / "clips/a.mp4", TRUTH)
    for name, frames in forms.items():
        video(tmp_path / name / "a.mp4", frames)
    methods = {name: {"videos": name} for name in (*forms, "clips")}
    methods["trimmed"] = {"videos": "over", "trim_tail": True}
    dataset(tmp_path, {"video": "clips/a.mp4", "poses": None}, methods=methods, frames=33)
    ran = project.run(status=1)

    [(case, failure)] = ran.failures().items()
    assert "clips" in case and "this is the ground truth of a" in failure
    found = {name: results_of(project, "rooms", name)["a"] for name in methods if name != "clips"}
    assert [name for name, result in found.items() if not result["warnings"]] == ["right", "half_rate", "trimmed"]
    for name, count in (("no_input", 32), ("short", 29), ("over", 37)):
        [warning] = found[name]["warnings"]
        assert f"has {count} frames, and 33 were" in warning and ("trim_tail" in warning) == (name == "over")
    assert "other is not ranked" in ran and "do not start from their input" in ran
    # Without poses, the truth's own measured motion is the command.
    assert (found["right"]["rot_err"], found["right"]["camera"]["command"]) == (0, "truth")
    assert found["short"]["return_err"] == pytest.approx(6, abs=0.7)


def test_closure_against_frame_0_still_checks_the_start_against_the_samples_image(tmp_path):
    project = Project(tmp_path)
    project.configure()
    project.run()
    for made, named in (("OV_s0", "OV_s0"), ("OV_s0", "OV_s1")):
        (tmp_path / "mixed" / named).mkdir(parents=True)
        shutil.copy(project.sample(made) / "video.mp4", tmp_path / "mixed" / named)
    project.configure(methods={"mixed": {"videos": "mixed"}})
    project.run()
    found = results_of(project, "casm_test", "mixed").values()
    assert [(one["closure_reference"], "wrong_start" in one["defects"]) for one in found] == [
        ("frame0", False),
        ("frame0", True),
    ]


class Counted(Metric):
    name = title = "counted"
    better = "lower"
    calls = 0

    def kernel(self, scoring):
        def count(frame, truth):
            self.calls += 1
            return 0.0

        return Pairwise(count)


def test_the_still_is_frame_0_against_the_truth_and_is_measured_once_for_all_methods(tmp_path):
    counted, truth, own = Counted(), InMemory(TRUTH, "truth"), InMemory(TRUTH[::4] ^ 1, "video")
    scoring = Scoring(NATIVE, ["psnr", "ssim", counted], threads=1)
    options = {"options": VideoOptions(still=True, camera=True), "phase_bounds": (8, 24), "truth_folder": tmp_path}
    score_videos([own], truth, scoring, phase_bounds=(8, 24))
    for_a_video, counted.calls = counted.calls, 0
    first, second = score_videos([own, own], truth, scoring, **options)
    assert 2 * for_a_video < counted.calls <= 3 * for_a_video
    counted.calls = 0
    [later] = score_videos([own], truth, scoring, **options)
    assert first == second == later and counted.calls == for_a_video
    assert first.still.ssim == pytest.approx(np.mean([ssim_of(TRUTH[0], frame) for frame in TRUTH[::4]]), abs=1e-6)
    hidden = [psnr_of(TRUTH[0], frame) for frame in TRUTH[[j for _, j in pair_phases(9, 33, 8, 24)["disappeared"]]]]
    assert first.still.get("disappeared_psnr") == pytest.approx(np.mean(hidden))
