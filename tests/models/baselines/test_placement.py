"""Each baseline on simulated GPUs. `../upstream/` shows on upstream's own code that the frames stay the same."""

import sys

import pytest

from memtax.models.catalog import BASELINES
from memtax.models.upstream import encode_once, wan_attention
from tests.models.baselines import pin, stand_ins
from tests.models.baselines.recorder import GPU, Recorder

GPU_SIZES = (24, 40, 48, 80)
ON_GPU, TEXT = "on the GPU", "text encoder on the host"
EXPECTED = {
    "framepack": ("offloaded", TEXT, TEXT, ON_GPU),
    "hydra": (TEXT, ON_GPU, ON_GPU, ON_GPU),
    "i3dm": (TEXT, ON_GPU, ON_GPU, ON_GPU),
    "magicworld": ("offloaded", ON_GPU, ON_GPU, ON_GPU),
    "reworld": (TEXT, TEXT, TEXT, ON_GPU),
    "worldkv": ("bank on the host", *(f"bank on the host past {frames} frames" for frames in (117, 273, 849))),
}
SAMPLES = [pin.request(100), pin.request(2, prompt="A street.")]


@pytest.fixture
def load(monkeypatch, tmp_path_factory):
    def loaded(name, gib, samples=SAMPLES, options=(), **others):
        monkeypatch.undo()
        up = Recorder(monkeypatch, tmp_path_factory.mktemp(name), gib)
        up.adapter = getattr(stand_ins, name)(up, dict(options), **others)
        for sample in samples:
            pin.run(up, up.adapter, sample)
        return up

    return loaded


@pytest.mark.parametrize("name", BASELINES)
def test_placement_follows_the_gpu_and_changes_nothing_that_upstream_is_handed(load, name):
    runs = [load(name, gib) for gib in GPU_SIZES]
    for up, expected in zip(runs, EXPECTED[name], strict=True):
        placement = up.adapter.environment["placement"]
        assert placement == expected
        assert up.calls == runs[0].calls
        if placement == ON_GPU:
            assert all(network.places in ([GPU], ["cpu", GPU]) for network in up.networks.values())
        elif placement == TEXT:
            assert [part for part, network in up.networks.items() if network.places[-1] != GPU] == ["text_encoder"]
        elif placement == "offloaded":
            assert up.placed.get("offloaded") or "transformer" in up.placed["swapped"]


@pytest.mark.parametrize("name", ["hydra", "i3dm", "magicworld", "reworld"])
@pytest.mark.parametrize("gib", [24, 80])
def test_each_prompt_is_encoded_once(load, name, gib):
    assert load(name, gib).encoded == ["A hall.", "blurred", "A street."]


def test_only_two_prompts_are_kept():
    seen = []
    encode = encode_once(lambda text: seen.append(text) or text.upper())
    assert "".join(map(encode, "anbnan")) == "ANBNAN"
    assert "".join(seen) == "anba"


@pytest.mark.parametrize(
    ("name", "gib", "options", "placement"),
    [
        ("framepack", 48, {"offload_below_gb": 60.0}, "offloaded"),
        ("framepack", 24, {"offload_below_gb": 0}, ON_GPU),
        ("framepack", 48, {"vae_tiling": False}, "offloaded"),
        ("magicworld", 80, {"offload": True}, "offloaded"),
        ("magicworld", 24, {"offload": False}, "Depth Pro on the host"),
        ("worldkv", 80, {"bank_on_gpu": False}, "bank on the host"),
        ("worldkv", 24, {"bank_on_gpu": True}, ON_GPU),
    ],
)
def test_an_option_overrules_the_gpu(load, name, gib, options, placement):
    assert load(name, gib, [], options).adapter.environment["placement"] == placement


@pytest.mark.parametrize(("gib", "on_gpu"), [(40, []), (45, [162]), (48, [162, 243]), (80, [162, 243, 324])])
def test_worldkvs_bank_is_on_the_gpus_for_the_tasks_that_fit(load, gib, on_gpu):
    up = load("worldkv", gib, [])
    for frames in (162, 243, 324):
        pin.run(up, up.adapter, pin.request(frames))
        assert up.placed["bank_on_gpu"] == (frames in on_gpu)


def test_worldkv_expands_segments_unless_the_user_has_set_the_allocator(load):
    assert load("worldkv", 80, []).placed["allocator"] == "expandable_segments:True"
    assert "allocator" not in load("worldkv", 80, [], PYTORCH_CUDA_ALLOC_CONF="max_split_size_mb:512").placed


@pytest.mark.parametrize(("frames", "slots"), [(81, 6), (162, 6), (243, 11), (324, 16), (810, 30)])
def test_reworld_pins_only_the_slots_that_the_rollout_fills(load, frames, slots):
    assert load("reworld", 80, [pin.request(frames)]).placed["bank_slots"] == slots


@pytest.mark.parametrize(("guidance", "allocated_on", "tensors"), [(1.0, "meta", 2), (3.0, "cpu", 4)])
def test_reworld_builds_the_negative_cache_only_for_guidance(load, guidance, allocated_on, tensors):
    placed = load("reworld", 80, SAMPLES[1:], guidance=guidance).placed
    (layer,) = placed["negative_cache"]
    assert (placed["caches allocated on"], len(layer), layer["local_end_index"].item()) == (allocated_on, tensors, 0)


def test_one_attention_kernel_has_one_name(load, monkeypatch):
    assert {load(name, 80, []).adapter.environment["attention"] for name in BASELINES} == {"torch sdpa"}
    for module, kernel in (("flash_attn", "flash-attn 2"), ("flash_attn_interface", "flash-attn 3")):
        monkeypatch.setitem(sys.modules, module, object())
        assert wan_attention() == kernel
