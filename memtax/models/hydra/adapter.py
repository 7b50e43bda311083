"""HyDRA: Wan2.1 with the previous 77 frames compressed to memory tokens."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from memtax.core.errors import ModelError
from memtax.core.protocol import Frame, Request
from memtax.models.description import Description, Labels
from memtax.models.hydra.plan import KEPT, NEEDS, SLOTS, windows
from memtax.models.needs import RESIDENT, Options
from memtax.models.options import Count, Scale, Switch, check_options
from memtax.models.upstream import (
    diffsynth_attention,
    encode_once,
    free_gib,
    import_from,
    seed_everything,
    stretch,
    text_in_source,
    to_frames,
    trimmed,
    visiting,
)

WIDTH, HEIGHT = 832, 480
SCRIPT = "infer_hydra.py"
BASE_DIT = "diffusion_pytorch_model.safetensors"
BASE_TEXT_ENCODER = "models_t5_umt5-xxl-enc-bf16.pth"
BASE_VAE = "Wan2.1_VAE.pth"


class HyDRA:
    description = Description(
        labels=Labels(
            memory="memory tokens",
            camera_control="poses",
            honours_fov=False,
            licence="Apache-2.0 by its README; no licence file",
        ),
        upstream="https://github.com/H-EmbodVis/HyDRA",
        commit="3855dd46a487e2c0aec1bc19012663884eb39921",
        repo_files=(SCRIPT, "diffsynth/pipelines/HyDRA.py"),
        imports=(
            "torch",
            "torchvision",
            "transformers",
            "einops",
            "ftfy",
            "imageio",
            "modelscope",
            "safetensors",
            "sentencepiece",
        ),
        paths={"checkpoint": (), "base_model": (BASE_DIT, BASE_TEXT_ENCODER, BASE_VAE, "google/umt5-xxl/*")},
        fps=15,
        needs=NEEDS,
    )

    def __init__(
        self,
        device: str,
        repo: str,
        *,
        checkpoint: str,
        base_model: str,
        steps: Count = 50,
        guidance: Scale = 5.0,
        shift: Scale = 5.0,
        vae_tiling: Switch = True,
    ) -> None:
        check_options(HyDRA, locals())
        self._settings = {
            "negative_prompt": text_in_source(Path(repo, SCRIPT), "negative_prompt"),
            "num_inference_steps": steps,
            "cfg_scale": guidance,
            "sigma_shift": shift,
            "tiled": vae_tiling,
        }
        placement = NEEDS.place(free_gib(device))
        self.import_upstream(repo, {})
        self._pipe = pipe = _load(device, checkpoint, Path(base_model))
        home = device if placement == RESIDENT else "cpu"
        # The prompter would send its tokens to "cuda" wherever the text encoder is.
        encode = partial(pipe.prompter.encode_prompt, device=device)
        visit = visiting(pipe.text_encoder.to(home), device, home)
        pipe.prompter.encode_prompt = encode_once(visit(encode))
        self.environment = {"attention": diffsynth_attention("diffsynth"), "placement": placement}

    @staticmethod
    def import_upstream(repo: str, options: Options) -> None:
        import_from(repo, "infer_hydra")

    def rollout(self, request: Request) -> Iterator[Frame]:
        seed_everything(request.seed)
        return trimmed(self._chain(request), request.num_frames)

    def _chain(self, request: Request) -> Iterator[Frame]:
        import torch

        image = stretch(request.first_frame, WIDTH, HEIGHT)[None]
        yield image
        frames = np.repeat(image, SLOTS, axis=0)
        for index, window in enumerate(windows(request.num_frames)):
            context_track, target_track = window.cameras(request.camera_to_world)
            frames, _ = self._pipe(
                prompt=request.prompt,
                source_video=_video(frames),
                ref_camera=torch.from_numpy(context_track),
                target_camera=torch.from_numpy(target_track),
                # The pipeline starts a new generator in each call, so one seed would repeat the noise.
                seed=request.seed + index,
                height=HEIGHT,
                width=WIDTH,
                num_frames=SLOTS,
                **self._settings,
            )
            yield frames[KEPT]


def _video(frames: Frame) -> Any:
    """Shaped (3, frames, height, width) and in [-1, 1], by the arithmetic of upstream's loader."""
    import torch

    video = torch.from_numpy(frames).permute(3, 0, 1, 2).contiguous()
    return video.float().div_(255).sub_(0.5).div_(0.5).bfloat16()


def _load(device: str, checkpoint: str, base: Path) -> Any:
    from infer_hydra import build_pipeline
    from safetensors import SafetensorError

    fix = "Set `checkpoint` to the released HyDRA file and `base_model` to a whole copy of Wan2.1-T2V-1.3B."
    try:
        pipe = build_pipeline(
            device, checkpoint, str(base / BASE_DIT), str(base / BASE_TEXT_ENCODER), str(base / BASE_VAE), hydra=True
        )
    except (RuntimeError, AttributeError, EOFError, OSError, pickle.UnpicklingError, SafetensorError) as error:
        # A full or missing GPU is no fault of the files.
        if "CUDA" in str(error):
            raise
        cause = " ".join(str(error).split())[:300]
        raise ModelError(f"{checkpoint}: could not be loaded over {base} ({cause}). {fix}") from error
    # Upstream only prints a line about a base file that it does not recognise, and goes on without that model.
    for model, name in ((pipe.text_encoder, BASE_TEXT_ENCODER), (pipe.vae, BASE_VAE)):
        if model is None:
            raise ModelError(f"{base / name}: not the released weights of that name. {fix}")
    # Upstream's conversion turns NaN into black, and truncates, which would darken each context by half a level.
    pipe.tensor2video = lambda video: to_frames(video.permute(1, 2, 3, 0), -1, 1)
    return pipe
