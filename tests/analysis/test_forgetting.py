"""The curve, from gains that are given."""

import pytest

from memtax.analysis.forgetting import forgetting_curves
from memtax.analysis.statistics import estimate
from memtax.metrics.memory import GAIN_VERSION
from memtax.metrics.scores import CameraCheck, Revisit, Revisits
from memtax.store.layout import read_method
from memtax.store.seeds import mean_over_seeds
from tests.support.stores import add_method


def record(*gains, kind="input"):
    """From (frames away, gain)."""
    pairs = [Revisit(frames=(0, 9), away=away, gain=gain, kind=kind) for away, gain in gains]
    return {
        "revisits": Revisits(version=GAIN_VERSION, pairs=pairs),
        "revisit_gain": sum(gain for _, gain in gains) / len(gains),
    }


def stored(out, *samples, **scoring):
    return read_method(
        add_method(out, "m", {f"A_{n}": one for n, one in enumerate(samples)}, revisit_gain=True, **scoring)
    )


@pytest.mark.parametrize(
    ("gains", "half_life", "summary"),
    [
        ([(100, 0.4), (200, 0.3), (300, 0.1), (400, 0.3)], 250, "loses half of its gain after 250 frames"),
        ([(100, 0.4), (200, 0.21)], None, "still remembers after 200 frames, the longest absence tested"),
        ([(100, 0.2), (200, 0.0)], None, "shows no memory to lose"),
        ([(100, 0.4), (110, 0.1)], None, "was tested on only one length of absence"),
    ],
)
def test_the_figure_that_sums_it_up(tmp_path, gains, half_life, summary):
    [curve] = forgetting_curves(stored(tmp_path, record(*gains)))
    assert (curve.half_life, curve.summary) == (pytest.approx(half_life), summary)


def test_each_sample_counts_once_and_intervals_are_over_scenes(tmp_path):
    gains, scenes = [0.2, 0.3, 0.21, 0.32, 0.25, 0.27, 0.24], list("abcdeff")
    samples = [record((100, gain), (200, 0)) | {"scene": scene} for gain, scene in zip(gains, scenes, strict=True)]
    samples[0] |= record((99, 0.1), (101, 0.3), (200, 0))
    [curve] = forgetting_curves(stored(tmp_path, *samples), seed=3)
    point, expected = curve.points[0], estimate(gains, scenes, seed=3, floor=0, ceiling=1)
    assert (point.away, point.samples) == (100, 7)
    assert vars(point.gain) == pytest.approx(vars(expected)) and point.gain.low > 0
    assert curve.half_life == pytest.approx(150)


def test_a_gain_that_its_interval_cannot_tell_from_nothing_has_no_half_life(tmp_path):
    samples = [record((100, gain), (200, 0)) for gain in (1, 0, 0.1, 0, 0.1)]
    assert forgetting_curves(stored(tmp_path, *samples))[0].summary == "shows no memory to lose"


def test_a_small_gain_has_no_half_life_however_sure_it_is(tmp_path):
    samples = [record((100, 0.18 + index / 1000), (200, 0)) for index in range(8)]
    [curve] = forgetting_curves(stored(tmp_path, *samples))
    assert curve.points[0].gain.low > 0 and (curve.half_life, curve.summary) == (None, "shows no memory to lose")


def test_there_is_no_curve_without_pairs_of_a_pure_kind_that_wholly_left(tmp_path):
    assert forgetting_curves(stored(tmp_path / "a", 0.5, record((9, 0.4), kind="mixed"))) == []
    assert forgetting_curves(stored(tmp_path / "b", record((None, 0.4)))) == []
    assert forgetting_curves(stored(tmp_path / "c", record((9, 0.4)), definition={"gain_version": "2"})) == []


def test_seeds_keep_their_own_pairs_and_are_averaged_only_when_all_are_scored(tmp_path):
    *seeds, lacking = stored(tmp_path, record((9, 0.4), (20, 0.0)), record((9, 0.2), (20, 0.1)), 0.5).results.values()
    mean = mean_over_seeds(seeds)
    pairs = [(pair.seed_index, pair.gain) for pair in mean.revisits.pairs]
    assert pairs == [(0, 0.4), (0, 0.0), (1, 0.2), (1, 0.1)]
    assert mean.get("revisit_gain") == pytest.approx(0.175)
    for some in ([lacking, *seeds], [*seeds, lacking]):
        assert (mean_over_seeds(some).revisits, mean_over_seeds(some).get("revisit_gain")) == (None, None)


def test_every_seeds_camera_flag_counts_in_any_order(tmp_path):
    [result] = stored(tmp_path, 0.5).results.values()
    checks = [CameraCheck(flag, None, 0, 90, "yaw", 60, False, 0) for flag in (None, "unknown", "short_turn", "frozen")]
    seeds = [result.model_copy(update={"camera": check}) for check in checks]
    for mean in (mean_over_seeds(seeds), mean_over_seeds(seeds[::-1])):
        assert (mean.flags, mean.camera.flag) == (["frozen", "short_turn", "unknown"], "frozen")
