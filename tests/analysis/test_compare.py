import json

import numpy as np
import pytest

from memtax.analysis.compare import compare
from memtax.core.errors import ConfigError, InputError
from memtax.store.layout import NOTICE, write_record
from memtax.store.schema import Notice
from tests.support.pages import build, page_data
from tests.support.stores import add_method, camera

FOUR = {"D_1": 0.5, "D_2": 0.5, "D_3": 0.4, "D_4": 0.6}


def effect(comparison, metric="ssim", group="all"):
    return next((one for one in comparison.effects if (one.metric, one.group) == (metric, group)), None)


def against(out, ours, theirs=FOUR, **settings):
    add_method(out, "i3dm", theirs, definition={"ssim": "uniform 7"})
    add_method(out, "mine", ours, **settings)
    (comparison,) = compare(out)
    return comparison, " ".join(comparison.notes)


@pytest.mark.parametrize(("metric", "scale"), [("ssim", 1), ("psnr", 40), ("lpips", 0.5)])
def test_the_worked_example(tmp_path, metric, scale):
    """d = +0.2, −0.1, 0, +0.1. A lower LPIPS is a win."""
    comparison, notes = against(tmp_path, {"D_1": 0.7, "D_2": 0.4, "D_3": 0.4, "D_4": 0.7})
    found = effect(comparison, metric)
    values = [found.benefit.value, found.tax.value, found.net.value]
    assert values == pytest.approx([0.075 * scale, 0.025 * scale, 0.05 * scale])
    assert (found.wins, found.losses, found.ties, found.samples) == (2, 1, 1, 4)
    assert notes == ""


def test_samples_are_paired_and_resampled_by_scene_or_else_by_clip(tmp_path):
    random = np.random.default_rng(0)
    levels = random.uniform(0.1, 0.9, 16)
    scenes = [f"s{index // 2}" if index < 12 else None for index in range(16)]

    def samples(values):
        return {f"D_{index}": {"ssim": values[index], "scene": scenes[index]} for index in range(16)}

    ours = dict(reversed(samples(levels + random.normal(0.02, 0.002, 16)).items()))
    found = effect(against(tmp_path, ours, samples(levels))[0])
    assert (found.samples, found.scenes) == (16, 10)
    assert 0.015 < found.net.low < found.net.value < found.net.high < 0.025


def test_different_sample_sets_are_named_and_only_shared_samples_count(tmp_path):
    comparison, notes = against(tmp_path, {"D_1": 0.6, "D_2": 0.6, "D_3": None, "D_9": 1.0}, absent=["D_7"])
    assert (comparison.shared, comparison.expected, effect(comparison).net.value) == (2, 5, pytest.approx(0.1))
    assert "mine has no result for 2 samples (D_3, D_4)" in notes
    assert "i3dm has no result for 1 sample (D_9)" in notes
    assert "only 2 of 5" in notes
    assert "absent from the download, and not counted: 1 sample (D_7)" in notes


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"profile": "memobench"}, "profile memobench against memtax"),
        ({"definition": {"ssim": "gaussian 11"}}, "ssim gaussian 11 against uniform 7"),
        ({"demo": True}, "demo world"),
    ],
)
def test_other_scoring_is_refused_by_name(tmp_path, run, settings, named):
    comparison, notes = against(tmp_path, FOUR, **settings)
    assert comparison.effects == []
    assert named in notes
    outcome = run("compare", tmp_path)
    assert named in outcome.stdout
    assert isinstance(outcome.exception, InputError)


@pytest.mark.parametrize(
    ("theirs", "ours", "named", "counted"),
    [
        ({"closure_reference": "frame0"}, {"closure_reference": "input"}, "closure reference", 4),
        ({"inputs": {"reference": "a"}}, {"inputs": {"reference": "b"}}, "reference image or ground truth", 4),
        ({"start_frame": 0}, {"start_frame": 76}, "start frame", 4),
        ({"prompt": "Day."}, {"prompt": "Night."}, "prompt", 5),
        ({"inputs": {"poses": "a"}}, {"inputs": {"poses": "b"}}, "camera path", 5),
        ({"hfov": 60}, {"hfov": 90}, "field of view", 5),
        ({"frames": 9}, {"frames": 5}, "number of frames", 5),
    ],
)
def test_a_sample_with_other_inputs_is_named_and_one_with_another_target_is_left_out(
    tmp_path, theirs, ours, named, counted
):
    comparison, notes = against(tmp_path, FOUR | {"A_1": ours}, FOUR | {"A_1": theirs})
    assert f"differ in the {named}" in notes
    assert "1 sample (A_1)" in notes
    assert effect(comparison).samples == counted


