import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from memtax.analysis.statistics import benefit_tax_net, estimate, scene_of

SYNTHETIC_SCENES = [15, 12, 4, 12, 11, 11, 22, 7, 19, 20, 14, 20, 12, 17]
LAYOUTS = {
    "small CASM list": [2] * 6 + [1] * 10,
    "three large scenes and ten clips": [8] * 3 + [1] * 10,
    "MemoBench synthetic": SYNTHETIC_SCENES,
    "all of MemoBench": SYNTHETIC_SCENES + [1] * 164,
}


def clips(count):
    return [f"clip{index}" for index in range(count)]


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_interval_covers_the_truth_about_95_times_in_100(layout):
    """Improvements are normal, with a part that a scene's samples share, so the true values have a closed form."""
    mean, between, within, trials = 0.01, 0.04, 0.03, 1000
    spread = math.hypot(between, within)
    benefit = mean * stats.norm.cdf(mean / spread) + spread * stats.norm.pdf(mean / spread)
    sizes = LAYOUTS[layout]
    scene = np.repeat(np.arange(len(sizes)), sizes)
    names, random = scene.astype(str), np.random.default_rng(0)

    hits = {"benefit": [], "tax": [], "net": []}
    for _ in range(trials):
        gains = mean + random.normal(0, between, len(sizes))[scene] + random.normal(0, within, len(scene))
        found = benefit_tax_net(gains, names, seed=0)
        for record, one, truth in zip(hits.values(), found, (benefit, benefit - mean, mean), strict=True):
            if not one.no_interval:
                record.append(one.low <= truth <= one.high)

    print(f"\n{layout}:", *(f"{name} {np.mean(record):.1%} of {len(record)};" for name, record in hits.items()))
    assert len(hits["net"]) == trials
    assert 0.93 <= np.mean(hits["net"]) <= 0.975
    for side in ("benefit", "tax"):
        assert len(hits[side]) > 0.85 * trials
        assert 0.93 <= np.mean(hits[side]) <= 0.985


def result_in(scene, suite, comparison, start_frame):
    return SimpleNamespace(suite=suite, scene=scene, sample=scene, comparison=comparison, start_frame=start_frame)


def test_the_interval_covers_the_truth_where_casms_scenes_share_environments():
    """Twelve environments of five scenes. Resampling the scenes themselves covers far too seldom."""
    scenes = [f"Place{place}_{path}" for place in range(12) for path in range(5)]
    results = [result_in(scene, "casm", "all", start_frame=0) for scene in scenes]
    random, hits = np.random.default_rng(0), []
    for _ in range(400):
        values = np.repeat(random.normal(0, 0.04, 12), 5) + random.normal(0, 0.03, 60)
        found = [estimate(values, units, seed=0) for units in (list(map(scene_of, results)), scenes)]
        hits.append([one.low <= 0 <= one.high for one in found])
    by_environment, by_scene = np.mean(hits, axis=0)
    print(f"\nCASM's environments: {by_environment:.1%}; by scene it would be {by_scene:.1%}")
    assert 0.93 <= by_environment <= 0.98 and by_scene < 0.8


@pytest.mark.parametrize(
    ("suite", "comparison", "start_frame", "units"),
    [("casm", "all", None, 1), ("spin", "closure", 76, 1), ("own", "closure", None, 2), ("own", "all", 76, 2)],
)
def test_only_casms_scene_names_tell_an_environment(suite, comparison, start_frame, units):
    results = [result_in(scene, suite, comparison, start_frame) for scene in ("Town_0", "Town_12")]
    assert len(set(map(scene_of, results))) == units


def test_independent_clips_give_about_students_interval():
    values = np.random.default_rng(1).normal(0.5, 0.1, 60)
    found = estimate(values, clips(60), seed=0)
    student = stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(student, abs=0.1 * (student.high - found.value))


def test_repeating_a_scenes_samples_does_not_narrow_the_interval():
    values = np.random.default_rng(2).normal(0, 1, 12)
    once = estimate(values, clips(12), seed=0)
    repeated = estimate(np.tile(values, 20), clips(12) * 20, seed=0)
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))


def test_one_unusual_scene_does_not_blow_the_interval_up():
    found = estimate([0.96, 0.961, 0.962, 0.963, 0.964, 0.965, 0.4], clips(7), seed=0, ceiling=1)
    assert (found.low, found.high) == pytest.approx((0.4, 1))


def test_the_seed_decides_the_interval_and_the_order_of_samples_does_not():
    values, scenes = np.random.default_rng(3).exponential(1, 15), clips(15)
    found = estimate(values, scenes, seed=7)
    assert found == estimate(values[::-1], scenes[::-1], seed=7)
    assert found != estimate(values, scenes, seed=8)


@pytest.mark.parametrize(
    ("values", "scenes", "reason"),
    [
        ([0.3], ["a"], "too few scenes: there is 1,"),
        (range(100), list("abcd") * 25, "too few scenes: there are 4,"),
        (range(100), ["a"] * 94 + clips(6), "a few large ones make the 7 count as 1"),
        ([0.1] * 10, clips(10), "the same in every scene"),
    ],
)
def test_too_little_evidence_gives_a_reason_and_no_interval(values, scenes, reason):
    found = estimate(list(values), scenes, seed=0)
    assert (found.value, found.low, found.high) == (pytest.approx(np.mean(values)), None, None)
    assert reason in found.no_interval


def test_a_tax_that_was_never_seen_is_not_claimed_to_be_exactly_zero():
    benefit, tax, net = benefit_tax_net(np.linspace(0.1, 0.3, 10), clips(10), seed=0)
    assert (tax.value, tax.high) == (0, None)
    assert "with a loss: 0" in tax.no_interval
    assert 0 < benefit.low < benefit.value == net.value


@given(st.lists(st.tuples(st.floats(-1, 1), st.sampled_from("abcdefghijkl")), min_size=1, max_size=40))
def test_net_is_benefit_less_tax_and_swapping_the_methods_swaps_them(samples):
    gains, scenes = zip(*samples, strict=True)
    benefit, tax, net = benefit_tax_net(gains, scenes, seed=0)
    assert net.value == pytest.approx(benefit.value - tax.value, abs=1e-12)
    swapped = benefit_tax_net([-gain for gain in gains], scenes, seed=0)[0]
    assert (swapped.value, swapped.low, swapped.high) == (tax.value, tax.low, tax.high)
    for found, floor in ((benefit, 0), (tax, 0), (net, -math.inf)):
        assert found.no_interval or floor <= found.low <= found.value <= found.high < math.inf
