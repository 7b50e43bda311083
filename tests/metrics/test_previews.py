"""Real videos, against scores that were computed without memtax."""

import ast
import csv
import os
import runpy
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pytest

from memtax.media.write import write_video
from memtax.metrics.engine.scoring import score_videos
from memtax.metrics.settings import Scoring
from tests.support.oracles import save_folder
from tests.support.score_command import json_lines, run_score

TOLERANCES = {"psnr": 1e-3, "ssim": 1e-4, "lpips": 1e-4}


@pytest.fixture
def previews(real_data, alexnet):
    return real_data / "memobench-previews"


@pytest.fixture
def evaluator():
    if not os.environ.get("MEMTAX_MEMOBENCH_REPO"):
        pytest.skip("needs a MemoBench checkout: set MEMTAX_MEMOBENCH_REPO")
    return Path(os.environ["MEMTAX_MEMOBENCH_REPO"], "evaluation")


def decoded(path):
    with av.open(path) as container:
        yield from (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))


def assert_close(scores, expected):
    for metric, tolerance in TOLERANCES.items():
        assert scores[metric] == pytest.approx(float(expected[metric]), abs=tolerance), (metric, scores)


@pytest.mark.slow
@pytest.mark.parametrize("clip", ["007", "020"])
@pytest.mark.parametrize(("profile", "comparison"), [("memtax", "closure"), ("memobench", "all")])
def test_expected_scores(previews, clip, profile, comparison):
    """tests/run/steps/test_imported.py checks the table's other rows."""
    table = csv.DictReader((previews / "expected.csv").read_text().splitlines())
    rows = [row for row in table if (row["clip"], row["profile"], row["comparison"]) == (clip, profile, comparison)]
    videos = [previews / "generated" / row["method"] / f"{clip}.mp4" for row in rows]
    against = (
        ["--closure"] if comparison == "closure" else ["--reference", previews / f"dataset/Real/{clip}/{clip}.mp4"]
    )
    lines = json_lines(run_score(*videos, *against, "--profile", profile, "--json"))
    assert [line["frames"] for line in lines] == [81] * 4
    for line, row in zip(lines, rows, strict=True):
        assert_close(line, row)


@pytest.mark.slow
def test_unequal_lengths(previews, tmp_path):
    frames = np.stack(list(decoded(previews / "generated/wan/007.mp4")))
    short, long = tmp_path / "short.mp4", tmp_path / "long.mp4"
    write_video(short, [frames[:33]], fps=16, lossless=True)
    write_video(long, [frames, frames[::-1], frames], fps=16, lossless=True)
    lines = json_lines(run_score(short, long, "--reference", previews / "dataset/Real/007/007.mp4", "--json"))
    assert [line["frames"] for line in lines] == [33, 243]
    assert_close(lines[0], {"psnr": 15.043798, "ssim": 0.703117, "lpips": 0.453242})
    assert_close(lines[1], {"psnr": 14.011606, "ssim": 0.672056, "lpips": 0.513649})


def evaluators_phases(evaluator, frames, reference_frames, exits, reenters):
    """(name, frames, reference frames) by the evaluator's code. Its driver needs many models, so parts run alone."""
    nodes = list(ast.walk(ast.parse((evaluator / "run_eval.py").read_text())))
    scope = {"N": frames, "n_gt_last": reference_frames - 1, "h_gt": exits, "r_gt": reenters}
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and node.name in ("map_keyframes", "_resample_gt_idx"):
            exec(ast.unparse(node), scope)
    scope["h_start"], scope["r_start"] = scope["map_keyframes"](exits, reenters, reference_frames, frames)
    [ranges] = [node for node in nodes if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "phase_defs"]
    for name, first, last, start, end in eval(ast.unparse(ranges.value), scope):
        yield name, range(first, last + 1), scope["_resample_gt_idx"](start, end, last - first + 1)


def test_phases_match_memobenchs_own_functions(previews, evaluator, package_lpips, tmp_path):
    reference, bounds = previews / "dataset/Real/020/020.mp4", (22, 57)
    video = save_folder(tmp_path / "video", islice(decoded(previews / "generated/wan/020.mp4"), 0, None, 9))
    [scores] = score_videos([video], reference, Scoring("memobench"), phase_bounds=bounds)
    ours = {"O": scores.phases["visible"], "H": scores.phases["disappeared"], "R": scores.phases["reappear"]}

    reader = runpy.run_path(evaluator / "automated/io/frames.py")["FrameReader"](video)
    read_truth = runpy.run_path(evaluator / "automated/io/metadata.py")["extract_gt_frames_batch"]
    truth = read_truth(str(reference), list(range(81)))
    fidelity = runpy.run_path(evaluator / "automated/metrics/reference_fidelity.py")["gt_phase_pixel_fidelity"]
    fidelity.__globals__["_lpips_model"] = package_lpips
    phases = list(evaluators_phases(evaluator, 9, 81, *bounds))
    assert [name for name, _, _ in phases] == ["O", "H", "R", "ALL"]
    for name, frames, truths in phases:
        expected = fidelity([truth[i] for i in truths], [reader.get(i) for i in frames], device="cpu")
        measured = ours.get(name, scores)
        assert (measured.psnr, measured.ssim, measured.lpips) == pytest.approx(expected, abs=1e-5)
        if name in ours:
            assert (measured.first, measured.last) == (frames[0], frames[-1])