def test_the_two_closure_references_are_never_pooled(tmp_path, run):
    samples = {"A_1": {"closure_reference": "input"}, "OV_1": {"closure_reference": "frame0"}}
    comparison, notes = against(tmp_path, samples, samples)
    assert {one.group for one in comparison.effects} == {"A", "OV"}
    assert "not pooled" in notes
    assert " OV " in run("compare", tmp_path).stdout


def test_an_unmeasured_metric_is_left_out_and_named(tmp_path):
    comparison, notes = against(tmp_path, FOUR | {"D_1": {"lpips": None}})
    assert {one.metric for one in comparison.effects} == {"psnr", "ssim"}
    assert "LPIPS" in notes


def test_seeds_libraries_and_camera_flags_are_named(tmp_path):
    ours = {"A_1": {"camera": camera("frozen"), "environment": {"av": "18"}}}
    _, notes = against(tmp_path, ours, {"A_1": {"camera": camera("unknown"), "environment": {"av": "14"}}}, seed=1)
    assert "seed 1 against 42" in notes
    assert "av 18 against 14" in notes
    assert "mine: the camera did not follow its path in 1 of 1 samples (1 frozen)" in notes
    assert "i3dm: the camera did not" not in notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "i3dm"}, "the reference, 'i3dm'. Pass --reference with one of: forget, recall"),
        ({"reference": "forget", "methods": ["recal"]}, "Did you mean 'recall'"),
        ({"reference": "forget", "methods": ["forget"]}, "is the reference"),
        ({"reference": "forget", "suite": "CASM"}, "Did you mean 'casm'"),
    ],
)
def test_a_wrong_name_gets_the_choices(tmp_path, options, message):
    for method in ("forget", "recall"):
        add_method(tmp_path, method, {"D_1": 0.5})
    with pytest.raises(ConfigError, match=message):
        compare(tmp_path, **options)


@pytest.mark.parametrize(
    ("methods", "reference"), [(["a", "forget", "i3dm"], "i3dm"), (["a", "forget"], "forget"), (["b", "c"], "b")]
)
def test_without_a_reference_it_picks_the_one_that_the_page_picks(tmp_path, methods, reference):
    add_method(tmp_path, "_frozen", {"D_1": {"camera": camera("frozen")}})
    for method in methods:
        add_method(tmp_path, method, {"D_1": 0.5})
    assert {one.reference for one in compare(tmp_path)} == {reference}
    assert page_data(build(tmp_path))["datasets"][0]["reference"] == reference


def test_it_names_the_references_warnings_and_leaves_out_what_left_the_config(tmp_path):
    add_method(tmp_path, "a", {"D_1": {"warnings": ["It is BGR."]}})
    add_method(tmp_path, "b", {"D_1": 0.5})
    write_record(add_method(tmp_path, "old", {"D_1": 0.5}) / NOTICE, Notice(reason="memtax.toml no longer has it"))
    [comparison] = compare(tmp_path)
    assert (comparison.method, comparison.reference) == ("b", "a") and "a: It is BGR" in " ".join(comparison.notes)
    assert [one.method for one in compare(tmp_path, methods=["old"])] == ["old"]


def test_a_folder_with_nothing_to_compare_says_so(tmp_path):
    with pytest.raises(InputError, match="no memtax results"):
        compare(tmp_path)
    add_method(tmp_path, "i3dm", FOUR)
    with pytest.raises(InputError, match="holds only one method"):
        compare(tmp_path)


def test_each_task_has_rows_when_asked(tmp_path, run):
    against(tmp_path, FOUR | {"A_1": 0.6}, FOUR | {"A_1": 0.5})
    assert " D " not in run("compare", tmp_path).stdout
    assert " D " in run("compare", tmp_path, "--by-task").stdout


def test_the_command_prints_the_figures_with_their_caveats(tmp_path, run):
    add_method(tmp_path, "i3dm", FOUR, demo=True)
    add_method(tmp_path, "mine", FOUR | {"D_1": 0.7, "D_2": 0.4}, demo=True)
    add_method(tmp_path, "mine", {"007": 0.5}, suite="memobench", demo=True)
    outcome = run("compare", tmp_path, "--reference=i3dm")
    assert outcome.exit_code == 0
    assert "mine all SSIM 4 4 0.0500 0.0250 +0.0250 1 1 2" in " ".join(outcome.stdout.split())
    for words in ("too few scenes", "Seed noise", "backbones", "not CASM or MemoBench", "i3dm has no results on this"):
        assert words in outcome.stdout
    assert outcome.stdout.count("too few scenes") == 1
    # The only task would repeat the pooled rows.
    assert " D " not in outcome.stdout + run("compare", tmp_path, "--by-task").stdout

    (record,) = map(json.loads, run("compare", tmp_path, "--json", "--suite", "casm").stdout.splitlines())
    assert (record["method"], record["demo"], record["effects"][0]["net"]["value"]) == ("mine", True, pytest.approx(1))
