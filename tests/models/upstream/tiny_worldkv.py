"""WorldKV with tiny random weights. Run as `tiny_worldkv.py REPO FOLDER`, it saves those weights.

The loader, text encoder, VAE, transformer, bank, retrieval and head splitting are the real ones. Flash attention
becomes PyTorch's. Without a GPU, bfloat16 becomes float32, NCCL becomes gloo, and the weights are not sharded.
"""

import functools
import shutil
import sys
from pathlib import Path

import tiny_wan
import torch

from memtax.models.worldkv.adapter import WorldKV

VAE_SIZES = {"dim": 4, "num_res_blocks": 1}


class TinyWorldKV(WorldKV):
    def __init__(self, device, repo, **options):
        substitute(repo, on_cpu=device != "cuda")
        super().__init__(device.replace("cpu", "cuda"), repo, **{"max_area": 48 * 32 + 1} | options)


class TorchOnCpu:
    """torch as the pipeline sees it. The pipeline names its own device, always a GPU, and its own precision."""

    bfloat16 = torch.float32

    def device(self, name):
        return torch.device("cpu")

    def __getattr__(self, name):
        return getattr(torch, name)


@functools.cache
def substitute(repo, on_cpu=True):
    if on_cpu:
        tiny_wan.pretend_cuda_is_there()
    sys.path.insert(0, repo)
    import wan
    from wan.distributed import sequence_parallel
    from wan.modules import model_fast, t5, vae2_1

    wan.configs.WAN_CONFIGS["i2v-A14B"].update(text_len=16)
    tiny_wan.shrink(t5, "umt5_xxl", **tiny_wan.T5_SIZES)
    tiny_wan.shrink(vae2_1, "_video_vae", **VAE_SIZES)
    model_fast.attention = model_fast.flash_attention = sequence_parallel.flash_attention = tiny_wan.attention
    if not on_cpu:
        return
    wan.configs.WAN_CONFIGS["i2v-A14B"].update(param_dtype=torch.float32, t5_dtype=torch.float32)
    wan.image2video_fast.torch = TorchOnCpu()
    wan.image2video_fast.shard_model = lambda model, **settings: model
    tiny_wan.shrink(wan, "WanI2VFast", pipe_dtype=torch.float32)
    join = torch.distributed.init_process_group
    torch.distributed.init_process_group = lambda backend, **settings: join("gloo", **settings)


def save_weights(repo, folder):
    substitute(repo)
    from safetensors.torch import save_file
    from wan.modules import model_fast, t5, vae2_1

    torch.manual_seed(0)
    # A name in which upstream would find "act", for action control, and no "cam".
    released = folder / "artifacts"
    tiny_wan.save_text_encoder(t5, released)
    vae = vae2_1.WanVAE_(**VAE_SIZES, z_dim=16, temperal_downsample=[False, True, True])
    torch.save(vae.state_dict(), released / "Wan2.1_VAE.pth")
    sizes = {"dim": 24, "ffn_dim": 32, "freq_dim": 16, "num_heads": 2, "num_layers": 2, "text_len": 16}
    model = tiny_wan.randomised(model_fast.WanModelFast(model_type="i2v", in_dim=36, **sizes))
    model.save_pretrained(released / "lingbot_world_fast", max_shard_size="300KB")

    plain = shutil.copytree(released, folder / "plain_wan", ignore=shutil.ignore_patterns("*.safetensors*"))
    state = {key: value for key, value in model.state_dict().items() if "cam" not in key and "c2ws" not in key}
    save_file(state, plain / "lingbot_world_fast/diffusion_pytorch_model.safetensors")


if __name__ == "__main__":
    save_weights(sys.argv[1], Path(sys.argv[2]))
