"""I3DM with tiny networks. Upstream's loader, VRAM management, bank and pipeline run in bfloat16.

`python tiny_i3dm.py REPO FOLDER` saves random weights in the released layout.
"""

import functools
import json
import os
import sys
import types
from pathlib import Path

import tiny_gpu

from memtax.models.i3dm import load as i3dm_load
from memtax.models.i3dm.adapter import I3DM

WIDTH, HEIGHT = 64, 32
DIT = {
    **{"dim": 48, "num_heads": 2, "num_layers": 1, "ffn_dim": 64, "text_dim": 32, "freq_dim": 32, "eps": 1e-6},
    **{"in_dim": 32, "out_dim": 16, "patch_size": (1, 2, 2), "has_image_input": True},
}


def stub_packages():
    import torch
    import transformers.modeling_utils  # noqa: F401  (it probes for xformers, and rejects a stub)

    def attention(q, k, v, **_):
        return torch.nn.functional.scaled_dot_product_attention(*(x.transpose(1, 2) for x in (q, k, v))).transpose(1, 2)

    kernels = types.SimpleNamespace(flash=types.SimpleNamespace(FwOp=None, BwOp=None))
    ops = types.SimpleNamespace(memory_efficient_attention=attention, fmha=kernels)
    sys.modules["xformers"], sys.modules["xformers.ops"] = types.SimpleNamespace(ops=ops), ops
    sys.modules["modelscope"] = types.SimpleNamespace(snapshot_download=None)


def cuda_means_cpu():
    import frame_memory_retrieval as bank
    import torch
    from base_diffsynth.models import wan_video_camera_controller as camera
    from base_diffsynth.pipelines import wan_video_mem_new as pipeline

    def on_cpu(to):
        def moved(self, *args, **kwargs):
            args = ["cpu" if isinstance(arg, str) and arg == "cuda" else arg for arg in args]
            return to(self, *args, **{**kwargs, **({"device": "cpu"} if kwargs.get("device") == "cuda" else {})})

        return moved

    torch.Tensor.to, torch.nn.Module.to = on_cpu(torch.Tensor.to), on_cpu(torch.nn.Module.to)
    # CUDA's autocast raises a layer norm's weights to float32, and the CPU's does not.
    torch.nn.functional.layer_norm = lambda x, shape, weight, bias, eps: torch.layer_norm(
        x, shape, *(value if value is None else value.to(x.dtype) for value in (weight, bias)), eps
    )
    torch.cuda.mem_get_info = lambda device: (24 << 30, 24 << 30)
    bank.autocast = pipeline.autocast = lambda device_type, dtype: torch.autocast("cpu", dtype)
    camera.process_pose_file_New = functools.partial(camera.process_pose_file_New, device="cpu")
    i3dm_load.indexed_gpu = lambda device: torch.device("cpu")


def shrink_view_synthesis():
    import frame_memory_retrieval as bank
    from base_diffsynth.models import wan_scene_decoder as renderer
    from base_diffsynth.models import wan_scene_decoder_retrieval_occ as retrieval

    def shrink(network, width, height):
        build = network._init_tokenizers

        def small(self):
            self.transformer_dim, self.transformer_d_head, self.n_layer, self.exit_layer = 32, 16, 1, 1
            self.image_size_W, self.image_size_H = width, height
            build(self)

        network._init_tokenizers = small

    shrink(renderer.SceneDecoderOnly, WIDTH, HEIGHT)
    shrink(retrieval.SceneDecoderOnlyOccAnalysis, 16, 16)
    retrieval.ConvConfidenceHead = functools.partial(retrieval.ConvConfidenceHead, patch_h=2, patch_w=2)
    cls = bank.KeyFrameMemoryBankLearnedOccRetrieval
    crop = cls.preprocess_images_fxfycxcy
    cls.preprocess_images_fxfycxcy = lambda self, images, lenses, **_: crop(self, images, lenses, 16, 16)


