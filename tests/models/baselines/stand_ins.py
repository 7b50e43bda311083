"""Each built-in adapter over a recorder in place of its upstream. The frames are small, and all else is as it ships.

Each function takes the recorder and the options, and returns the loaded adapter.
"""

import os
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import torch

from memtax.models.catalog import built_in_class
from tests.models.baselines.recorder import GPU

WIDTH, HEIGHT = 16, 8
SCRIPT = 'negative_prompt = "blurred"'
LOADED = SimpleNamespace(missing_keys=[], unexpected_keys=[])


def shrink(up, owner, width="width", height="height"):
    up.note("size", getattr(owner, width), getattr(owner, height))
    up.patch.setattr(owner, width, WIDTH)
    up.patch.setattr(owner, height, HEIGHT)


def no_kernels(module):
    module.FLASH_ATTN_3_AVAILABLE = module.FLASH_ATTN_2_AVAILABLE = module.SAGE_ATTN_AVAILABLE = False


def framepack(up, options):
    diffusers, transformers = up.module("diffusers"), up.module("transformers")
    dit, memory = up.module("diffusers_helper.models.hunyuan_video_packed"), up.module("diffusers_helper.memory")
    hunyuan, utils = up.module("diffusers_helper.hunyuan"), up.module("diffusers_helper.utils")
    up.module("safetensors")
    dit.sageattn = dit.flash_attn_func = dit.xformers_attn_func = None
    up.placed["swapped"] = swapped = []
    memory.DynamicSwapInstaller.install_model = lambda network, device: swapped.append(network._extract_mock_name())
    for name, kind in {
        "transformer": dit.HunyuanVideoTransformer3DModelPacked,
        "text_encoder": transformers.LlamaModel,
        "text_encoder_2": transformers.CLIPTextModel,
        "image_encoder": transformers.SiglipVisionModel,
        "vae": diffusers.AutoencoderKLHunyuanVideo,
    }.items():
        loaded = up.network(name), vars(LOADED)
        up.watch(kind, "from_pretrained", lambda *_, loaded=loaded, **__: loaded)
    transformer, vae = up.networks["transformer"], up.networks["vae"]
    up.watch(transformer, "initialize_teacache")
    up.watch(vae, "enable_slicing")
    up.watch(vae, "enable_tiling")

    def made_up(*shape):
        return up.video(1, 1, int(np.prod(shape)))[..., 0].reshape(shape)

    def encode_text(prompt, *_):
        up.encoded.append(prompt)
        return made_up(1, 2, 2), made_up(1, 2)

    def encode_image(*_):
        up.note("global generator", torch.initial_seed())
        return made_up(1, 2, 1, HEIGHT // 8, WIDTH // 8)

    def decode(latents, _):
        return up.video(4 * latents.shape[2] - 3, HEIGHT, WIDTH).permute(3, 0, 1, 2)[None] * 2 - 1

    def fade(before, after, overlap):
        return torch.cat(
            [before[:, :, :-overlap], (before[:, :, -overlap:] + after[:, :, :overlap]) / 2, after[:, :, overlap:]], 2
        )

    up.watch(hunyuan, "encode_prompt_conds", encode_text)
    up.watch(hunyuan, "vae_encode", encode_image)
    up.watch(hunyuan, "vae_decode", decode)
    up.watch(utils, "crop_or_pad_yield_mask", lambda tokens, length: (tokens, "mask"))
    up.watch(utils, "soft_append_bcthw", fade)
    up.watch(up.module("diffusers_helper.bucket_tools"), "find_nearest_bucket", lambda *_, **__: (HEIGHT, WIDTH))
    siglip = up.module("diffusers_helper.clip_vision")
    up.watch(siglip, "hf_clip_vision_encode", lambda *_: SimpleNamespace(last_hidden_state=made_up(1, 2)))
    sampler = up.module("diffusers_helper.pipelines.k_diffusion_hunyuan")
    up.watch(sampler, "sample_hunyuan", lambda **_: made_up(1, 2, 9, HEIGHT // 8, WIDTH // 8))

    paths = up.paths("repo", "checkpoint", "base_model", "image_encoder")
    adapter = built_in_class("framepack")(GPU, **paths, **options)
    up.note("fp32 output", transformer.high_quality_fp32_output_for_inference)
    return adapter


def hydra(up, options):
    from memtax.models.hydra import adapter

    shrink(up, adapter, "WIDTH", "HEIGHT")
    up.file("repo/infer_hydra.py", SCRIPT)
    up.module("safetensors")
    no_kernels(up.module("diffsynth.models.wan_video_dit"))
    pipe = MagicMock(text_encoder=up.network("text_encoder", GPU))
    pipe.prompter.encode_prompt = lambda prompt, positive, device: up.encode(prompt)

    def call(prompt, negative_prompt, **settings):
        encode = pipe.prompter.encode_prompt
        up.note("pipeline", encode(prompt, positive=True), encode(negative_prompt, positive=False), **settings)
        video = up.video(settings["num_frames"], settings["height"], settings["width"])
        return pipe.tensor2video(video.permute(3, 0, 1, 2) * 2 - 1), None

    pipe.side_effect = call
    up.watch(up.module("infer_hydra"), "build_pipeline", lambda *_, **__: pipe)
    return adapter.HyDRA(GPU, **up.paths("repo", "checkpoint", "base_model"), **options)


def i3dm(up, options):
    from memtax.models.i3dm import I3DM, load

    shrink(up, I3DM)
    up.patch.setattr(load, "indexed_gpu", lambda device: device)
    up.file("repo/scripts/eval_re10k.py", SCRIPT)
    up.module("base_diffsynth.models.wan_scene_decoder")
    no_kernels(up.module("base_diffsynth.models.wan_video_dit"))
    tuned = {"q.lora_A": 1, "pipe.ref_conv.weight": 2, "pipe.ref_conv.bias": 3}
    up.module("base_diffsynth").load_state_dict = lambda file, **cast: tuned if cast else {"model": {"from": file}}
    up.module("base_diffsynth.lora").GeneralLoRALoader().get_name_dict = lambda lora: ["q"]

    pipe = MagicMock(text_encoder=up.network("text_encoder", GPU), dit=up.network("dit", GPU))
    pipe.state_dict = lambda: ["ref_conv.weight", "ref_conv.bias"]
    pipe.dit.named_modules = lambda: [("q", None)]
    pipe.modules = lambda: [SimpleNamespace(keep=lambda one=one: one.to(GPU)) for one in up.networks.values()]
    pipe.prompter.encode_prompt = lambda prompt, positive, device: up.encode(prompt)
    pipe.vae_output_to_video = lambda video: list((video * 255).byte().numpy())
    up.watch(pipe, "load_lora")
    up.watch(pipe, "load_state_dict")
    up.watch(pipe.nvs_model, "load_state_dict", lambda *_, **__: LOADED)
    # It also swaps the layer norms for ones that compute in float32.
    up.watch(pipe, "enable_vram_management", lambda: setattr(pipe, "vram_management_enabled", True))

    def use(name):
        if pipe.vram_management_enabled:
            for other, network in up.networks.items():
                network.to(GPU if other == name else "cpu")

    def call(prompt, negative_prompt, **settings):
        use("text_encoder")
        texts = [pipe.prompter.encode_prompt(text, positive=None, device=GPU) for text in (prompt, negative_prompt)]
        use("dit")
        up.note("pipeline", *texts, **settings)
        return pipe.vae_output_to_video(up.video(settings["num_frames"], settings["height"], settings["width"]))

    pipe.side_effect = call
    module = up.module("base_diffsynth.pipelines.wan_video_mem_new")
    module.ModelConfig = lambda path: path
    up.watch(module.WanVideoPipeline, "from_pretrained", lambda **_: pipe)

    bank, stored = MagicMock(), []

    def retrieve(views, lenses, k):
        up.note("normalised for retrieval", bank.preprocess_poses(torch.cat([stored[0][0][None], views])))
        return np.linspace(len(stored) - 1, 0, k).astype(int)

    def retrieved(picks):
        columns = map(torch.stack, zip(*(stored[pick] for pick in picks), strict=True))
        return dict(zip(("frames_c2ws", "frames_fxfycxcy", "frames_rgb"), columns, strict=True))

    up.watch(bank.nvs_model, "load_state_dict", lambda *_, **__: LOADED)
    up.watch(bank, "reset", stored.clear)
    up.watch(bank, "add_key_frames", lambda *columns: stored.extend(zip(*columns, strict=True)))
    up.watch(bank, "retrieve_top_k_cameras_learned_use", retrieve)
    bank.get_retrieved_data_frames = retrieved
    up.watch(up.module("frame_memory_retrieval"), "KeyFrameMemoryBankLearnedOccRetrieval", lambda **_: bank)
    paths = up.paths("repo", "base_model", "checkpoint", "retrieval_checkpoint", "renderer_checkpoint")
    return I3DM(GPU, **paths, **options)


def magicworld(up, options):
    from memtax.models.magicworld import MagicWorld, load

    shrink(up, MagicWorld)
    up.file("repo/inference/inference_magicworld.py", SCRIPT)
    torch.save({"history_patch_embedding.weight": torch.ones(1)}, up.file("checkpoint/diffusion_pytorch_model.bin"))
    for name in (load.VAE, load.TEXT_ENCODER):
        torch.save({}, up.file(f"base_model/{name}"))
    for name in ("safetensors", "huggingface_hub"):
        up.module(name)
    sections = ("transformer_additional", "vae", "text_encoder", "scheduler")
    up.module("omegaconf").OmegaConf.to_container = lambda _: {f"{name}_kwargs": {"of": name} for name in sections}
    up.watch(up.module("diffusers"), "FlowMatchEulerDiscreteScheduler")
    no_kernels(up.module("videox_fun.models.attention_utils"))
    up.watch(up.module("videox_fun.models.cache_utils"), "get_teacache_coefficients")
    up.module("transformers").AutoTokenizer.__name__ = "AutoTokenizer"
    for name, module, class_name in (
        ("transformer", "wan_transformer3d_magicworld_v1", "WanTransformer3DModel"),
        ("vae", "wan_vae", "AutoencoderKLWan"),
        ("text_encoder", "wan_text_encoder", "WanT5EncoderModel"),
        ("clip", "wan_image_encoder", "CLIPModel"),
    ):
        kind, network = getattr(up.module(f"videox_fun.models.{module}"), class_name), up.network(name)
        kind.__name__ = class_name
        up.watch(kind, "from_pretrained", lambda *_, network=network, **__: network)
    utils = up.module("videox_fun.utils.utils")
    utils.filter_kwargs, utils.get_image_latent = lambda kind, settings: settings, lambda image: image

    parts = list(up.networks.values())
    pipe = MagicMock(transformer=up.networks["transformer"])
    pipe.to = lambda device: [network.to(device) for network in parts]
    pipe.enable_model_cpu_offload = lambda device: up.placed.update(offloaded=True)
    up.watch(pipe.transformer, "enable_teacache")
    up.watch(pipe.transformer.teacache, "reset")
    up.watch(pipe.history_cache, "clear")

    def encode(prompt, device):
        up.encoded.append(prompt[0])
        return f"encoded {prompt[0]}"

    def call(prompt, negative_prompt, **settings):
        texts = [pipe._get_t5_prompt_embeds(prompt=[text], device=GPU) for text in (prompt, negative_prompt)]
        up.note("pipeline", *texts, **settings)
        video = up.video(settings["num_frames"], settings["height"], settings["width"])
        return SimpleNamespace(videos=video.permute(3, 0, 1, 2)[None])

    pipe._get_t5_prompt_embeds, pipe.side_effect = encode, call
    up.watch(up.module("videox_fun.pipeline.pipeline_magicworld_v1"), "WanFunControlPipeline", lambda **_: pipe)

    def rays(rows, *sizes):
        up.note("process_pose_params", np.array(rows), *sizes)
        return up.video(len(rows), 2, 2)

    def estimate(*_, **__):
        assert depth.places[-1] == GPU
        return {"focallength_px": torch.tensor(11.0), "depth": up.video(1, HEIGHT, WIDTH)[0, ..., 0]}

    def render(w2cs, **_):
        renders = up.video(len(w2cs), HEIGHT, WIDTH).permute(0, 3, 1, 2)
        return renders * 2 - 1, renders[:, :1].round()

    up.module("videox_fun.data.dataset_image_video").process_pose_params = rays
    depth = up.network("depth", GPU)
    up.watch(depth, "infer", estimate)
    up.module("third_party.depth_pro").depth_pro.create_model_and_transforms = lambda device: (depth, np.asarray)
    up.module("pytorch3d.renderer").PointsRasterizationSettings = dict
    up.watch(up.module("src.pointcloud"), "point_rendering", render)
    return MagicWorld(GPU, **up.paths("repo", "checkpoint", "base_model", "uni3c", "depth_checkpoint"), **options)


class Settings(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__

    @classmethod
    def merge(cls, *layers):
        merged = cls()
        for name, value in (item for layer in layers for item in layer.items()):
            merged[name] = cls.merge(merged.get(name, {}), value) if isinstance(value, dict) else value
        return merged


def reworld(up, options, guidance=1.0):
    camera = SimpleNamespace(params=Settings(target_action_mode="plucker_720p"))
    shipped = {"eval_datasets": [camera], "image_or_video_shape": [1, 96, 2, 2, 4], "guidance_scale": guidance}
    omega = up.module("omegaconf").OmegaConf
    omega.merge, omega.to_container = Settings.merge, lambda settings, resolve: settings
    up.watch(omega, "load", lambda file: shipped)
    up.module("torchvision.io")
    up.patch.setattr("gc.collect", lambda: 0)
    banks = up.module("longctx.inference")
    up.patch.setenv("BANKV2_RETRIEVE_MIN_AGE", "7")
    torch.save({"generator_ema": {"ema": 1}, "generator": {"plain": 1}}, up.file("checkpoint"))
    torch.save({"generator_lora": {"q": 1}}, up.file("lora"))

    wrappers, generator, vae = up.module("utils.wan_5b_wrapper"), up.network("generator"), up.network("vae")
    up.network("text_encoder").side_effect = lambda text_prompts: up.encode(text_prompts[0])
    generator.model.state_dict = lambda: ["q"]
    up.watch(generator, "load_state_dict", lambda *_, **__: LOADED)
    up.watch(wrappers, "WanActionDiffusionWrapper", lambda **_: generator)
    up.watch(wrappers, "WanTextEncoder", lambda _: up.networks["text_encoder"])
    up.watch(wrappers, "WanVAEWrapper", lambda _: vae)
    up.watch(vae, "encode_to_latent", lambda clip: torch.ones(1, (clip.shape[2] + 3) // 4, 2, 2, 4))
    up.watch(vae, "decode_to_pixel", lambda z: up.video(4 * z.shape[1] - 3, 8, 16).permute(0, 3, 1, 2)[None] * 2 - 1)
    up.module("inference_i2v").load_lora_checkpoint = lambda network, settings, file: up.note("LoRA", network, file)

    class Manager:
        def __init__(self, chunk_size):
            self.chunk_size = chunk_size

        def set_sequence(self, actions, prope_context):
            up.note("set_sequence", actions, prope_context, chunk_size=self.chunk_size)
            self._context = prope_context

        full_prope_context = property(lambda self: self._context)

    class Pipeline:
        def __init__(self, args, device, generator, text_encoder, vae):
            self.args, self.text_encoder = args, text_encoder

        def _initialize_kv_cache(self, batch_size, dtype, device, num_frames=None):
            def layer():
                ends = {f"{name}_end_index": torch.tensor([0], device=device) for name in ("global", "local")}
                return {name: torch.zeros(batch_size, num_frames, dtype=dtype, device=device) for name in "kv"} | ends

            self.kv_cache_pos, self.kv_cache_neg = [layer()], [layer()]
            up.placed["caches allocated on"] = str(device)

        def inference(self, noise, text_prompts, control_manager, initial_latent, **settings):
            text = self.text_encoder(text_prompts=text_prompts)
            self.text_encoder(text_prompts=["blurred"])
            self._initialize_kv_cache(batch_size=1, dtype=noise.dtype, device=noise.device, num_frames=3)
            memory, latents = dict(self.args.kv_compression), torch.cat([initial_latent, noise], dim=1)
            up.placed.update(negative_cache=self.kv_cache_neg, bank_slots=memory["landmark_k"])
            # The bank has at least the slots that one block retrieves, and those that nothing enters play no part.
            held = memory["n_sink"] + memory["recent_w"]
            slots = max(memory.pop("landmark_k"), memory["budget_chunks"] - held)
            up.note(
                "inference",
                text,
                # Its values are torch's to choose.
                noise=[noise.dtype, list(noise.shape)],
                seeded=torch.equal(noise, torch.randn(noise.shape, dtype=noise.dtype, generator=torch.manual_seed(5))),
                initial_latent=initial_latent,
                first_poses=control_manager.full_prope_context,
                cache=self.kv_cache_pos,
                memory=memory,
                blocks_banked=min(slots, max(latents.shape[1] // 4 - held, 0)),
                bank=banks.landmark_cache.LandmarkCache,
                switches=[name for name in os.environ if name.startswith("BANKV2_")],
                independent_first_frame=self.args.independent_first_frame,
                **settings,
            )
            return None, torch.ones_like(latents)

    up.module("utils.control_manager").ControlSignalManager = Manager
    up.module("pipeline").CausalDiffusionInferenceCompressedPipeline = Pipeline
    return built_in_class("reworld")(GPU, **up.paths("repo", "checkpoint", "lora", "base_model"), **options)


def worldkv(up, options, ranks=4, **variables):
    up.patch.setattr(os, "environ", {"RANK": "0", "WORLD_SIZE": str(ranks), **variables})
    up.patch.setattr(torch.cuda, "set_device", lambda index: None)
    up.patch.setattr(torch.cuda.memory, "_set_allocator_settings", lambda text: up.placed.update(allocator=text))
    up.patch.setattr(torch.distributed, "init_process_group", lambda **_: None)
    up.module("safetensors")
    up.module("wan.modules.model_fast").WanModelFast.from_config().state_dict = dict
    wan = up.module("wan")
    config = MagicMock(name="i2v-A14B", num_heads=40, fast_noise_checkpoint="fast", sample_shift=10.0)
    wan.configs.WAN_CONFIGS = {"i2v-A14B": config}
    pipe = MagicMock(config=config, rank=0, sp_size=ranks)
    pipe.model.config.sink_size = 3
    up.watch(pipe.vae, "decode", lambda z: [up.video(len(z[0]), HEIGHT, WIDTH).permute(3, 0, 1, 2) * 2 - 1])

    def generate(prompt, image, action_path, kv_bank_on_gpu, **settings):
        up.placed["bank_on_gpu"] = kv_bank_on_gpu
        files = {file.name: np.load(file) for file in sorted(Path(action_path).iterdir())}
        up.note("generate", prompt, image, **files, **settings)
        return pipe.vae.decode([torch.ones(settings["frame_num"])])[0]

    def build(checkpoint_dir, **settings):
        up.note("WanI2VFast", Path(checkpoint_dir).name, Path(checkpoint_dir).readlink(), **settings)
        return pipe

    pipe.generate, wan.WanI2VFast = generate, build
    return built_in_class("worldkv")(GPU, **up.paths("repo", "checkpoint"), **options)


def _toy(name):
    return lambda up, options: built_in_class(name)("cpu", **options)


freeze, forget, recall = map(_toy, ("freeze", "forget", "recall"))
