"""FramePack F1: HunyuanVideo with its latest 19 latents packed by age."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from memtax.core.protocol import Frame, Request
from memtax.models.description import Description, Labels
from memtax.models.framepack.load import attention_backend, load, refuse_backward_variant
from memtax.models.framepack.offload import Offloaded, Resident
from memtax.models.framepack.plan import NEEDS, section_prompts
from memtax.models.needs import OFFLOADED, RESIDENT, Options
from memtax.models.options import Count, Scale, Switch, check_options, number, or_unset
from memtax.models.upstream import free_gib, import_from, seed_everything, stretch, to_frames, trimmed

PACKED = (16, 2, 1)
"""How many history latents the model sees at 4, 2 and 1 times the patch size, oldest first."""
SECTION_LATENTS = 9
OVERLAP = 4 * SECTION_LATENTS - 3
"""The frames that two successive decodes share, and that are cross-faded."""
TEXT_TOKENS = 512


class FramePack:
    description = Description(
        labels=Labels(
            memory="visual latents",
            camera_control="text only",
            honours_fov=False,
            licence="Apache-2.0 (code); not stated for the weights",
        ),
        upstream="https://github.com/lllyasviel/FramePack",
        commit="97fe5dbe06ac1f337ece08935b1076a35eefeeb9",
        repo_files=("demo_gradio_f1.py", "diffusers_helper/models/hunyuan_video_packed.py"),
        imports=("torch", "torchvision", "diffusers", "transformers", "accelerate", "einops", "cv2", "safetensors"),
        paths={
            "checkpoint": ("config.json", "*.safetensors"),
            "base_model": (
                "text_encoder/config.json",
                "text_encoder/*.safetensors",
                "text_encoder_2/config.json",
                "text_encoder_2/*.safetensors",
                "vae/config.json",
                "vae/*.safetensors",
                "tokenizer/*",
                "tokenizer_2/*",
            ),
            "image_encoder": ("image_encoder/config.json", "image_encoder/*.safetensors", "feature_extractor/*"),
        },
        fps=30,
        placement=("offload_below_gb", "preserved_gb"),
        needs=NEEDS,
    )

    def __init__(
        self,
        device: str,
        repo: str,
        *,
        checkpoint: str,
        base_model: str,
        image_encoder: str,
        steps: Count = 25,
        guidance: Scale = 10.0,
        camera_phrase: Switch = True,
        teacache: Switch = False,
        vae_tiling: Switch = True,
        offload_below_gb: Annotated[float | None, or_unset(number(0))] = None,
        preserved_gb: Annotated[float, number(0)] = 6.0,
    ) -> None:
        check_options(FramePack, locals())
        refuse_backward_variant(Path(checkpoint))
        self._device, self._steps, self._guidance = device, steps, guidance
        self._camera_phrase, self._teacache = camera_phrase, teacache

        placement = NEEDS.place(free_gib(device), offload_below_gb=offload_below_gb, vae_tiling=vae_tiling)
        self.import_upstream(repo, {})
        self._models = load(Path(checkpoint), Path(base_model), Path(image_encoder))
        if vae_tiling:
            self._models.vae.enable_slicing()
            self._models.vae.enable_tiling()
        self._place: Offloaded | Resident
        if placement == OFFLOADED:
            self._place = Offloaded(self._models, preserved_gb)
        else:
            self._place = Resident(self._models, device, with_llama=placement == RESIDENT)
        offload = "on" if placement == OFFLOADED else "off"
        self.environment = {"attention": attention_backend(), "placement": placement, "offload": offload}

    @staticmethod
    def import_upstream(repo: str, options: Options) -> None:
        helpers = ("models.hunyuan_video_packed", "pipelines.k_diffusion_hunyuan", "hunyuan", "clip_vision")
        import_from(repo, *(f"diffusers_helper.{name}" for name in helpers))

    def rollout(self, request: Request) -> Iterator[Frame]:
        # The VAE samples the first frame's latent from the global generator.
        seed_everything(request.seed)
        pieces = (to_frames(pixels[0].permute(1, 2, 3, 0), -1, 1) for pixels in self._pixels(request))
        return trimmed(pieces, request.num_frames)

    def _pixels(self, request: Request) -> Iterator[Any]:
        """Runs of frames (1, 3, n, height, width), each as soon as no later cross-fade can change it."""
        import torch
        from diffusers_helper.hunyuan import vae_decode
        from diffusers_helper.utils import soft_append_bcthw

        prompts = section_prompts(request, self._camera_phrase)
        self._place.for_text()
        texts = {prompt: self._encode_text(prompt) for prompt in dict.fromkeys(prompts)}
        start, image_embeddings = self._encode_image(request.first_frame)
        generator = torch.Generator("cpu").manual_seed(request.seed)

        latents, fading = start, None
        for index, prompt in enumerate(prompts):
            print(f"Section {index + 1} of {len(prompts)}: {prompt!a}", flush=True)
            self._place.for_sampling()
            section = self._sample(latents, generator=generator, image_embeddings=image_embeddings, **texts[prompt])
            latents = torch.cat([latents, section.to(latents)], dim=2)
            self._place.for_decoding()
            pixels = vae_decode(latents[:, :, -2 * SECTION_LATENTS :], self._models.vae).cpu()
            if fading is not None:
                pixels = soft_append_bcthw(fading, pixels, OVERLAP)
            fading = pixels[:, :, -OVERLAP:]
            yield pixels[:, :, :-OVERLAP]
        yield fading

    def _encode_text(self, prompt: str) -> dict[str, Any]:
        import torch
        from diffusers_helper.hunyuan import encode_prompt_conds
        from diffusers_helper.utils import crop_or_pad_yield_mask

        models = self._models
        tokens, pooled = encode_prompt_conds(
            prompt, models.text_encoder, models.text_encoder_2, models.tokenizer, models.tokenizer_2
        )
        tokens, mask = crop_or_pad_yield_mask(tokens, length=TEXT_TOKENS)
        return {
            "prompt_embeds": tokens.to(torch.bfloat16),
            "prompt_embeds_mask": mask,
            "prompt_poolers": pooled.to(torch.bfloat16),
        }

    def _encode_image(self, frame: Frame) -> tuple[Any, Any]:
        """The frame's latent (float32, on the CPU) and its SigLIP features, at the trained size nearest its shape."""
        import torch
        from diffusers_helper.bucket_tools import find_nearest_bucket
        from diffusers_helper.clip_vision import hf_clip_vision_encode
        from diffusers_helper.hunyuan import vae_encode

        models = self._models
        height, width = find_nearest_bucket(*frame.shape[:2], resolution=640)
        image = stretch(frame, width, height)
        self._place.for_encoder(models.vae)
        latent = vae_encode((torch.from_numpy(image).float() / 127.5 - 1).permute(2, 0, 1)[None, :, None], models.vae)
        self._place.for_encoder(models.image_encoder)
        features = hf_clip_vision_encode(image, models.feature_extractor, models.image_encoder).last_hidden_state
        return latent.float().cpu(), features.to(torch.bfloat16)

    def _sample(self, latents: Any, **conditions: Any) -> Any:
        """The section that follows these latents, of which the model sees the first and the latest 19."""
        import torch
        from diffusers_helper.pipelines.k_diffusion_hunyuan import sample_hunyuan

        history = torch.nn.functional.pad(latents, (0, 0, 0, 0, sum(PACKED), 0))[:, :, -sum(PACKED) :]
        oldest, older, newest = history.split(PACKED, dim=2)
        sizes = (1, *PACKED, SECTION_LATENTS)
        at_start, at_oldest, at_older, at_newest, at_section = torch.arange(sum(sizes))[None].split(sizes, dim=1)
        self._models.transformer.initialize_teacache(enable_teacache=self._teacache, num_steps=self._steps)
        return sample_hunyuan(
            transformer=self._models.transformer,
            sampler="unipc",
            height=8 * latents.shape[3],
            width=8 * latents.shape[4],
            frames=4 * SECTION_LATENTS - 3,
            num_inference_steps=self._steps,
            real_guidance_scale=1.0,
            distilled_guidance_scale=self._guidance,
            guidance_rescale=0.0,
            device=self._device,
            dtype=torch.bfloat16,
            latent_indices=at_section,
            clean_latents=torch.cat([latents[:, :, :1], newest], dim=2),
            clean_latent_indices=torch.cat([at_start, at_newest], dim=1),
            clean_latents_2x=older,
            clean_latent_2x_indices=at_older,
            clean_latents_4x=oldest,
            clean_latent_4x_indices=at_oldest,
            **conditions,
        )
