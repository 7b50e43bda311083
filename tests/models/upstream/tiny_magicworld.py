"""MagicWorld with tiny networks. Upstream's loaders and pipeline, and Uni3C's point cloud, are the real ones.

`python tiny_magicworld.py REPO FOLDER` saves random weights in the released layout.
"""

import contextlib
import functools
import json
import os
import runpy
import sys
import types
from pathlib import Path

import tiny_gpu

from memtax.models.magicworld import adapter as magicworld_adapter
from memtax.models.magicworld import load as magicworld_load
from memtax.models.magicworld.adapter import MagicWorld

WIDTH, HEIGHT = 48, 32
TEXT = {"vocab": 8, "dim": 8, "dim_attn": 8, "dim_ffn": 8, "num_heads": 2, "num_layers": 1}
TRANSFORMER = {
    **{"dim": 24, "num_heads": 2, "num_layers": 1, "ffn_dim": 32, "text_dim": 8, "freq_dim": 16},
    **{"model_type": "i2v", "in_dim": 48, "add_control_adapter": True},
}


def substitute(repo, device="cpu"):
    import torch
    from omegaconf import OmegaConf

    magicworld_load.make_importable(Path(repo))
    from videox_fun.models import wan_image_encoder, wan_vae

    runpy.run_path(str(Path(__file__).with_name("tiny_magicworld_3d.py")))["install"]()
    # Only upstream's training datasets, which share a file with its ray code, use it.
    sys.modules["albumentations"] = types.ModuleType("albumentations")
    if device == "cpu":
        magicworld_adapter.require_gpu = lambda name, device: None
        torch.cuda.device = lambda device: contextlib.nullcontext()

    read = OmegaConf.load
    OmegaConf.load = lambda file: OmegaConf.merge(read(file), {"text_encoder_kwargs": TEXT})
    wan_vae._video_vae = functools.partial(wan_vae._video_vae, dim=4, num_res_blocks=1)
    wan_image_encoder.clip_xlm_roberta_vit_h_14 = functools.partial(
        wan_image_encoder.clip_xlm_roberta_vit_h_14,
        **{"vision_layers": 0, "embed_dim": 8, "vocab_size": 8, "text_dim": 16, "text_layers": 0},
    )


class TinyMagicWorld(MagicWorld):
    width, height = WIDTH, HEIGHT

    @functools.wraps(MagicWorld.__init__)
    def __init__(self, device, repo, **options):
        import torch

        substitute(repo, device)
        tiny_gpu.simulate(MagicWorld)
        super().__init__(device, repo, **options)
        if device == "cpu":
            # Upstream mixes precisions under CUDA autocast, which a CPU ignores.
            self.pipeline.to(dtype=torch.float32)
        if "TINY_TRACE" in os.environ:
            self.pipeline.transformer.register_forward_pre_hook(self.trace, with_kwargs=True)
            encode = self.pipeline.prepare_mask_latents

            def note_renders(mask, renders, *args, **kwargs):
                self.renders = renders[0]
                return encode(mask, renders, *args, **kwargs)

            self.pipeline.prepare_mask_latents = note_renders

    def trace(self, _, __, inputs):
        """Record what a step sees. Four frames' rays share a latent's channels; frame 0 fills one."""
        rays = inputs["y_camera"][0].reshape(6, 4, -1, HEIGHT, WIDTH).permute(2, 1, 3, 4, 0).flatten(0, 1)[3:]
        grey = (self.renders.abs() < 0.01).all(dim=0)
        seen = {
            "cached": len(self.pipeline.history_cache),
            "retrieved": 0 if inputs["y_history"] is None else inputs["y_history"].shape[2],
            "rays": rays[:, HEIGHT // 2 - 1 : HEIGHT // 2 + 1, WIDTH // 2 - 1 : WIDTH // 2 + 1].mean((1, 2)).tolist(),
            "corner": rays[0, 0, 0, 3:].tolist(),
            "holes": grey[-1].float().mean(0).tolist(),
        }
        with Path(os.environ["TINY_TRACE"]).open("a") as trace:
            print(json.dumps(seen), file=trace)


def save_weights(repo, folder):
    import torch
    from safetensors.torch import save_file
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    substitute(repo)
    from videox_fun.models import AutoencoderKLWan, CLIPModel, WanT5EncoderModel
    from videox_fun.models.wan_transformer3d_magicworld_v1 import WanTransformer3DModel

    torch.manual_seed(0)
    parts = {
        magicworld_load.VAE: AutoencoderKLWan().model.state_dict(),
        magicworld_load.IMAGE_ENCODER: CLIPModel().model.state_dict(),
        magicworld_load.TEXT_ENCODER: WanT5EncoderModel(**TEXT, num_buckets=32, shared_pos=False).state_dict(),
    }
    other_vae = {**parts, magicworld_load.VAE: {"conv.weight": torch.zeros(1)}}
    for base, files in (("base", parts), ("base-with-other-vae", other_vae)):
        vocabulary = Tokenizer(models.WordLevel({"<pad>": 0, "<unk>": 1, "a street": 2}, "<unk>"))
        PreTrainedTokenizerFast(tokenizer_object=vocabulary, pad_token="<pad>").save_pretrained(
            folder / base / magicworld_load.TOKENIZER
        )
        for name, weights in files.items():
            torch.save(weights, folder / base / name)

    full = WanTransformer3DModel(**TRANSFORMER).state_dict()
    # It starts at zero, which hides every input.
    torch.nn.init.normal_(full["head.head.weight"], std=0.3)
    # As they start, the prompt is lost in bfloat16's rounding.
    for layer in (0, 2):
        torch.nn.init.normal_(full[f"text_embedding.{layer}.weight"], std=1)
    for name, weights, config in (
        ("full", full, {}),
        ("without-history", {key: value for key, value in full.items() if "history" not in key}, {}),
        ("misshapen", {**full, "head.head.bias": torch.zeros(3)}, {}),
        ("camera-off", full, {"add_control_adapter": False}),
    ):
        (folder / name).mkdir()
        (folder / name / "config.json").write_text(json.dumps({**TRANSFORMER, **config}))
        save_file(weights, folder / name / "diffusion_pytorch_model.safetensors")

    # Depth Pro's head, set to see a surface that recedes gently where the image is dark.
    shapes = {0: (1, 3, 3, 3), 1: (1, 1, 2, 2), 2: (32, 1, 3, 3), 4: (1, 32, 1, 1)}
    head = {f"head.{layer}.weight": torch.full(shape, 0.05) for layer, shape in shapes.items()}
    head.update({f"head.{layer}.bias": torch.full(shape[:1], 0.1) for layer, shape in shapes.items()})
    torch.save(head, folder / "depth_pro.pt")


if __name__ == "__main__":
    save_weights(sys.argv[1], Path(sys.argv[2]))
