"""Load ReWorld as its `inference_i2v_v2.py` does, without the memory that it would take and never use."""

from __future__ import annotations

import os
import pickle
import sys
from pathlib import Path
from typing import Any

from memtax.core.errors import ModelError
from memtax.models.upstream import require_matching_keys

SETTINGS = "configs/plucker720p_dmd_infer.yaml"


def enter_checkout(repo: str) -> None:
    """Make upstream importable, with the landmark bank that its README recommends and no stray switches."""
    import torchvision.io

    for name in [name for name in os.environ if name.startswith("BANKV2_")]:
        del os.environ[name]
    # Upstream's script imports this function, which newer torchvision lacks and the adapter never reaches.
    vars(torchvision.io).setdefault("write_video", None)
    sys.path.insert(0, repo)
    from longctx.inference import landmark_cache, landmark_cache_v2

    landmark_cache.LandmarkCache = landmark_cache_v2.LandmarkCacheV2


def load_settings(repo: Path, overrides: dict[str, Any]) -> Any:
    from omegaconf import OmegaConf

    settings = OmegaConf.merge(
        OmegaConf.load(repo / "configs/default_config.yaml"),
        OmegaConf.load(repo / SETTINGS),
        # The pipeline looks its layer and head counts up under this name.
        {"model_kwargs": {"model_name": "Wan2.2-TI2V-5B"}, **overrides},
    )
    camera = settings.eval_datasets[0].params
    if camera.target_action_mode != "plucker_720p" or camera.get("prope_fixed_divisor") is not None:
        raise ModelError(
            f"{repo / SETTINGS}: encodes the camera in a way that this adapter does not (it needs target_action_mode "
            "'plucker_720p' and no prope_fixed_divisor). Check out the commit that the adapter was checked against."
        )
    return settings


def load_networks(settings: Any, device: str, *, base_model: str, checkpoint: str, lora: str) -> dict[str, Any]:
    """The generator, the text encoder and the VAE, in bfloat16 on the device, named as the pipeline takes them."""
    import torch
    from omegaconf import OmegaConf
    from utils.wan_5b_wrapper import WanActionDiffusionWrapper, WanTextEncoder, WanVAEWrapper

    arguments = {**OmegaConf.to_container(settings.model_kwargs, resolve=True), "model_name": base_model}
    generator = WanActionDiffusionWrapper(**arguments, is_causal=True)
    _load_generator(generator, checkpoint)
    _load_lora(generator, settings, lora)

    def placed(network: Any) -> Any:
        return network.to(dtype=torch.bfloat16).to(device)

    # Each is built in float32, and leaves the host before the next is.
    return {
        "generator": placed(generator),
        "text_encoder": placed(WanTextEncoder(base_model)),
        "vae": placed(WanVAEWrapper(base_model)),
    }


def _load_generator(generator: Any, file: str) -> None:
    """Upstream's loader ignores keys that do not match, and would leave the base model in place."""
    stored = _read(file)
    report = generator.load_state_dict(stored.get("generator_ema", stored.get("generator", stored)), strict=False)
    require_matching_keys(file, missing=report.missing_keys, unexpected=report.unexpected_keys)


def _load_lora(generator: Any, settings: Any, file: str) -> None:
    """Upstream's loader is content with one matching layer. The released file leaves the camera layers alone."""
    from inference_i2v import load_lora_checkpoint

    stored = _read(file).get("generator_lora", {})
    require_matching_keys(file, missing=() if stored else ["generator_lora"])
    load_lora_checkpoint(generator, settings, file)
    mounted = {key.replace(".default.", ".") for key in generator.model.state_dict()}
    require_matching_keys(file, unexpected=stored.keys() - mounted)


def _read(file: str) -> dict[str, Any]:
    import torch

    try:
        return torch.load(file, map_location="cpu", mmap=True, weights_only=True)
    except (RuntimeError, OSError, pickle.UnpicklingError) as error:
        raise ModelError(f"{file}: cannot be read as PyTorch weights ({error}). Download it again.") from error


def skip_negative_cache(pipeline: Any) -> None:
    """Without guidance, the pipeline reads only the counters of the negative prompt's cache, which takes 16.9 GB."""
    import torch

    initialize = pipeline._initialize_kv_cache

    def initialize_positive(*, device: Any, **sizes: Any) -> None:
        # Upstream gives the shapes, on a device that takes no memory. All that it makes starts at zero.
        initialize(device="meta", **sizes)
        for layer in pipeline.kv_cache_neg:
            del layer["k"], layer["v"]
        for layer in (*pipeline.kv_cache_pos, *pipeline.kv_cache_neg):
            layer.update({name: torch.zeros_like(tensor, device=device) for name, tensor in layer.items()})

    pipeline._initialize_kv_cache = initialize_positive


def release_pinned_memory() -> None:
    """torch keeps a freed bank for the next of that size, so banks of several sizes would add up. 2.4 cannot let go."""
    import torch

    if torch.cuda.is_initialized() and hasattr(torch._C, "_host_emptyCache"):
        torch._C._host_emptyCache()
