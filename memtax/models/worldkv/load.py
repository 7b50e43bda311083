"""Load WorldKV's pipeline on one GPU, or as one rank of several, the way its `generate_fast.py` does."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from memtax.core.errors import ConfigError, ModelError
from memtax.models.upstream import require_matching_keys


def load_pipeline(device: str, repo: str, checkpoint: Path) -> Any:
    """Upstream's `WanI2VFast`. Several ranks shard the weights and split the attention heads."""
    import torch

    gpu = torch.device(device).index or 0
    torch.cuda.set_device(gpu)
    if not {"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"} & set(os.environ):
        # The bank's blocks would leave the GPU in fragments. The variable is read only as CUDA starts.
        torch.cuda.memory._set_allocator_settings("expandable_segments:True")
    sys.path.insert(0, repo)
    import wan

    config = wan.configs.WAN_CONFIGS["i2v-A14B"]
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if config.num_heads % ranks:
        raise ConfigError(
            f"WorldKV splits its {config.num_heads} attention heads evenly, which {ranks} GPUs cannot do. "
            "Set `gpus` to 1, 2, 4, 5 or 8."
        )
    _check_transformer(checkpoint / config.fast_noise_checkpoint)
    parallel = ranks > 1
    if parallel:
        torch.distributed.init_process_group(backend="nccl", init_method="env://", rank=rank, world_size=ranks)
    with tempfile.TemporaryDirectory() as folder:
        # Upstream picks camera or action control by looking for "cam", and then "act", anywhere in the path.
        link = Path(folder, "cam")
        link.symlink_to(checkpoint)
        return wan.WanI2VFast(
            config=config,
            checkpoint_dir=str(link),
            device_id=gpu,
            rank=rank,
            t5_fsdp=parallel,
            dit_fsdp=parallel,
            use_sp=parallel,
        )


def _check_transformer(folder: Path) -> None:
    """Read the files' headers before minutes of loading. diffusers may answer missing weights with only a warning."""
    import torch
    from safetensors import SafetensorError, safe_open
    from wan.modules.model_fast import WanModelFast

    stored: set[str] = set()
    for file in sorted(folder.glob("*.safetensors")):
        try:
            with safe_open(file, framework="pt") as weights:
                stored.update(weights.keys())
        except SafetensorError as error:
            raise ModelError(f"{file}: cannot be read ({error}). Download it again.") from error
    with torch.device("meta"):
        model = WanModelFast.from_config(WanModelFast.load_config(folder), control_type="cam")
    require_matching_keys(folder, missing=model.state_dict().keys() - stored)
