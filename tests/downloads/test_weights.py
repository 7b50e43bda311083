"""Each baseline's download, against listings that follow its upstream's instructions."""

from pathlib import Path

import pytest

from memtax.downloads.api import download
from memtax.downloads.plan import DownloadError
from memtax.downloads.weights import WEIGHTS
from memtax.models.catalog import BASELINES, built_in_class
from tests.support.downloads import command, files_in, pasted

T5 = "models_t5_umt5-xxl-enc-bf16.pth google/umt5-xxl/spiece.model google/umt5-xxl/tokenizer.json"
CLIP = "models_clip_open-clip-xlm-roberta-large-vit-huge-14.pth"
DIT = "diffusion_pytorch_model.safetensors"


def shards(stem="diffusion_pytorch_model"):
    return f"{stem}-00001-of-00002.safetensors {stem}-00002-of-00002.safetensors {stem}.safetensors.index.json"


# For each repository, the files that the adapter reads, and those that it does not.
LISTINGS = {
    "lllyasviel/FramePack_F1_I2V_HY_20250503": (f"config.json {shards()}", ""),
    "hunyuanvideo-community/HunyuanVideo": (
        f"text_encoder/config.json {shards('text_encoder/model')} text_encoder_2/config.json "
        f"text_encoder_2/model.safetensors vae/config.json vae/{DIT} tokenizer/tokenizer.json tokenizer_2/vocab.json",
        f"model_index.json transformer/config.json {shards('transformer/diffusion_pytorch_model')} tokenizer/own.py",
    ),
    "lllyasviel/flux_redux_bfl": (
        "image_encoder/config.json image_encoder/model.safetensors feature_extractor/preprocessor_config.json",
        f"image_embedder/{DIT}",
    ),
    "H-EmbodVis/HyDRA": ("hydra.ckpt", "hydra.png"),
    "Wan-AI/Wan2.1-T2V-1.3B": (f"{DIT} {T5} Wan2.1_VAE.pth", "assets/logo.png"),
    "Riga27527/I3DM": ("step-11000.safetensors ckpt_0000000000016000.pt LVSM_F4.pt", "step-1000.safetensors"),
    "alibaba-pai/Wan2.1-Fun-V1.1-1.3B-Control-Camera": (f"{DIT} {T5} {CLIP} Wan2.1_VAE.pth", "xlm/tokenizer.json"),
    "LuckyLiGY/MagicWorld": (f"MagicWorld/config.json MagicWorld/{DIT}", f"MagicWorld-Fast/{DIT}"),
    "alibaba-pai/Wan2.1-Fun-V1.1-1.3B-InP": (f"{T5} {CLIP} Wan2.1_VAE.pth", DIT),
    "apple/DepthPro": ("depth_pro.pt", ""),
    "zhifeichen097/ReWorld-5B": ("reworld_5b_ar_ema.pt reworld_5b_dmd_lora.pt", ""),
    "Wan-AI/Wan2.2-TI2V-5B": (f"config.json {shards()} {T5} Wan2.2_VAE.pth", "examples/i2v_input.JPG"),
    "robbyant/lingbot-world-base-cam": (f"{T5} Wan2.1_VAE.pth", f"high_noise_model/{DIT} low_noise_model/{DIT}"),
    "robbyant/lingbot-world-fast": (f"config.json {shards('model')}", ""),
}


@pytest.fixture
def hub(hub):
    for name, (read, unread) in LISTINGS.items():
        hub.publish(name, [*read.split(), *unread.split(), "README.md", "inference.py"])
    return hub


def test_every_baseline_has_a_download():
    assert set(WEIGHTS) == set(BASELINES)


@pytest.mark.parametrize("baseline", BASELINES)
def test_the_printed_options_name_what_the_adapter_reads_and_nothing_else_is_fetched(hub, tmp_path, baseline):
    ran = command(baseline)
    options = pasted(ran.stdout, tmp_path / "project").methods[baseline].options
    paths = built_in_class(baseline).description.paths
    assert options.pop("steps", None) == (50 if baseline == "framepack" else None)
    assert set(options) == set(paths)
    for option in set(paths) - {"uni3c"}:
        place = Path(options[option])
        assert place.is_dir() if paths[option] else place.is_file()
        assert all(list(place.glob(pattern)) for pattern in paths[option])

    sources = [(tmp_path / "ckpt" / name).read_text() for name in files_in(tmp_path / "ckpt")]
    read = [f"{name}/{path}" for name in WEIGHTS[baseline].repositories for path in LISTINGS[name][0].split()]
    assert sorted(sources) == sorted(read)


def test_a_file_may_have_its_other_name_and_an_optional_one_may_be_absent(hub, tmp_path):
    hub.publish("H-EmbodVis/HyDRA", ["hydra.pth"])
    assert f'checkpoint = "{tmp_path}/ckpt/HyDRA/hydra.pth"' in download("HyDRA", dry_run=True).config
    hub.publish("Riga27527/I3DM", ["step-11000.safetensors", "ckpt_0000000000016000.pt"])
    assert "renderer_checkpoint" not in download("i3dm", dry_run=True).config


def test_a_fault_in_the_last_repository_is_found_before_the_first_is_fetched(hub):
    hub.publish("robbyant/lingbot-world-fast", ["config.json", "model.bin"])
    with pytest.raises(
        DownloadError, match=r"found no .*lingbot_world_fast/\*\.safetensors for the option `checkpoint`"
    ):
        download("worldkv")
    hub.gated.add("apple/DepthPro")
    with pytest.raises(DownloadError, match="apple/DepthPro: is gated"):
        download("magicworld")
    assert not hub.fetched()
