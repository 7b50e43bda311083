"""Loads MagicWorld as its inference script does, and refuses the weights that it would accept in silence."""

from __future__ import annotations

import os
import sys
import types
import zipfile
from pathlib import Path
from typing import Any

from memtax.core.errors import ModelError
from memtax.models.upstream import TORCH_ATTENTION, require_matching_keys

CONFIG = "config/wan2.1/wan_civitai.yaml"
BASE_MODEL = "alibaba-pai/Wan2.1-Fun-V1.1-1.3B-InP"
VAE = "Wan2.1_VAE.pth"
TEXT_ENCODER = "models_t5_umt5-xxl-enc-bf16.pth"
IMAGE_ENCODER = "models_clip_open-clip-xlm-roberta-large-vit-huge-14.pth"
TOKENIZER = "google/umt5-xxl"

Shapes = dict[str, tuple[int, ...]]


def make_importable(repo: Path) -> None:
    """Stand in for two `__init__.py` files of the checkout, which import modules that it does not hold."""
    sys.path.insert(0, str(repo))
    for name in ("models", "pipeline"):
        package = types.ModuleType(f"videox_fun.{name}")
        package.__path__ = [str(repo / "videox_fun" / name)]
        sys.modules.setdefault(package.__name__, package)

    from transformers import AutoTokenizer
    from videox_fun.models.wan_image_encoder import CLIPModel
    from videox_fun.models.wan_text_encoder import WanT5EncoderModel
    from videox_fun.models.wan_vae import AutoencoderKLWan

    for exported in (AutoTokenizer, CLIPModel, WanT5EncoderModel, AutoencoderKLWan):
        setattr(sys.modules["videox_fun.models"], exported.__name__, exported)


def load_pipeline(repo: Path, base_model: Path, checkpoint: Path) -> Any:
    """The pipeline in bfloat16, still on the CPU."""
    import torch
    from diffusers import FlowMatchEulerDiscreteScheduler as Scheduler
    from omegaconf import OmegaConf
    from videox_fun.models import AutoencoderKLWan, AutoTokenizer, CLIPModel, WanT5EncoderModel
    from videox_fun.pipeline.pipeline_magicworld_v1 import WanFunControlPipeline
    from videox_fun.utils.utils import filter_kwargs

    config = OmegaConf.to_container(OmegaConf.load(repo / CONFIG))
    transformer = _load_transformer(checkpoint, config["transformer_additional_kwargs"])
    vae = AutoencoderKLWan.from_pretrained(str(base_model / VAE), additional_kwargs=config["vae_kwargs"])
    _require_loaded(vae.model, _shapes(base_model / VAE), base_model / VAE)
    text_encoder = WanT5EncoderModel.from_pretrained(
        str(base_model / TEXT_ENCODER),
        additional_kwargs=config["text_encoder_kwargs"],
        low_cpu_mem_usage=True,
        torch_dtype=torch.bfloat16,
    )
    _require_loaded(text_encoder, _shapes(base_model / TEXT_ENCODER), base_model / TEXT_ENCODER)
    return WanFunControlPipeline(
        transformer=transformer,
        vae=vae.to(torch.bfloat16),
        tokenizer=AutoTokenizer.from_pretrained(str(base_model / TOKENIZER)),
        text_encoder=text_encoder.eval(),
        clip_image_encoder=CLIPModel.from_pretrained(str(base_model / IMAGE_ENCODER)).to(torch.bfloat16).eval(),
        scheduler=Scheduler(**filter_kwargs(Scheduler, config["scheduler_kwargs"])),
    )


def enable_teacache(transformer: Any, steps: int) -> None:
    from videox_fun.models.cache_utils import get_teacache_coefficients

    # Upstream looks the coefficients up by folder name, and runs without them if the folder was renamed.
    coefficients = get_teacache_coefficients(BASE_MODEL)
    transformer.enable_teacache(coefficients, steps, 0.10, num_skip_start_steps=min(5, steps), offload=False)


def attention_backend() -> str:
    """The kernel that the transformer picks among those installed."""
    from videox_fun.models import attention_utils as kernels

    wanted = os.environ.get("VIDEOX_ATTENTION_TYPE", "FLASH_ATTENTION")
    if wanted == "SAGE_ATTENTION" and kernels.SAGE_ATTENTION_AVAILABLE:
        return "sageattention"
    if wanted == "FLASH_ATTENTION" and (kernels.FLASH_ATTN_3_AVAILABLE or kernels.FLASH_ATTN_2_AVAILABLE):
        return "flash-attn 3" if kernels.FLASH_ATTN_3_AVAILABLE else "flash-attn 2"
    return TORCH_ATTENTION


def _load_transformer(folder: Path, settings: dict[str, Any]) -> Any:
    import torch
    from videox_fun.models.wan_transformer3d_magicworld_v1 import WanTransformer3DModel

    # The same order of preference as upstream's loader.
    whole = [folder / f"diffusion_pytorch_model.{suffix}" for suffix in ("bin", "safetensors")]
    files = [file for file in whole if file.exists()][:1] or sorted(folder.glob("*.safetensors"))
    saved = {key: shape for file in files for key, shape in _shapes(file).items()}
    if "history_patch_embedding.weight" not in saved:
        raise ModelError(
            f"{folder}: holds no weights for the history memory, so it is not the full MagicWorld model. "
            "Point the option checkpoint at the MagicWorld subfolder of LuckyLiGY/MagicWorld."
        )
    transformer = WanTransformer3DModel.from_pretrained(
        str(folder), transformer_additional_kwargs=settings, low_cpu_mem_usage=True, torch_dtype=torch.bfloat16
    )
    _require_loaded(transformer, saved, folder)
    if transformer.control_adapter is None or transformer.history_patch_embedding is None:
        raise ModelError(f"{folder / 'config.json'}: turns off the camera or the history. Restore the released file.")
    return transformer


def _shapes(file: Path) -> Shapes:
    """The tensors in a weight file, without reading their values."""
    import torch
    from safetensors import safe_open

    if file.suffix == ".safetensors":
        with safe_open(str(file), framework="pt") as weights:
            keys = weights.keys()
            return {key: tuple(weights.get_slice(key).get_shape()) for key in keys}
    saved = torch.load(str(file), map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(file))
    return {key: tuple(value.shape) for key, value in saved.items() if torch.is_tensor(value)}


def _require_loaded(model: Any, saved: Shapes, source: Path) -> None:
    """Upstream's loaders skip a weight that is missing or has another shape, and leave it random."""
    skipped = [key for key, value in model.state_dict().items() if saved.get(key) != tuple(value.shape)]
    require_matching_keys(source, missing=[f"{key} in the model's shape" if key in saved else key for key in skipped])
