"""Loads I3DM as its `scripts/eval_re10k.py` does, and refuses the weights that it would accept in silence."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from memtax.core.errors import ModelError
from memtax.models.upstream import encode_once, require_gpu, require_matching_keys, visiting

BASE_MODEL = "alibaba-pai/Wan2.1-Fun-V1.1-1.3B-Control-Camera"
BASE_FILES = {
    "dit": "diffusion_pytorch_model.safetensors",
    "image_encoder": "models_clip_open-clip-xlm-roberta-large-vit-huge-14.pth",
    "text_encoder": "models_t5_umt5-xxl-enc-bf16.pth",
    "vae": "Wan2.1_VAE.pth",
}
TOKENIZER = "google/umt5-xxl"


def indexed_gpu(device: str) -> Any:
    """Upstream asks for the device's free memory, which torch 2.4 gives only for a device with an index."""
    require_gpu("I3DM", device)
    import torch

    return torch.device("cuda", torch.cuda.current_device())


def load_pipeline(device: Any, base_model: Path, checkpoint: str, renderer_checkpoint: str | None) -> Any:
    import torch
    from base_diffsynth.models.wan_scene_decoder import SceneDecoderOnly
    from base_diffsynth.pipelines import wan_video_mem_new as upstream

    # The pipeline would read its renderer from a fixed path under the working directory.
    upstream.SceneDecoderOnly = lambda load_path: SceneDecoderOnly(load_path=None)
    pipe = upstream.WanVideoPipeline.from_pretrained(
        torch_dtype=torch.bfloat16,
        device=device,
        model_configs=[upstream.ModelConfig(path=str(base_model / name)) for name in BASE_FILES.values()],
        tokenizer_config=upstream.ModelConfig(path=str(base_model / TOKENIZER)),
    )
    for part, name in BASE_FILES.items():
        model = getattr(pipe, part)
        if model is None or (part == "dit" and model.control_adapter is None):
            raise ModelError(f"{base_model / name}: not the file that I3DM builds on. Download it from {BASE_MODEL}.")

    unloaded = list(pipe.nvs_model.state_dict())
    if renderer_checkpoint is not None:
        unloaded = pipe.nvs_model.load_state_dict(_saved_model(renderer_checkpoint), strict=False).missing_keys
    _apply_fine_tune(pipe, checkpoint, [f"nvs_model.{key}" for key in unloaded])
    pipe.enable_vram_management()
    _refuse_nan_pixels(pipe)
    return pipe


def keep_on_gpu(pipe: Any, device: Any, *, text_home: Any) -> None:
    """Stop the moves of upstream's VRAM management. Its wrappers stay: they also set the layer norms' precision."""
    pipe.vram_management_enabled = False
    for module in pipe.modules():
        if hasattr(module, "keep"):
            module.keep()
    visit = visiting(pipe.text_encoder.to(text_home), device, text_home)
    pipe.prompter.encode_prompt = encode_once(visit(pipe.prompter.encode_prompt))


def load_bank(device: Any, checkpoint: str, width: int, height: int) -> Any:
    from frame_memory_retrieval import KeyFrameMemoryBankLearnedOccRetrieval

    bank = KeyFrameMemoryBankLearnedOccRetrieval(retrieval_ckpt_path=None, image_size=(height, width), device=device)
    loaded = bank.nvs_model.load_state_dict(_saved_model(checkpoint), strict=False)
    require_matching_keys(checkpoint, missing=loaded.missing_keys)
    return bank


def _saved_model(checkpoint: str) -> dict[str, Any]:
    from base_diffsynth import load_state_dict

    saved = load_state_dict(checkpoint)
    if "model" not in saved:
        raise ModelError(
            f"{checkpoint}: not a view-synthesis checkpoint (no `model` entry). Point at the released file."
        )
    return saved["model"]


def _apply_fine_tune(pipe: Any, checkpoint: str, unloaded: list[str]) -> None:
    """Merge the LoRA and load the rest. `unloaded` names the renderer's weights that are still random."""
    from base_diffsynth import load_state_dict
    from base_diffsynth.lora import GeneralLoRALoader

    weights = load_state_dict(checkpoint, device=pipe.device, torch_dtype=pipe.torch_dtype)
    lora = {key: value for key, value in weights.items() if "lora" in key}
    rest = {key.removeprefix("pipe."): value for key, value in weights.items() if "lora" not in key}
    adapted = set(GeneralLoRALoader().get_name_dict(lora))
    needed = {"ref_conv.weight", "ref_conv.bias"} - set(rest)
    require_matching_keys(
        checkpoint,
        missing=needed if adapted else needed | {"a LoRA for the DiT"},
        unexpected=(adapted - set(dict(pipe.dit.named_modules()))) | (set(rest) - set(pipe.state_dict())),
    )
    if still_random := sorted(set(unloaded) - set(rest)):
        raise ModelError(
            f"{checkpoint}: leaves {len(still_random)} of the renderer's weights random, such as {still_random[0]}. "
            "Set the option renderer_checkpoint to the released LVSM_F4.pt."
        )
    pipe.load_lora(pipe.dit, state_dict=lora, alpha=1)
    pipe.load_state_dict(rest, strict=False)


def _refuse_nan_pixels(pipe: Any) -> None:
    """The pipeline returns 8-bit images, in which NaN has already become black."""
    to_images = pipe.vae_output_to_video

    def checked(video: Any) -> Any:
        if not video.isfinite().all():
            raise ModelError("I3DM decoded NaN or infinite pixels. Check its checkpoints and the sample's poses.")
        return to_images(video)

    pipe.vae_output_to_video = checked
