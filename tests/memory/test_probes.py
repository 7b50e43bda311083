"""Only memory earns the gain."""

from statistics import fmean

import numpy as np
import pytest

from memtax.analysis.forgetting import forgetting_curves
from memtax.core.protocol import CHUNK
from memtax.media.read import first_frame
from memtax.metrics.custom import CustomMetric
from memtax.metrics.memory.alignment import overlap
from memtax.metrics.settings import Scoring
from memtax.models.toys import Forget, Recall
from memtax.store.layout import read_method
from tests.memory.probes import five_probes, request_for, rollout, scored
from tests.metrics.oracles import ssim_of, stretched
from tests.report.stores import add_method
from tests.suite.project import MAE

KEEPS_EVERY = 27


@pytest.mark.slow
@pytest.mark.parametrize("start", ["rendered", "007", "020"])
def test_on_spin_recall_gains_and_nothing_else_does(start, town, request):
    if start != "rendered":
        town = first_frame(
            request.getfixturevalue("real_data") / f"memobench-previews/dataset/Real/{start}/{start}.mp4"
        )
    asked = request_for(town, "spin")
    gains = {name: scored(video, asked, "spin").get("revisit_gain") for name, video in five_probes(asked, 128).items()}
    recall = gains.pop("recall")
    assert recall > 0.3
    assert len(gains) == 4 and max(gains.values()) <= 0.05


def linger_curves(method, town, out, **options):
    samples = {}
    for mode in ("pause0", "pause1", "pause2", "pause3"):
        asked = request_for(town, mode)
        samples[mode] = {"revisits": scored(rollout(method, asked, 64, **options), asked, mode).revisits}
    curves = forgetting_curves(read_method(add_method(out, "toy", samples, revisit_gain=True), per_frame=False))
    assert [curve.kind for curve in curves] == ["input", "invented"]
    for curve in curves:
        assert [point.away for point in curve.points] == pytest.approx([114, 195, 276, 357], abs=3)
    return curves


@pytest.mark.slow
@pytest.mark.parametrize("context", [6, 11])
def test_on_linger_forget_loses_its_gain_where_its_window_ends(context, town, tmp_path):
    for curve in linger_curves(Forget, town, tmp_path, context=context):
        assert curve.half_life == pytest.approx(context * KEEPS_EVERY, abs=CHUNK)
        assert curve.points[0].gain.value > 0.2 > 0.1 > curve.points[-1].gain.value


@pytest.mark.slow
def test_on_linger_recall_stays_flat(town, tmp_path):
    for curve in linger_curves(Recall, town, tmp_path):
        gains = [point.gain.value for point in curve.points]
        assert (curve.half_life, curve.summary) == (None, "not reached")
        assert min(gains) > 0.2 and np.ptp(gains) < 0.05


def test_a_still_that_fades_gains_nothing(town):
    small, grey = stretched(town, (64, 36)), np.linspace(0, 0.9, 324)[:, None, None, None]
    fading = (small * (1 - grey) + 128 * grey).astype(np.uint8)
    assert scored(fading, request_for(town, "A"), "A").get("revisit_gain") < 0


def test_noise_in_a_still_gains_no_decibels(town):
    still = np.repeat(stretched(town, (64, 36))[None], 324, axis=0)
    still[1:-1] ^= 1
    scores = scored(still, request_for(town, "A"), "A", Scoring(metrics=["psnr"]))
    [pair] = scores.revisits.pairs
    assert pair.scores["psnr"] > pair.control_scores["psnr"] + 40 and scores.get("revisit_gain_psnr") == 0


@pytest.fixture(scope="module")
def recalled(town):
    asked = request_for(town, "spin")
    return rollout(Recall, asked, 64), asked, "spin"


def with_custom(folder, code):
    (folder / "mine.py").write_text(code)
    return Scoring(metrics=["ssim", CustomMetric("mae", "lower", f"{folder / 'mine.py'}:mae", [])])


def test_the_gain_is_the_revisit_less_its_control_and_positive_is_better(recalled, tmp_path):
    scores = scored(*recalled, with_custom(tmp_path, MAE))
    ssim, mae = [], []
    for pair in scores.revisits.pairs:
        a, b = overlap(*(stretched(recalled[0][index]) for index in pair.frames), pair.alignment)
        c, d = overlap(*(stretched(recalled[0][index]) for index in pair.control_frames), pair.control_alignment)
        ssim.append(ssim_of(a, b) - ssim_of(c, d))
        mae.append(np.abs(c.astype(int) - d).mean() - np.abs(a.astype(int) - b).mean())
        assert pair.gains == pytest.approx({"revisit_gain": ssim[-1], "revisit_gain_mae": mae[-1]}, abs=1e-5)
    assert [scores.get("revisit_gain"), scores.get("revisit_gain_mae")] == pytest.approx([fmean(ssim), fmean(mae)])


def test_a_metric_that_fails_on_a_control_loses_only_its_gain(recalled, tmp_path):
    code = "def mae(a, b):\n    return 1 / int(abs(a.astype(int) - b).mean() < 15)"
    scores = scored(*recalled, with_custom(tmp_path, code))
    assert (scores.get("mae"), scores.get("revisit_gain_mae")) == (1, None)
    assert scores.get("revisit_gain") > 0.2
    assert "mae gave no number for frames" in scores.revisits.reason
