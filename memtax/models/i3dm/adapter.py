"""I3DM: past frames, picked by a view-synthesis network and rendered into the coming views."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from memtax.core.camera import Poses
from memtax.core.protocol import Frame, Request
from memtax.models.description import Description, Labels
from memtax.models.i3dm import load, plan
from memtax.models.needs import RESIDENT, Options
from memtax.models.options import Count, Positive, check_options
from memtax.models.upstream import (
    diffsynth_attention,
    focal_and_centre,
    free_gib,
    import_from,
    seed_everything,
    stretch,
    text_in_source,
    trimmed,
)

SCRIPT = "scripts/eval_re10k.py"


class I3DM:
    description = Description(
        labels=Labels(memory="naive frames", camera_control="Plücker rays", honours_fov=True, licence="none stated"),
        upstream="https://github.com/Riga2/I3DM",
        commit="895033d098a683ad49ed945a8524dea327895fe4",
        repo_files=(SCRIPT, "scripts/frame_memory_retrieval.py", "base_diffsynth/pipelines/wan_video_mem_new.py"),
        imports=("torch", "torchvision", "transformers", "safetensors", "einops", "ftfy", "modelscope", "xformers.ops"),
        paths={
            "base_model": (*load.BASE_FILES.values(), f"{load.TOKENIZER}/*"),
            "checkpoint": (),
            "retrieval_checkpoint": (),
            "renderer_checkpoint": (),
        },
        needs=plan.NEEDS,
    )
    # Upstream's renderer is built for this size alone.
    width, height = 640, 352

    def __init__(
        self,
        device: str,
        repo: str,
        *,
        base_model: str,
        checkpoint: str,
        retrieval_checkpoint: str,
        renderer_checkpoint: str | None = None,
        steps: Count = 50,
        guidance: Positive = 5.0,
        units_per_metre: Positive = 1.0,
    ) -> None:
        check_options(I3DM, locals())
        self.steps, self.guidance, self.units_per_metre = steps, guidance, units_per_metre
        self.device = load.indexed_gpu(device)
        self.negative_prompt = text_in_source(Path(repo, SCRIPT), "negative_prompt")

        placement = plan.NEEDS.place(free_gib(self.device))
        self.import_upstream(repo, {})
        self.bank = load.load_bank(self.device, retrieval_checkpoint, self.width, self.height)
        self.bank.preprocess_poses = self._memory_poses
        self.pipe = load.load_pipeline(self.device, Path(base_model), checkpoint, renderer_checkpoint)
        load.keep_on_gpu(self.pipe, self.device, text_home=self.device if placement == RESIDENT else "cpu")
        self.environment = {"attention": diffsynth_attention("base_diffsynth"), "placement": placement}

    @staticmethod
    def import_upstream(repo: str, options: Options) -> None:
        sys.path.insert(0, str(Path(repo, "scripts")))
        import_from(repo, "frame_memory_retrieval", "base_diffsynth.pipelines.wan_video_mem_new")

    def rollout(self, request: Request) -> Iterator[Frame]:
        return trimmed(self._clips(request), request.num_frames)

    def _clips(self, request: Request) -> Iterator[Frame]:
        seed_everything(request.seed)
        start = stretch(request.first_frame, self.width, self.height)
        lenses = self._tensor(np.tile(focal_and_centre(request, self.width, self.height), (plan.CLIP, 1)))
        self.bank.reset()
        self._remember(start[None], request.camera_to_world[:1], lenses[:1])
        for index, poses in enumerate(plan.clips(request.camera_to_world)):
            frames = self._generate(request, start, poses, lenses)
            frames[0] = start
            self._remember(frames[plan.KEY_FRAMES], poses[plan.KEY_FRAMES], lenses[plan.KEY_FRAMES])
            start = frames[-1].copy()
            yield frames[1:] if index else frames

    def _generate(self, request: Request, start: Frame, poses: Poses, lenses: Any) -> Frame:
        import torch

        views, view_lenses = self._tensor(poses[plan.KEY_FRAMES]), lenses[plan.KEY_FRAMES]
        picks = self.bank.retrieve_top_k_cameras_learned_use(views, view_lenses, k=plan.CONTEXT)
        context = self.bank.get_retrieved_data_frames(picks)
        scene = self._memory_poses(torch.cat([context["frames_c2ws"], views]))
        images = self.pipe(
            prompt=request.prompt,
            negative_prompt=self.negative_prompt,
            reference_image=self._images(start[None])[0],
            input_nvs_image=context["frames_rgb"],
            input_nvs_c2w=scene[: plan.CONTEXT],
            input_nvs_fxfycxcy=context["frames_fxfycxcy"],
            target_nvs_c2w=scene[plan.CONTEXT :],
            target_nvs_fxfycxcy=view_lenses,
            cam_c2w=self._tensor(plan.control_poses(poses, self.units_per_metre)),
            cam_intric=lenses,
            height=self.height,
            width=self.width,
            num_frames=plan.CLIP,
            num_inference_steps=self.steps,
            cfg_scale=self.guidance,
            # Upstream, too, starts every clip from the same noise.
            seed=request.seed,
            tiled=True,
        )
        return np.stack([np.asarray(image) for image in images])

    def _remember(self, frames: Frame, poses: Poses, lenses: Any) -> None:
        self.bank.add_key_frames(self._tensor(poses), lenses, self._images(frames))

    def _memory_poses(self, poses: Any) -> Any:
        return self._tensor(plan.memory_poses(poses.double().cpu().numpy()))

    def _images(self, frames: Frame) -> Any:
        return self._tensor(frames / 255).permute(0, 3, 1, 2)

    def _tensor(self, values: np.ndarray) -> Any:
        import torch

        return torch.from_numpy(values.astype(np.float32)).to(self.device)
