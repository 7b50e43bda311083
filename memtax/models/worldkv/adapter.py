"""WorldKV: LingBot-World-Fast with a bank of past keys and values, compressed and retrieved by camera pose."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from memtax.core.protocol import Frame, Request
from memtax.models.description import Description, Labels
from memtax.models.needs import RESIDENT, Options
from memtax.models.options import SWITCH, Rule, check_options, number, or_unset, whole
from memtax.models.upstream import free_gib, import_from, require_gpu, to_frames, wan_attention
from memtax.models.worldkv.load import load_pipeline
from memtax.models.worldkv.plan import (
    BANK_ON_HOST,
    BLOCK,
    LONGEST,
    NEEDS,
    RECENT,
    longest_on_gpu,
    padded_length,
    write_camera,
)

WHOLE_BLOCKS = Rule("a multiple of 3; 0 turns retrieval off", lambda n: whole(0).accepts(n) and n % BLOCK == 0)
SHARE = Rule("a number above 0 and up to 1", lambda share: number(0).accepts(share) and 0 < share <= 1)


class WorldKV:
    description = Description(
        labels=Labels(
            memory="raw KV", camera_control="ray maps, without scale", honours_fov=True, licence="Apache-2.0"
        ),
        upstream="https://github.com/cvlab-kaist/WorldKV",
        commit="046f6d19890555fd4601e8888d7258bee12fad01",
        repo_files=("generate_fast.py", "wan/image2video_fast.py", "wan/modules/kv_modes.py"),
        imports=(
            "torch",
            "torchvision",
            "accelerate",
            "diffusers",
            "transformers",
            "easydict",
            "einops",
            "ftfy",
            "scipy",
            "flash_attn or flash_attn_interface",
        ),
        paths={
            "checkpoint": (
                "models_t5_umt5-xxl-enc-bf16.pth",
                "google/umt5-xxl",
                "Wan2.1_VAE.pth",
                "lingbot_world_fast/config.json",
                "lingbot_world_fast/*.safetensors",
            )
        },
        gpus=4,
        torchrun=True,
        fps=16,
        placement=("bank_on_gpu",),
        needs=NEEDS,
    )

    def __init__(
        self,
        device: str,
        repo: str,
        *,
        checkpoint: str,
        retrieval_frames: Annotated[int, WHOLE_BLOCKS] = 18,
        keep_ratio: Annotated[float, SHARE] = 0.5,
        bank_on_gpu: Annotated[bool | None, or_unset(SWITCH)] = None,
        max_area: Annotated[int, whole(32 * 32)] = 480 * 832,
    ) -> None:
        check_options(WorldKV, locals())
        require_gpu("WorldKV", device)

        free = free_gib(device)
        self._pipeline = load_pipeline(device, repo, Path(checkpoint))
        sink = self._pipeline.model.config.sink_size
        ranks = self._pipeline.sp_size
        sizes = {"retrieval_frames": retrieval_frames, "keep_ratio": keep_ratio, "max_area": max_area}
        self._on_gpu_up_to = longest_on_gpu({**sizes, "bank_on_gpu": bank_on_gpu}, ranks, free)
        if self._on_gpu_up_to == LONGEST:
            placement = RESIDENT
        elif self._on_gpu_up_to == 0:
            placement = BANK_ON_HOST
        else:
            placement = f"{BANK_ON_HOST} past {self._on_gpu_up_to} frames"
        self.environment = {
            "sink_latents": str(sink),
            "ranks": str(ranks),
            "attention": wan_attention(),
            "placement": placement,
        }
        self._window = sink + retrieval_frames + RECENT
        self._settings = {
            "chunk_size": BLOCK,
            "max_area": max_area,
            # The method's own default differs from the one that upstream's script passes.
            "shift": self._pipeline.config.sample_shift,
            # Offloading leaves the transformer on the CPU, where the next sample would fail.
            "offload_model": False,
            "use_retrieval": retrieval_frames > 0,
            "retrieval_frames": retrieval_frames,
            "kv_compression_enable": True,
            "kv_compression_at_store": True,
            "kv_compression_pooled": True,
            "kv_compression_keep_ratio": keep_ratio,
        }
        # Upstream decodes while the cache and the bank still fill the GPU. Have it return the latents instead.
        self._decode = self._pipeline.vae.decode
        self._pipeline.vae.decode = lambda latents: latents

    @staticmethod
    def import_upstream(repo: str, options: Options) -> None:
        import_from(repo, "wan")

    def rollout(self, request: Request) -> Iterator[Frame]:
        import torch
        from PIL import Image

        length = padded_length(request.num_frames, self._window)
        with tempfile.TemporaryDirectory() as folder:
            write_camera(Path(folder), request, length)
            latents = self._pipeline.generate(
                request.prompt,
                Image.fromarray(request.first_frame),
                action_path=folder,
                frame_num=length,
                seed=request.seed,
                kv_bank_on_gpu=length <= self._on_gpu_up_to,
                **self._settings,
            )
        if self._pipeline.rank != 0:
            return
        with torch.no_grad():
            video = self._decode([latents])[0].permute(1, 2, 3, 0)
        for chunk in request.chunks():
            yield to_frames(video[chunk], -1, 1)
