"""MagicWorld, the full variant: a point-cloud render of the start image, and latents retrieved from earlier calls."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from memtax.core.protocol import Frame, Request
from memtax.models.description import Description, Labels
from memtax.models.magicworld import load, plan
from memtax.models.magicworld.render import UNI3C_FILES, PointCloudRenderer
from memtax.models.needs import OFFLOADED, RESIDENT, Options
from memtax.models.options import SWITCH, Count, Rule, Scale, Switch, check_options, or_unset
from memtax.models.upstream import (
    encode_once,
    free_gib,
    import_from,
    require_gpu,
    seed_everything,
    stretch,
    text_in_source,
    to_frames,
    trimmed,
)

SCRIPT = "inference/inference_magicworld.py"
WINDOW = Rule("4k + 1 frames, from 5 to 81", lambda value: type(value) is int and value in range(5, 82, 4))


class MagicWorld:
    description = Description(
        labels=Labels(
            memory="visual latents",
            camera_control="Plücker rays, and a point-cloud render at an estimated FOV",
            honours_fov=False,
            licence="CC BY-NC-SA 4.0",
        ),
        upstream="https://github.com/vivoCameraResearch/Magic-World",
        commit="a378d67d1b803db4268340fcc130c98a243ad9a8",
        repo_files=(SCRIPT, load.CONFIG, "videox_fun/pipeline/pipeline_magicworld_v1.py"),
        imports=(
            *("torch", "torchvision", "diffusers", "transformers", "accelerate", "omegaconf", "einops", "cv2"),
            *("imageio", "albumentations", "decord", "func_timeout", "timm", "scipy", "kornia", "pytorch3d"),
        ),
        paths={
            "checkpoint": ("config.json", "diffusion_pytorch_model*"),
            "base_model": (load.VAE, load.TEXT_ENCODER, load.IMAGE_ENCODER, f"{load.TOKENIZER}/*"),
            "uni3c": UNI3C_FILES,
            "depth_checkpoint": (),
        },
        placement=("offload",),
        needs=plan.NEEDS,
    )
    width, height = 832, 480

    def __init__(
        self,
        device: str,
        repo: str,
        *,
        checkpoint: str,
        base_model: str,
        uni3c: str,
        depth_checkpoint: str,
        steps: Count = 50,
        guidance: Scale = 6.0,
        window: Annotated[int, WINDOW] = plan.TRAINED_WINDOW,
        teacache: Switch = False,
        offload: Annotated[bool | None, or_unset(SWITCH)] = None,
    ) -> None:
        check_options(MagicWorld, locals())
        require_gpu("MagicWorld", device)
        self.device, self.steps, self.guidance, self.window = device, steps, guidance, window
        self.negative_prompt = text_in_source(Path(repo, SCRIPT), "negative_prompt")

        placement = plan.NEEDS.place(free_gib(device), offload=offload)
        load.make_importable(Path(repo))
        self.render = PointCloudRenderer(device, uni3c, depth_checkpoint, stays=placement == RESIDENT)
        self.pipeline = load.load_pipeline(Path(repo), Path(base_model), Path(checkpoint))
        self.pipeline._get_t5_prompt_embeds = encode_once(self.pipeline._get_t5_prompt_embeds)
        if placement == OFFLOADED:
            self.pipeline.enable_model_cpu_offload(device=device)
        else:
            self.pipeline.to(device=device)
        if teacache:
            load.enable_teacache(self.pipeline.transformer, steps)
        self.environment = {"attention": load.attention_backend(), "placement": placement}

    @staticmethod
    def import_upstream(repo: str, options: Options) -> None:
        load.make_importable(Path(repo))
        import_from(repo, "videox_fun.pipeline.pipeline_magicworld_v1", "videox_fun.data.dataset_image_video")
        if "uni3c" in options:
            import_from(options["uni3c"], "src.pointcloud")

    def rollout(self, request: Request) -> Iterator[Frame]:
        return trimmed(self._calls(request), request.num_frames)

    def _calls(self, request: Request) -> Iterator[Frame]:
        import torch
        from PIL import Image
        from videox_fun.utils.utils import get_image_latent

        self._forget()
        seed_everything(request.seed)
        generator = torch.Generator(device=self.device).manual_seed(request.seed)
        start = stretch(request.first_frame, self.width, self.height)
        rows = plan.pose_rows(request)
        for index, poses in enumerate(plan.calls(request.num_frames, self.window)):
            renders, holes = self.render(start, request.camera_to_world[poses])
            video = self.pipeline(
                request.prompt,
                negative_prompt=self.negative_prompt,
                start_image=get_image_latent(start),
                clip_image=Image.fromarray(start),
                render_video=renders,
                render_video_mask=holes,
                control_camera_video=self._rays(rows, poses),
                current_step=index,
                height=self.height,
                width=self.width,
                num_frames=self.window,
                num_inference_steps=self.steps,
                guidance_scale=self.guidance,
                generator=generator,
            ).videos
            frames = to_frames(video[0].permute(1, 2, 3, 0), 0, 1)
            start = frames[-1].copy()
            yield frames[1:] if index else frames

    def _forget(self) -> None:
        """Upstream never empties its history, so a sample would retrieve the scenes of the samples before it."""
        self.pipeline.history_cache.clear()
        # It resets itself only after a call's last step, which a failed call does not reach.
        if self.pipeline.transformer.teacache is not None:
            self.pipeline.transformer.teacache.reset()

    def _rays(self, rows: np.ndarray, poses: np.ndarray) -> Any:
        """Plücker rays (1, 6, frames, height, width), relative to the rollout's first pose as in upstream's script."""
        from videox_fun.data.dataset_image_video import process_pose_params

        # Rays are relative to the first row. The size is given twice, or the lens is refitted from 1280×720.
        rays = process_pose_params(rows[[0, *poses]].tolist(), self.width, self.height, self.width, self.height)
        return rays[1:].permute(3, 0, 1, 2)[None]
