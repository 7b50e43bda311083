"""ReWorld: a causal Wan2.2 whose attention is keyed by camera pose, with a bank of past blocks as landmarks."""

from __future__ import annotations

import gc
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

from memtax.core.errors import ModelError
from memtax.core.protocol import Frame, Request
from memtax.models.description import Description, Labels
from memtax.models.needs import RESIDENT, Options
from memtax.models.options import Count, Switch, check_options, one_of, whole
from memtax.models.reworld import plan
from memtax.models.reworld.load import (
    SETTINGS,
    enter_checkout,
    load_networks,
    load_settings,
    release_pinned_memory,
    skip_negative_cache,
)
from memtax.models.upstream import encode_once, free_gib, import_from, stretch, to_frames, visiting, wan_attention

POLICIES = {"landmarks": "v15b", "window": "window"}
"""Upstream's name for each value of the `memory` option."""
PIXELS_PER_LATENT = 16
BANK_SHRANK = r"\[tiered-store\] (host pool capped|pinned alloc failed)"


class ReWorld:
    description = Description(
        labels=Labels(
            memory="learned KV", camera_control="Plücker rays and poses", honours_fov=False, licence="CC-BY-NC-SA-4.0"
        ),
        upstream="https://github.com/zhifeichen097/ReWorld",
        commit="066536b8a4455179f528e6cb822a7f804a79c7ca",
        repo_files=("inference_i2v.py", SETTINGS, "longctx/inference/landmark_cache_v2.py"),
        imports=(
            "torch",
            "torchvision",
            "diffusers",
            "transformers",
            "omegaconf",
            "peft",
            "cv2",
            "einops",
            "ftfy",
            "matplotlib",
            "scipy",
            "flash_attn or flash_attn_interface",
        ),
        paths={
            "checkpoint": (),
            "lora": (),
            "base_model": (
                "config.json",
                "diffusion_pytorch_model*.safetensors",
                "models_t5_umt5-xxl-enc-bf16.pth",
                "google/umt5-xxl",
                "Wan2.2_VAE.pth",
            ),
        },
        fps=24,
        needs=plan.NEEDS,
    )

    def __init__(
        self,
        device: str,
        repo: str,
        *,
        checkpoint: str,
        lora: str,
        base_model: str,
        memory: Annotated[str, one_of(*POLICIES)] = "landmarks",
        budget_blocks: Annotated[int, whole(plan.HELD + 1)] = 12,
        bank_blocks: Annotated[int, lambda options: whole(options["budget_blocks"] - plan.HELD)] = 30,
        first_frame: Annotated[str, one_of(*plan.FIRST_LATENTS)] = "block",
        correct_first_pose: Switch = True,
        steps: Count = 4,
    ) -> None:
        check_options(ReWorld, locals())
        self._device = device
        self._steps = steps
        self._first_latents = plan.FIRST_LATENTS[first_frame]
        self._correct_first_pose = correct_first_pose
        self._blocks = {"budget_blocks": budget_blocks, "bank_blocks": bank_blocks}

        placement = plan.NEEDS.place(free_gib(device), memory=memory, **self._blocks)
        enter_checkout(repo)
        cache = {
            "enabled": True,
            "policy": POLICIES[memory],
            "budget_chunks": budget_blocks,
            "n_sink": 1,
            "recent_w": 5,
            "landmark_k": bank_blocks,
        }
        self._settings = load_settings(
            Path(repo), {"kv_compression": cache, "independent_first_frame": first_frame == "single"}
        )
        self._networks = load_networks(self._settings, device, base_model=base_model, checkpoint=checkpoint, lora=lora)
        home = device if placement == RESIDENT else "cpu"
        text_encoder = self._networks["text_encoder"].to(home)
        visit = visiting(text_encoder, device, home)
        self._encode_text = encode_once(visit(lambda **texts: text_encoder(**texts)))
        self.environment = {"attention": wan_attention(), "placement": placement}

    @staticmethod
    def import_upstream(repo: str, options: Options) -> None:
        enter_checkout(repo)
        import_from(repo, "inference_i2v", "pipeline", "utils.wan_5b_wrapper", "utils.control_manager")

    def rollout(self, request: Request) -> Iterator[Frame]:
        import torch

        with torch.no_grad():
            latents = self._generate(request)
            # Freeing the pipeline's caches makes room for one continuous decode. Upstream's script decodes in
            # pieces instead, and each piece after the first loses three frames.
            gc.collect()
            torch.cuda.empty_cache()
            video = self._networks["vae"].decode_to_pixel(latents)[0].permute(0, 2, 3, 1)
        video = video[plan.image_copies(self._first_latents) - 1 :]
        for chunk in request.chunks():
            yield to_frames(video[chunk], -1, 1)

    def _generate(self, request: Request) -> Any:
        """The whole rollout's latents, from a pipeline of its own, so that no cache or bank outlives the sample."""
        import torch
        from pipeline import CausalDiffusionInferenceCompressedPipeline

        channels, height, width = self._settings.image_or_video_shape[2:]
        noise = torch.randn(
            (1, plan.generated_latents(request.num_frames), channels, height, width),
            generator=torch.Generator(self._device).manual_seed(request.seed),
            device=self._device,
            dtype=torch.bfloat16,
        )
        slots = plan.bank_slots(request.num_frames, **self._blocks)
        if slots != self._settings.kv_compression.landmark_k:
            self._settings.kv_compression.landmark_k = slots
            release_pinned_memory()
        pipeline = CausalDiffusionInferenceCompressedPipeline(
            args=self._settings,
            device=self._device,
            generator=self._networks["generator"],
            text_encoder=self._encode_text,
            # It decodes nothing, since `rollout` does that once the caches are freed.
            vae=SimpleNamespace(decode_to_pixel=lambda latents: latents[:, :0]),
        )
        if self._settings.guidance_scale == 1:
            skip_negative_cache(pipeline)
        with warnings.catch_warnings():
            warnings.filterwarnings("error", BANK_SHRANK, UserWarning)
            try:
                _, latents = pipeline.inference(
                    noise=noise,
                    text_prompts=[request.prompt],
                    control_manager=self._camera(request, height // 2, width // 2),
                    initial_latent=self._encode(request.first_frame, height, width),
                    num_inference_steps=self._steps,
                    return_latents=True,
                )
            except UserWarning as warning:
                raise ModelError(
                    f"ReWorld's landmark bank does not fit in host memory ({warning}), and a smaller one could "
                    "forget. Give the job more RAM, or lower the option `bank_blocks`."
                ) from warning
        return latents

    def _encode(self, image: Frame, height: int, width: int) -> Any:
        pixels = self._tensor(stretch(image, width * PIXELS_PER_LATENT, height * PIXELS_PER_LATENT) / 255) * 2 - 1
        clip = pixels.permute(0, 3, 1, 2)[:, :, None].repeat(1, 1, plan.image_copies(self._first_latents), 1, 1)
        return self._networks["vae"].encode_to_latent(clip).to(clip.dtype)

    def _camera(self, request: Request, rows: int, columns: int) -> Any:
        from utils.control_manager import ControlSignalManager

        poses = plan.latent_poses(request.camera_to_world)
        context = self._tensor(plan.pose_context(poses, self._first_latents))
        first_rows = context[:, : self._first_latents]

        class FirstPoseCorrected(ControlSignalManager):
            # The pipeline caches the first frame with this context, and attention reads its last rows. Given the
            # whole trajectory, it would file the first frame under the final pose.
            full_prope_context = first_rows

        manager = (FirstPoseCorrected if self._correct_first_pose else ControlSignalManager)(chunk_size=plan.BLOCK)
        manager.set_sequence(self._tensor(plan.ray_maps(poses, rows, columns)), prope_context=context)
        return manager

    def _tensor(self, array: Any) -> Any:
        """A batch of one, in the networks' precision."""
        import torch

        return torch.from_numpy(array)[None].to(device=self._device, dtype=torch.bfloat16)
