"""Watch WorldKV's pipeline from inside while the adapter drives it. Writes parity.json."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from tiny_worldkv import TinyWorldKV

from memtax.core.camera import Lens, yaw_poses
from memtax.core.errors import MemtaxError
from memtax.core.protocol import TASKS, Request

repo, weights = sys.argv[1], Path(sys.argv[2])
adapter = TinyWorldKV("cpu", repo, checkpoint=str(weights / "artifacts"))
pipeline, module = adapter._pipeline, sys.modules["wan.image2video_fast"]
image = np.random.default_rng(0).integers(0, 256, (32, 48, 3), dtype=np.uint8)
seen = {}

embed = module.get_plucker_embeddings


def watch_camera(poses, intrinsics, *size, **settings):
    seen.update(steps=poses.tolist(), intrinsics=intrinsics[0].tolist(), size=size)
    return embed(poses, intrinsics, *size, **settings)


def watch_memory(model, arguments, keywords):
    if retrieved := keywords["retrieval_kv"]:
        seen.update(latents=sorted(retrieved[0]["src_frame_ids"]), tokens=retrieved[0]["k"].shape[1])
        seen.update(recent=retrieved[0]["recent_frames"])


module.get_plucker_embeddings = watch_camera
pipeline.model.register_forward_pre_hook(watch_memory, with_kwargs=True)


def watched(poses):
    video = np.concatenate(list(adapter.rollout(Request(image, "a hall", poses, Lens(90, 60), seed=42))))
    return video, dict(seen)


walk = yaw_poses(np.minimum(np.arange(33) / 16, 1) * 30)
walk[16:, :3, 3] = np.linspace(0, 1, 17)[:, None] * walk[16, :3, 2]
_, short = watched(walk)
revisit = TASKS["OV"].trajectory()
ours, long = watched(revisit)

# The call that the README's command makes, with upstream's own decoding.
np.save("poses.npy", revisit[np.minimum(np.arange(165), 161)])
np.save("intrinsics.npy", [[416, 240 * 3**0.5, 416, 240]] * 165)
del pipeline.vae.decode
flags = ["use_retrieval", "kv_bank_on_gpu", *(f"kv_compression_{name}" for name in ("enable", "at_store", "pooled"))]
settings = {"max_area": 48 * 32 + 1, "frame_num": 165, "shift": 10.0, "seed": 42, "offload_model": False}
settings |= dict.fromkeys(flags, True) | {"retrieval_frames": 18, "kv_compression_keep_ratio": 0.5}
theirs = pipeline.generate("a hall", Image.fromarray(image), action_path=".", **settings)
error = np.abs((theirs.permute(1, 2, 3, 0).numpy()[:162] + 1) * 127.5 - ours).max()
report = {"walk": short, "revisit": long, "pixel_error": float(error)}

adapter = TinyWorldKV("cpu", repo, checkpoint=str(weights / "artifacts"), retrieval_frames=0)
report["differs_without_retrieval"] = np.flatnonzero((watched(revisit)[0] != ours).any(axis=(1, 2, 3))).tolist()

shard = min(Path(shutil.copytree(weights / "artifacts", "cut")).glob("lingbot_world_fast/*.safetensors"))
shard.write_bytes(shard.read_bytes()[:-100])
for name, folder, ranks in (("cut_short", "cut", "1"), ("three_ranks", weights / "artifacts", "3")):
    os.environ["WORLD_SIZE"] = ranks
    try:
        TinyWorldKV("cpu", repo, checkpoint=str(folder))
    except MemtaxError as refusal:
        report[name] = str(refusal)
Path("parity.json").write_text(json.dumps(report))
