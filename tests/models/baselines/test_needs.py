import inspect
import json
import math
import re
import tomllib
from pathlib import Path

import pytest

from memtax.models import needs
from memtax.models.catalog import BASELINES, TOYS, built_in_class
from memtax.models.options import check_options
from memtax.models.worldkv import WorldKV

DOCS = Path(__file__).parents[3] / "docs/baselines.md"


def shortfalls(name, options=(), *, gpu=80, host=256, frames=324, gpus=None):
    cls = built_in_class(name)
    gpus = gpus or cls.description.gpus
    return needs.shortfalls(cls, dict(options), gpus=gpus, gpu_gib=gpu, host_gib=host, frames=frames)


def test_the_table_in_the_docs_is_that_of_the_code():
    rows = []
    for name in BASELINES:
        cls = built_in_class(name)
        found = needs.seconds(cls, {}, 324)
        time = f"{found[0] / 60:.0f} min on {cls.description.needs.timed_on}, {found[1]}" if found else "Not known"
        for index, one in enumerate(needs.placements(cls, {}, gpus=cls.description.gpus, frames=324)):
            method = (f"`{name}`", time) if index == 0 else ("", "")
            memory = f"{one.gpu_gib:.1f}, {one.gpu_source}", f"{one.host_gib:.0f}, {one.host_source}"
            rows.append([*method, one.name[0].upper() + one.name[1:], *memory])
    section = DOCS.read_text(encoding="utf-8").partition("| Method | Time")[2].partition("\n\n")[0]
    assert [[cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines()[2:]] == rows


@pytest.mark.parametrize("name", BASELINES)
def test_the_docs_give_the_commit_and_every_option_with_its_default(name):
    cls, page = built_in_class(name), DOCS.read_text(encoding="utf-8")
    assert f"| `{name}` | `{cls.description.commit[:7]}` | {cls.description.labels.memory} |" in page
    section = page.partition(f"\n## {cls.__name__}\n")[2].partition("\n## ")[0]
    for option, one in list(inspect.signature(cls).parameters.items())[2:]:
        unset = one.default in (one.empty, None)
        assert (f"`{option}`" if unset else f"`{option} = {json.dumps(one.default)}`") in section


@pytest.mark.parametrize(("frames", "gib"), [(162, 37.0), (243, 41.0), (324, 45.0)])
def test_worldkvs_peaks_match_a_count_of_its_tensors_at_832_by_464(frames, gib):
    on_gpu, _ = needs.placements(WorldKV, {"max_area": 832 * 464}, gpus=4, frames=frames)
    assert on_gpu.gpu_gib == pytest.approx(gib, abs=0.1)


@pytest.mark.parametrize(
    ("gpu", "too_large"), [(24, {"reworld", "worldkv"}), (40, {"reworld"}), (45, set()), (48, set()), (80, set())]
)
def test_which_defaults_fit_which_gpu(gpu, too_large):
    assert {name for name in BASELINES if shortfalls(name, gpu=gpu)} == too_large


@pytest.mark.parametrize(
    ("name", "options", "machine", "words"),
    [
        ("worldkv", {"bank_on_gpu": True}, {"gpu": 40}, "47 GiB on each GPU, which has 40. Set `bank_on_gpu"),
        ("worldkv", {}, {"gpu": 24, "host": 512}, "Set `gpus = 8`, or use a larger GPU."),
        ("worldkv", {}, {"gpus": 1}, "Set `gpus = 4`"),
        ("worldkv", {}, {"host": 128}, "138 GiB of host memory, and there are 128. Set `gpus = 2`, or give the job"),
        ("reworld", {}, {"gpu": 40}, "Set `budget_blocks = 7`, which changes the frames, or"),
        ("reworld", {}, {"host": 48, "frames": 810}, "Set `bank_blocks = 24`, which changes the frames, or"),
        ("framepack", {"offload_below_gb": 0}, {"gpu": 24}, "Set `offload_below_gb = 60`"),
        ("magicworld", {"offload": False}, {"gpu": 24}, "Set `offload = true`"),
    ],
)
def test_a_shortfall_names_a_setting_that_is_valid_and_mends_it(name, options, machine, words):
    (sentence,) = shortfalls(name, options, **machine)
    assert words in sentence
    change = tomllib.loads("\n".join(re.findall("`(.+?)`", sentence)))
    check_options(built_in_class(name), options | change)
    assert shortfalls(name, options | change, **machine | {"gpus": change.get("gpus")}) == []


def test_a_setting_that_only_moves_the_shortfall_is_not_offered():
    assert shortfalls("worldkv", gpu=24, host=150) == [
        "324 frames take about 30 GiB on each GPU, which has 24. "
        "Set `retrieval_frames = 6`, which changes the frames, or use a larger GPU."
    ]


def test_both_memories_can_fall_short_with_no_option_to_help():
    gpu, host = shortfalls("i3dm", gpu=16, host=16)
    assert gpu.endswith("No option makes it fit: use a larger GPU.")
    assert host.endswith("No option makes it fit: give the job more memory.")


def test_an_unknown_gpu_leaves_the_host_to_check():
    assert shortfalls("reworld", gpu=None) == []
    assert "of host memory" in shortfalls("reworld", gpu=None, host=32)[0]


def test_time_follows_steps_guidance_and_length():
    i3dm = built_in_class("i3dm")
    whole, source = needs.seconds(i3dm, {}, 324)
    assert source == "computed"
    assert needs.seconds(i3dm, {}, 162)[0] == pytest.approx(whole * 3 / 5)
    assert needs.seconds(i3dm, {"guidance": 1}, 324) == needs.seconds(i3dm, {"steps": 25}, 324) < (whole, source)


def test_a_subclass_has_the_needs_of_its_base_with_its_own_defaults():
    class Mine(WorldKV):
        def __init__(self, device, repo, bank_on_gpu=True, **options): ...

    assert "bank_on_gpu" in needs.shortfalls(Mine, {}, gpus=4, gpu_gib=40, host_gib=math.inf, frames=324)[0]
    assert needs.seconds(Mine, {}, 324) == needs.seconds(WorldKV, {}, 324)


@pytest.mark.parametrize("cls", [*map(built_in_class, TOYS), type("Own", (), {})])
def test_nothing_is_claimed_of_other_models(cls):
    assert needs.shortfalls(cls, {}, gpus=1, gpu_gib=1, host_gib=1, frames=324) == []
    assert needs.seconds(cls, {}, 324) is None