def shrink_base_model():
    """Returns random weights for each base file, after teaching upstream's detector their signatures."""
    import torch
    from base_diffsynth.models import model_manager, wan_video_dit, wan_video_image_encoder, wan_video_vae
    from base_diffsynth.models.utils import hash_state_dict_keys
    from base_diffsynth.models.wan_video_text_encoder import WanTextEncoder
    from base_diffsynth.pipelines import wan_video_mem_new as pipeline

    pipeline.nn = types.SimpleNamespace(Conv2d=lambda inputs, _, **rest: torch.nn.Conv2d(inputs, DIT["dim"], **rest))
    wan_video_vae.VideoVAE_ = functools.partial(wan_video_vae.VideoVAE_, dim=4, num_res_blocks=1)
    wan_video_image_encoder.clip_xlm_roberta_vit_h_14 = functools.partial(
        wan_video_image_encoder.clip_xlm_roberta_vit_h_14, vision_layers=0, embed_dim=8
    )
    WanTextEncoder.__init__ = functools.partialmethod(
        WanTextEncoder.__init__, vocab=8, dim=32, dim_attn=32, dim_ffn=32, num_heads=2, num_layers=1
    )
    wan_video_dit.WanModelStateDictConverter.from_civitai = lambda self, weights: (
        weights,
        {**DIT, "add_control_adapter": any("control_adapter" in key for key in weights)},
    )
    torch.manual_seed(0)
    models = {
        "dit": wan_video_dit.WanModel(**DIT, add_control_adapter=True),
        "dit without a camera": wan_video_dit.WanModel(**DIT),
        "image_encoder": wan_video_image_encoder.WanImageEncoder(),
        "text_encoder": WanTextEncoder(),
        "vae": wan_video_vae.WanVideoVAE(),
    }
    weights = {part: getattr(model, "model", model).state_dict() for part, model in models.items()}
    for part, model in models.items():
        signature = hash_state_dict_keys(weights[part])
        name = f"wan_video_{part.split()[0]}"
        model_manager.MODEL_LOADER_CONFIGS.append((None, signature, [name], [type(model)], "civitai"))
    return weights


def substitute(repo, device="cpu"):
    sys.dont_write_bytecode = True
    sys.path[:0] = [repo, f"{repo}/scripts"]
    stub_packages()
    if device == "cpu":
        cuda_means_cpu()
    shrink_view_synthesis()
    return shrink_base_model()


class TinyI3DM(I3DM):
    width, height = WIDTH, HEIGHT

    @functools.wraps(I3DM.__init__)
    def __init__(self, device, repo, **options):
        substitute(repo, device)
        tiny_gpu.simulate(I3DM)
        super().__init__(device, repo, **options)
        if "TINY_TRACE" in os.environ:
            self.pipe.nvs_model.register_forward_pre_hook(self.trace_renderer)
            self.pipe.dit.control_adapter.register_forward_pre_hook(self.trace_camera)

    def trace_renderer(self, _, inputs):
        self.seen = {"bank": self.bank.frames_num, "views": inputs[1]["c2w"][0].tolist()}

    def trace_camera(self, _, inputs):
        """Record the ray through the centre of each frame. Four frames share a latent's channels; frame 0 fills one."""
        centre = inputs[0][0, :, :, HEIGHT // 2 - 1 : HEIGHT // 2 + 1, WIDTH // 2 - 1 : WIDTH // 2 + 1]
        rays = centre.float().mean((2, 3)).reshape(6, 4, -1).permute(2, 1, 0).reshape(-1, 6)[3:]
        with Path(os.environ["TINY_TRACE"]).open("a") as trace:
            print(json.dumps({**self.seen, "rays": rays.tolist()}), file=trace)


def save_weights(repo, folder):
    weights = substitute(repo)
    import torch
    from base_diffsynth.models.wan_scene_decoder import SceneDecoderOnly
    from base_diffsynth.models.wan_scene_decoder_retrieval_occ import SceneDecoderOnlyOccAnalysis
    from safetensors.torch import save_file
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    for base, dit in (("base", "dit"), ("base-without-camera", "dit without a camera")):
        words = Tokenizer(models.WordLevel({"<pad>": 0, "<unk>": 1, "a room": 2}, "<unk>"))
        tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>")
        tokenizer.save_pretrained(folder / base / i3dm_load.TOKENIZER)
        save_file(weights[dit], folder / base / i3dm_load.BASE_FILES["dit"])
        for part in ("image_encoder", "text_encoder", "vae"):
            torch.save(weights[part], folder / base / i3dm_load.BASE_FILES[part])

    released = folder / "trained_models"
    released.mkdir()
    torch.save({"model": SceneDecoderOnly().state_dict()}, released / "LVSM_F4.pt")
    torch.save({"model": SceneDecoderOnlyOccAnalysis().state_dict()}, released / "retrieval.pt")
    tuned = {
        "blocks.0.self_attn.q.lora_A.default.weight": torch.randn(2, DIT["dim"]),
        "blocks.0.self_attn.q.lora_B.default.weight": torch.randn(DIT["dim"], 2),
        "pipe.ref_conv.weight": torch.randn(DIT["dim"], 16, 2, 2),
        "pipe.ref_conv.bias": torch.randn(DIT["dim"]),
    }
    renderer = {f"pipe.nvs_model.{key}": value for key, value in SceneDecoderOnly().state_dict().items()}
    for name, contents in {
        "tuned": {**tuned, **renderer},
        "without-renderer": tuned,
        "other-layers": {**renderer, **{key.replace("blocks.0", "blocks.9"): value for key, value in tuned.items()}},
        "diverged": {**tuned, **renderer, "pipe.ref_conv.bias": torch.full((DIT["dim"],), torch.nan)},
    }.items():
        save_file(contents, released / f"{name}.safetensors")


if __name__ == "__main__":
    save_weights(sys.argv[1], Path(sys.argv[2]))
