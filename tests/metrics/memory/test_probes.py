"""Only memory earns the gain."""

import numpy as np
import pytest

from memtax.analysis.forgetting import forgetting_curves
from memtax.core.protocol import CHUNK
from memtax.media.read import first_frame
from memtax.models.toys import Forget, Recall
from memtax.store.layout import read_method
from tests.support.probes import five_probes, request_for, rollout, scored
from tests.support.stores import add_method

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
    assert recall >= 0.9
    assert len(gains) == 4 and max(gains.values()) <= 0.2 and max(gains["freeze"], gains["forget, rewound"]) <= 0.05


def linger_curves(method, town, out, **options):
    samples = {}
    for mode in ("pause0", "pause1", "pause2", "pause3"):
        asked = request_for(town, mode)
        samples[mode] = {"revisits": scored(rollout(method, asked, 64, **options), asked, mode).revisits}
    curves = forgetting_curves(read_method(add_method(out, "toy", samples, revisit_gain=True), per_frame=False))
    assert [curve.kind for curve in curves] == ["input", "invented"]
    for curve in curves:
        assert [point.away for point in curve.points] == [114, 195, 276, 357]
    return curves


@pytest.mark.slow
@pytest.mark.parametrize("context", [6, 11])
def test_on_linger_forget_loses_its_gain_where_its_window_ends(context, town, tmp_path):
    for curve in linger_curves(Forget, town, tmp_path, context=context):
        assert curve.half_life == pytest.approx(context * KEEPS_EVERY, abs=CHUNK)
        assert curve.points[0].gain.value > 0.8 > 0.2 > curve.points[-1].gain.value


@pytest.mark.slow
def test_on_linger_recall_stays_flat(town, tmp_path):
    for curve in linger_curves(Recall, town, tmp_path):
        gains = [point.gain.value for point in curve.points]
        assert (curve.half_life, curve.summary) == (
            None,
            "still remembers after 357 frames, the longest absence tested",
        )
        assert min(gains) >= 0.9 and np.ptp(gains) < 0.05
