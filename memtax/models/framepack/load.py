"""Load FramePack's models as its F1 demo does. The demo cannot be imported: that would start its web server."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memtax.core.errors import ModelError
from memtax.models.upstream import TORCH_ATTENTION, require_matching_keys

RELEASED = "lllyasviel/FramePack_F1_I2V_HY_20250503"
BACKWARD_VARIANT = "FramePackI2V_HY"


@dataclass(frozen=True)
class Models:
    transformer: Any
    text_encoder: Any
    text_encoder_2: Any
    image_encoder: Any
    vae: Any
    tokenizer: Any
    tokenizer_2: Any
    feature_extractor: Any

    @property
    def networks(self) -> tuple[Any, ...]:
        return self.text_encoder, self.text_encoder_2, self.image_encoder, self.vae, self.transformer


def refuse_backward_variant(checkpoint: Path) -> None:
    """The original FramePack has the same class as F1 and would load, so its name is all there is to go by."""
    if any(BACKWARD_VARIANT in part for part in (*checkpoint.parts, *checkpoint.resolve().parts)):
        raise ModelError(
            f"{checkpoint}: {BACKWARD_VARIANT} is the original FramePack, which generates its sections last to first. "
            f"Set `checkpoint` to a copy of {RELEASED}."
        )


def load(checkpoint: Path, base_model: Path, image_encoder: Path) -> Models:
    """All models, on the CPU. The transformer comes first, as the likeliest to be the wrong one."""
    import torch
    from diffusers import AutoencoderKLHunyuanVideo
    from diffusers_helper.models.hunyuan_video_packed import HunyuanVideoTransformer3DModelPacked
    from transformers import (
        CLIPTextModel,
        CLIPTokenizer,
        LlamaModel,
        LlamaTokenizerFast,
        SiglipImageProcessor,
        SiglipVisionModel,
    )

    transformer = _network(HunyuanVideoTransformer3DModelPacked, checkpoint, torch.bfloat16, exact=True)
    if transformer.clean_x_embedder is None or transformer.image_projection is None:
        raise ModelError(
            f"{checkpoint}: this transformer has no layers for packed history or for the image. "
            f"Set `checkpoint` to a copy of {RELEASED}."
        )
    transformer.high_quality_fp32_output_for_inference = True
    return Models(
        transformer=transformer,
        text_encoder=_network(LlamaModel, base_model / "text_encoder", torch.float16),
        text_encoder_2=_network(CLIPTextModel, base_model / "text_encoder_2", torch.float16),
        image_encoder=_network(SiglipVisionModel, image_encoder / "image_encoder", torch.float16),
        vae=_network(AutoencoderKLHunyuanVideo, base_model / "vae", torch.float16),
        tokenizer=LlamaTokenizerFast.from_pretrained(base_model / "tokenizer"),
        tokenizer_2=CLIPTokenizer.from_pretrained(base_model / "tokenizer_2"),
        feature_extractor=SiglipImageProcessor.from_pretrained(image_encoder / "feature_extractor"),
    )


def _network(kind: Any, folder: Path, dtype: Any, *, exact: bool = False) -> Any:
    """Unless `exact`, the folder may hold more than the model needs, such as a language head."""
    from safetensors import SafetensorError

    try:
        model, report = kind.from_pretrained(str(folder), torch_dtype=dtype, output_loading_info=True)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise ModelError(f"{folder}: could not be loaded as {kind.__name__} ({error}). Download it again.") from error
    # from_pretrained only warns about weights that it did not find, and leaves them random or empty.
    require_matching_keys(folder, missing=report["missing_keys"], unexpected=report["unexpected_keys"] if exact else ())
    return model.to(dtype=dtype).eval().requires_grad_(False)


def attention_backend() -> str:
    """The kernel that upstream picked from those installed. They do not all give the same frames."""
    from diffusers_helper.models import hunyuan_video_packed as dit

    preferred = {"sageattention": dit.sageattn, "flash-attn 2": dit.flash_attn_func, "xformers": dit.xformers_attn_func}
    return next((name for name, kernel in preferred.items() if kernel is not None), TORCH_ATTENTION)
