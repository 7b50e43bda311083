"""Clips as papers cut them, through the suite."""

import json

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

import memtax
from memtax.analysis.statistics import scene_of
from memtax.media.echo import starts_with_context
from memtax.media.read import InMemory, read_frames
from tests.support.project import Project
from tests.support.rooms import dataset, film, path_of, video

MADE = {"made": {"videos": "made"}}
# It writes its context, and then the input held still.
ECHOES = """
import sys, numpy as np, av
context, frames, out_dir = sys.argv[1:]
given = [frame.to_ndarray(format="rgb24") for frame in av.open(context).decode(video=0)]
np.save(f"{out_dir}/frames.npy", given + [given[-1] // 2] * (int(frames) - 1))
"""
ECHOING_CLASS = """
class Echoes:
    def __init__(self, device): ...
    def rollout(self, request):
        yield request.context_frames[:-1]
        yield request.first_frame[None].repeat(request.num_frames, axis=0)
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def noisy(frames):
    return (frames + np.random.default_rng(1).normal(0, 4, frames.shape)).round().clip(0, 255).astype(np.uint8)


def turning(folder, yaws):
    path = np.concatenate([path_of(2, yaw, 0, to=0)[1:] for yaw in yaws])
    np.save(folder / "poses.npy", path)
    video(folder / "truth.mp4", truth := film(path))
    return truth


def result(project, method="made", sample="a"):
    return json.loads((project.out / f"res_rooms_{method}/{sample}/metrics.json").read_text())


def psnr(truth, frames):
    return pytest.approx(np.mean([peak_signal_noise_ratio(*pair) for pair in zip(truth, frames, strict=True)]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("length", "line", "keys", "played"),
    [
        (61, {"start_frame": 0, "end_frame": 24}, {"frames": 25}, [*range(25)]),
        (61, {"start_frame": 30, "end_frame": 54}, {}, [*range(30, 55)]),
        (100, {}, {"stride": 10, "cycle": True, "frames": 19}, [*range(0, 100, 10), *range(80, -1, -10)]),
        (129, {"end_frame": 64, "stride": 2}, {"frames": 33}, [*range(0, 65, 2)]),
    ],
    ids=["a window", "a late window", "every tenth", "another rate"],
)
def test_a_video_of_the_chosen_frames_is_scored_against_them(project, length, line, keys, played):
    truth = turning(project.folder, np.linspace(0, 60, length))[played]
    video(project.folder / "made/a.mp4", made := noisy(truth))
    dataset(project.folder, line, methods=MADE, **keys)
    project.run()
    scored = result(project)
    assert scored["psnr"] == psnr(truth, made) and scored["psnr"] > 36
    assert scored["per_frame"]["reference_frame"] == played
    assert scored["warnings"] == [] and scored["camera"]["flag"] is None


def test_a_video_that_ends_early_is_told_where(project):
    truth = turning(project.folder, np.linspace(0, 60, 129))
    video(project.folder / "made/a.mp4", noisy(truth[:65:2]))
    video(project.folder / "whole/a.mp4", noisy(truth[::4]))
    dataset(project.folder, methods=MADE | {"whole": {"videos": "whole"}}, frames=33)
    assert "seems to end near frame 64 of its ground truth" in project.run()
    assert result(project, "whole")["warnings"] == []


@pytest.mark.slow
@pytest.mark.parametrize("context", [3, 17])
def test_a_video_that_starts_with_its_context_scores_like_one_that_does_not(project, context):
    away = 40 * np.sin(np.linspace(0, np.pi, context))
    truth = turning(project.folder, np.r_[away, np.linspace(0, 50, 25)[1:]])
    video(project.folder / "made/a.mp4", made := noisy(truth[context - 1 :]))
    video(project.folder / "echo/a.mp4", np.concatenate([truth[: context - 1], made]))
    dataset(project.folder, methods=MADE | {"echo": {"videos": "echo"}}, frames=25, context=context)
    project.run()
    assert [result(project, method)["psnr"] for method in ("made", "echo")] == [psnr(truth[context - 1 :], made)] * 2
    assert [result(project, method)["echoed_frames"] for method in ("made", "echo")] == [0, context - 1]
    assert "changed since" not in project.memtax("report")


def test_a_context_in_front_and_a_padded_tail_are_both_dropped(project):
    truth = turning(project.folder, np.linspace(0, 60, 23))
    made = noisy(truth[4:])
    video(project.folder / "made/a.mp4", np.concatenate([truth[:4], made, made[[-1, -1]]]))
    dataset(project.folder, methods={"made": {"videos": "made", "trim_tail": True}}, stride=1, context=5)
    project.run()
    scored = result(project)
    assert (scored["psnr"], scored["echoed_frames"], scored["trimmed_frames"]) == (psnr(truth[4:], made), 4, 2)


def test_a_surplus_of_the_contexts_length_is_no_echo(project):
    truth = turning(project.folder, np.r_[-30, -15, np.linspace(0, 50, 25)])[2:]
    made = noisy(truth)
    video(project.folder / "made/a.mp4", np.concatenate([made, made[-2:]]))
    dataset(project.folder, methods={"made": {"videos": "made", "trim_tail": True}}, frames=25, context=3)
    project.run()
    assert result(project)["psnr"] == psnr(truth, made) and result(project)["trimmed_frames"] == 2


def test_going_back_over_the_context_is_no_echo(real_data):
    walks = sorted(real_data.glob("realestate10k-walks/*.mp4"))
    assert len(walks) == 3
    for walk in walks:
        frames = np.stack(list(read_frames(walk)))
        for context in (frames[:3], frames[:9], frames):
            given = InMemory(context, "context")
            assert starts_with_context(InMemory(noisy(context), "echo"), given)
            assert not starts_with_context(InMemory(noisy(context[::-1]), "way back"), given)
        stands = noisy(frames[[0] * 18])
        assert not starts_with_context(InMemory(stands[9:], "video"), InMemory(stands[:9], "context"))


def test_lines_with_a_range_keep_their_scenes(project):
    truth = turning(project.folder, np.linspace(0, 20, 12))
    lines = [{"id": f"c{number}", "scene": f"room_{number}", "start_frame": 2} for number in range(2)]
    for line in lines:
        video(project.folder / f"made/{line['id']}.mp4", noisy(truth[2:]))
    dataset(project.folder, *lines, methods=MADE)
    project.run()
    [stored] = memtax.summarize(project.out)
    assert [scene_of(one) for one in stored.results.values()] == ["scene room_0", "scene room_1"]
    assert project.summary("res_rooms_made", "per_sample.csv")[0]["start_frame"] == "2"


def test_a_commands_echo_is_cut_and_a_classs_is_refused(project):
    truth = turning(project.folder, np.linspace(0, 50, 14))
    (project.folder / "echoes.py").write_text(ECHOES)
    (project.folder / "model.py").write_text(ECHOING_CLASS)
    methods = {
        "script": {"command": ["python", "echoes.py", "{context}", "{frames}", "{out_dir}"], "gpus": 0},
        "own": {"adapter": "model.py:Echoes", "gpus": 0, "trim_tail": True},
    }
    dataset(project.folder, methods=methods, frames=10, context=5)
    [failure] = project.run(status=1).failures().values()
    assert "Have own leave out its first 4 frames" in failure
    stored = list(read_frames(project.out / "res_rooms_script/a/video.mp4"))
    assert np.array_equal(stored, [truth[4], *[truth[4] // 2] * 9])


def test_a_folder_of_time_stamps_is_a_clip(project):
    truth = turning(project.folder, np.linspace(0, 20, 9))
    (project.folder / "walk").mkdir()
    for index, frame in enumerate(truth):
        Image.fromarray(frame).save(project.folder / f"walk/{99_933_267 + 33_367 * index}.png")
    video(project.folder / "made/a.mp4", made := noisy(truth))
    dataset(project.folder, {"video": "walk"}, methods=MADE, frames=9)
    project.run()
    assert result(project)["psnr"] == psnr(truth, made)


@pytest.mark.parametrize(("poses", "cause"), [("pose.npy", "pose.npy: no such file"), ("lost.txt", "in line 4")])
def test_the_run_and_doctor_name_poses_that_imported_videos_lose(project, poses, cause):
    video(project.folder / "made/a.mp4", noisy(turning(project.folder, np.linspace(0, 20, 9))))
    rows = np.load(project.folder / "poses.npy").reshape(-1, 16)
    rows[3] = -np.inf
    np.savetxt(project.folder / "lost.txt", rows)
    context = dataset(project.folder, {"poses": poses}, methods=MADE, frames=9)
    assert cause in project.run()
    assert any(cause in finding.text for finding in memtax.doctor(context.file) if finding.level == "fault")
