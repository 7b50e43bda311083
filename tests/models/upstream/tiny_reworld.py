"""ReWorld with tiny random weights. Run as `tiny_reworld.py REPO FOLDER`, it saves those weights.

The loaders, LoRA, text encoder, VAE, transformer, scheduler and landmark bank are the real ones, in bfloat16. Only
the sizes change, and flash attention becomes PyTorch's.
"""

import functools
import sys
from pathlib import Path

import tiny_gpu
import tiny_wan
import torch

from memtax.models.reworld.adapter import ReWorld
from memtax.models.reworld.load import enter_checkout, load_settings

VAE_SIZES = {"dim": 4, "dec_dim": 4, "num_res_blocks": 1}
HEADS, HEAD_WIDTH, LAYERS = 2, 12, 2


class TinyReWorld(ReWorld):
    def __init__(self, device, repo, **options):
        substitute(repo, device)
        tiny_gpu.simulate(ReWorld)
        super().__init__(device, repo, **options)
        self._settings.image_or_video_shape[3:] = [2, 4]


@functools.cache
def substitute(repo, device="cpu"):
    if device == "cpu":
        tiny_wan.pretend_cuda_is_there()
    enter_checkout(repo)
    from utils import wan_5b_wrapper
    from utils.wan_default_config import wan_default_config
    from wan_5b.modules import action_model, causal_model

    wan_default_config["Wan2.2-TI2V-5B"].update(num_heads=HEADS, head_dim=HEAD_WIDTH, num_transformer_blocks=LAYERS)
    tiny_wan.shrink(wan_5b_wrapper, "umt5_xxl", **tiny_wan.T5_SIZES)
    tiny_wan.shrink(wan_5b_wrapper, "_video_vae", **VAE_SIZES)
    wan_5b_wrapper.WanTextEncoder.device = device
    action_model.attention = causal_model.flash_attention = tiny_wan.attention


def save_weights(repo, folder):
    substitute(repo)
    from omegaconf import OmegaConf
    from utils.wan_5b_wrapper import WanActionDiffusionWrapper
    from wan_5b.modules import causal_model, t5, vae2_2

    torch.manual_seed(0)
    # Upstream's script would need this folder to be called Wan2.2-TI2V-5B.
    base = folder / "base"
    tiny_wan.save_text_encoder(t5, base)
    vae = vae2_2.WanVAE_(**VAE_SIZES, z_dim=48, temperal_downsample=[False, True, True])
    torch.save(vae.state_dict(), base / "Wan2.2_VAE.pth")
    sizes = {"dim": HEADS * HEAD_WIDTH, "num_heads": HEADS, "num_layers": LAYERS, "ffn_dim": 32, "freq_dim": 16}
    plain = causal_model.CausalWanModel(model_type="ti2v", in_dim=48, out_dim=48, **sizes)
    plain.save_pretrained(base)
    torch.save({"generator_ema": plain.state_dict(prefix="model.")}, folder / "plain_wan.pt")

    arguments = OmegaConf.to_container(load_settings(Path(repo), {}).model_kwargs) | {"model_name": str(base)}
    generator = tiny_wan.randomised(WanActionDiffusionWrapper(**arguments, is_causal=True))
    torch.save({"generator_ema": generator.state_dict()}, folder / "ema.pt")

    lora = {}
    for name, layer in generator.model.named_modules():
        if name.endswith((".q", ".k", ".v", ".o", ".ffn.0", ".ffn.2")):
            lora[f"{name}.lora_A.weight"] = torch.randn(128, layer.in_features) / 30
            lora[f"{name}.lora_B.weight"] = torch.randn(layer.out_features, 128) / 30
    # Without peft's prefix, upstream's loader reports full coverage and loads nothing.
    torch.save({"generator_lora": lora}, folder / "unprefixed_lora.pt")
    torch.save({"generator_lora": {f"base_model.model.{key}": lora[key] for key in lora}}, folder / "lora.pt")


if __name__ == "__main__":
    save_weights(sys.argv[1], Path(sys.argv[2]))
