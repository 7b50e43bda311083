"""HyDRA with tiny random weights. Run as `tiny_hydra.py REPO FOLDER`, it saves those weights.

Upstream fixes the frame size and count, so only the widths shrink. The network inside the VAE is replaced by pooling
and repeating; the loader, tokenizer class, text encoder, VAE tiling, DiT and scheduler are the real ones.
"""

import functools
import sys
import types
from pathlib import Path

import tiny_gpu

from memtax.models.hydra.adapter import BASE_DIT, BASE_TEXT_ENCODER, BASE_VAE, HyDRA

DIM = 12


class TinyHyDRA(HyDRA):
    @functools.wraps(HyDRA.__init__)
    def __init__(self, device, repo, **options):
        register_tiny_models(repo)
        tiny_gpu.simulate(HyDRA)
        super().__init__(device, repo, **options)


def tiny_classes():
    import torch
    from diffsynth.models.wan_video_dit import WanModel
    from diffsynth.models.wan_video_text_encoder import WanTextEncoder
    from diffsynth.models.wan_video_vae import WanVideoVAE

    class DiT(WanModel):
        def __init__(self):
            sizes = {"dim": DIM, "ffn_dim": 16, "text_dim": 8, "freq_dim": 16, "num_heads": 1, "num_layers": 1}
            super().__init__(**sizes, in_dim=16, out_dim=16, patch_size=(1, 2, 2), eps=1e-6, has_image_input=False)

    class TextEncoder(WanTextEncoder):
        def __init__(self):
            super().__init__(vocab=32, dim=8, dim_attn=8, dim_ffn=8, num_heads=1, num_layers=1)

    class Pooling(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = torch.nn.Parameter(torch.randn(16, 3) / 8)

        def encode(self, video, scale):
            return torch.einsum("lc,bcthw->blthw", 8 * self.mix, video[:, :, ::4, ::8, ::8])

        def decode(self, latents, scale):
            video = torch.einsum("lc,blthw->bcthw", self.mix, latents).repeat_interleave(4, dim=2)[:, :, 3:]
            return video.repeat_interleave(8, dim=4).repeat_interleave(8, dim=3)

    class VAE(WanVideoVAE):
        def __init__(self):
            torch.nn.Module.__init__(self)
            self.model, self.scale, self.upsampling_factor = Pooling(), None, 8

    return {"wan_video_dit": DiT, "wan_video_text_encoder": TextEncoder, "wan_video_vae": VAE}


def register_tiny_models(repo):
    """Upstream knows a base file by a hash of its keys and shapes. Add the tiny ones; return their released layout."""
    sys.path.insert(0, repo)
    # diffsynth imports it only to download models.
    sys.modules["modelscope"] = types.SimpleNamespace(snapshot_download=None)
    from diffsynth.configs.model_config import model_loader_configs
    from diffsynth.models.utils import hash_state_dict_keys

    states = []
    for name, kind in tiny_classes().items():
        state = {key.removeprefix("model."): value for key, value in kind().state_dict().items()}
        model_loader_configs.append((None, hash_state_dict_keys(state), [name], [kind], "civitai"))
        states.append(state)
    return states


def save_tokenizer(folder):
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    tokens = ["<pad>", "</s>", "<unk>", *"abcdefghijklmnopqrstuvwxyz"]
    letters = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, [], unk_token="<unk>"))
    letters.pre_tokenizer = pre_tokenizers.Whitespace()
    letters.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    PreTrainedTokenizerFast(tokenizer_object=letters, pad_token="<pad>").save_pretrained(folder)


def save_weights(repo, folder):
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    dit, text_encoder, vae = register_tiny_models(repo)
    base = folder / "base"
    save_tokenizer(base / "google/umt5-xxl")
    save_file(dit, base / BASE_DIT)
    torch.save(text_encoder, base / BASE_TEXT_ENCODER)
    torch.save(vae, base / BASE_VAE)
    torch.save(dit, folder / "plain_wan.ckpt")

    added = {name: torch.nn.Linear(12, DIM) for name in ("cam_encoder_con", "cam_encoder_tgt")}
    added |= {"projector": torch.nn.Linear(DIM, DIM), "self_attn.tokenizer.conv": torch.nn.Conv3d(DIM, DIM, 2)}
    for name, layer in added.items():
        # Large enough for the poses and the context to show in 8-bit pixels.
        dit |= {key: 4 * value for key, value in layer.state_dict(prefix=f"blocks.0.{name}.").items()}
    torch.save(dit, folder / "hydra.ckpt")


if __name__ == "__main__":
    save_weights(sys.argv[1], Path(sys.argv[2]))
