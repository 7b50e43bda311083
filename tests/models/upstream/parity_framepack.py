"""Run one sample through upstream's F1 demo and through the adapter: `parity_framepack.py REPO WEIGHTS`.

It runs in the model's interpreter and in an empty folder, where it leaves what both did in `parity.json`.
"""

import ast
import json
import sys
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from memtax.core.camera import Lens, yaw_poses
from memtax.core.protocol import Request
from tests.models.upstream.tiny_framepack import HEIGHT, WIDTH, TinyFramePack, offload_to_the_cpu

# Four sections, so that the packed history fills and then slides.
SECONDS, FRAMES = 4.8, 145
PROMPT, SEED, STEPS = "The camera holds still", 7, 4
IMAGE = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), dtype=np.uint8)
WATCHED = {
    "memory": (
        "fake_diffusers_current_device",
        "load_model_as_complete",
        "unload_complete_models",
        "move_model_to_device_with_memory_preservation",
        "offload_model_from_device_for_memory_preservation",
    ),
    "hunyuan": ("encode_prompt_conds", "vae_encode", "vae_decode"),
    "clip_vision": ("hf_clip_vision_encode",),
    "pipelines.k_diffusion_hunyuan": ("sample_hunyuan",),
}
calls = []


def watch(module, name):
    function = getattr(module, name)

    def watched(*args, **keywords):
        models = [type(value).__name__ for value in args if isinstance(value, torch.nn.Module)]
        call = [name, models, keywords.get("preserved_memory_gb")]
        # The demo unloads twice in a row between sections.
        if calls[-1:] != [call]:
            calls.append(call)
        return function(*args, **keywords)

    setattr(module, name, watched)


def run_demo(repo, teacache):
    """The demo up to its `worker`, without the login, the environment change and the web page."""
    body = ast.parse(Path(repo, "demo_gradio_f1.py").read_text(encoding="utf-8")).body
    end = next(index for index, node in enumerate(body) if getattr(node, "name", None) == "worker")
    left_out = ("hf_login", "HF_HOME", "import gradio", "parser", "print(args)")
    kept = [node for node in body[: end + 1] if not any(text in ast.unparse(node) for text in left_out)]
    demo, saved = {}, []
    exec(compile(ast.Module(kept, []), "demo_gradio_f1.py", "exec"), demo)
    demo["save_bcthw_as_mp4"] = lambda pixels, *args, **keywords: saved.append(pixels)
    torch.manual_seed(SEED)
    demo["worker"](IMAGE, PROMPT, "", SEED, SECONDS, 9, STEPS, 1.0, 10.0, 0.0, 6, teacache, 16)
    return ((saved[-1][0].float() + 1) * 127.5).round().clamp(0, 255).byte().permute(1, 2, 3, 0).numpy()


def compare(repo, weights, *, teacache):
    paths = {"checkpoint": f"{weights}/f1", "base_model": f"{weights}/base", "image_encoder": f"{weights}/redux"}
    # Under any name but "cpu", the adapter asks how much memory is free.
    adapter = TinyFramePack("cpu:0", repo, **paths, steps=STEPS, camera_phrase=False, teacache=teacache)
    calls.clear()
    request = Request(IMAGE, PROMPT, yaw_poses(np.zeros(FRAMES)), Lens(60, 30), SEED)
    ours, our_calls = np.concatenate(list(adapter.rollout(request))), calls.copy()
    calls.clear()
    theirs = run_demo(repo, teacache)
    return {
        "offload": adapter.environment["offload"],
        "shapes": [ours.shape, theirs.shape],
        "levels": len(np.unique(theirs)),
        "different_pixels": int((ours != theirs).sum()),
        "calls": [our_calls, calls.copy()],
    }


def main(repo, weights):
    # The demo's hub ids are also relative paths.
    for hub_id, folder in (
        ("lllyasviel/FramePack_F1_I2V_HY_20250503", "f1"),
        ("hunyuanvideo-community/HunyuanVideo", "base"),
        ("lllyasviel/flux_redux_bfl", "redux"),
    ):
        Path(hub_id).parent.mkdir(exist_ok=True)
        Path(hub_id).symlink_to(Path(weights, folder))
    sys.path.insert(0, repo)
    memory = offload_to_the_cpu()
    for module, names in WATCHED.items():
        for name in names:
            watch(import_module(f"diffusers_helper.{module}"), name)

    found = {}
    for name, free_gb, teacache in (("large_gpu", 79, False), ("small_gpu_with_teacache", 23, True)):
        memory.get_cuda_free_memory_gb = mock.Mock(return_value=free_gb)
        torch.cuda.mem_get_info = mock.Mock(return_value=(free_gb << 30, 80 << 30))
        found[name] = compare(repo, weights, teacache=teacache)
    Path("parity.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
