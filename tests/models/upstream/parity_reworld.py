"""Watch ReWorld's pipeline from inside while the adapter drives it. Writes parity.json."""

import gc
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from tiny_reworld import TinyReWorld

from memtax.core.camera import Lens, hold_last, yaw_poses
from memtax.core.errors import ModelError
from memtax.core.protocol import TASKS, Request
from memtax.models.reworld import plan
from memtax.models.reworld.load import SETTINGS, load_settings

repo, weights = sys.argv[1], Path(sys.argv[2])
FILES = {"checkpoint": str(weights / "ema.pt"), "lora": str(weights / "lora.pt"), "base_model": str(weights / "base")}
IMAGE = np.random.default_rng(0).integers(0, 256, (32, 64, 3), dtype=np.uint8)


def alive(class_name):
    return [thing for thing in gc.get_objects() if type(thing).__name__ == class_name]


def watched(poses, **options):
    """The frames, and what the generator and the decoder were handed on the way."""
    adapter = TinyReWorld("cpu", repo, **FILES | options, steps=1)
    vae, seen = adapter._networks["vae"], {"yaws": []}
    decode = vae.decode_to_pixel

    def watch_generator(generator, arguments, keywords):
        if not keywords["timestep"].any():
            rows = keywords["prope_context"][0, -keywords["noisy_image_or_video"].shape[1] :].float()
            seen["yaws"] += torch.atan2(rows[:, 0, 2], rows[:, 2, 2]).rad2deg().tolist()
            seen["blocks_attended"] = keywords["kv_cache"][0]["local_end_index"].item() / 8
            if len(seen["yaws"]) == 4 + plan.generated_latents(len(poses)):
                seen["banked"] = max((len(cache.bank) for cache in alive("LandmarkCacheV2")), default=0)

    def watch_decoder(latents):
        # The image as upstream's script prepares it.
        still = torch.from_numpy(IMAGE).permute(2, 0, 1).div(255).bfloat16().mul(2).sub(1)[None, :, None]
        seen["starts_from_image"] = torch.equal(latents[:, :1], vae.encode_to_latent(still).bfloat16())
        seen["caches_while_decoding"] = len(alive("CausalDiffusionInferenceCompressedPipeline"))
        seen["decoded"] = decode(latents)
        return seen["decoded"]

    adapter._networks["generator"].register_forward_pre_hook(watch_generator, with_kwargs=True)
    vae.decode_to_pixel = watch_decoder
    video = np.concatenate(list(adapter.rollout(Request(IMAGE, "a hall", poses, Lens(60, 36), seed=1))))
    decoded = (seen.pop("decoded")[0].permute(0, 2, 3, 1).numpy() + 1) * 127.5
    starts = range(len(decoded) - len(video) + 1)
    seen["dropped"] = [start for start in starts if np.abs(decoded[start:][: len(video)] - video).max() < 0.51]
    return seen | {"decoded_frames": len(decoded)}


def conversion_errors():
    """Against the steps of upstream's training loader, on a path that moves and turns about every axis."""
    from utils.camera import c2w_to_relative_c2w
    from utils.default_coord import default_coord
    from utils.interp_pose import downsample_poses_se3
    from utils.match_coord import standard_to_match_coord

    walk = np.cumsum(np.random.default_rng(0).normal(0.005, 0.02, (243, 6)), axis=0)
    poses = np.tile(np.eye(4), (243, 1, 1))
    poses[1:, :3, :3], poses[1:, :3, 3] = Rotation.from_rotvec(walk[1:, :3]).as_matrix(), walk[1:, 3:]
    context = c2w_to_relative_c2w(downsample_poses_se3(hold_last(poses, 257), df=4))
    rays = standard_to_match_coord(context, default_coord["plucker_720p"])[1:]
    context[:, :3, 3] /= np.abs(context[:, :3, 3]).max()
    ours = plan.latent_poses(poses)
    differences = plan.ray_maps(ours, 22, 40) - rays, plan.pose_context(ours, 1) - context
    return [float(np.abs(difference).max()) for difference in differences]


def refusal(attempt):
    try:
        attempt()
    except ModelError as error:
        return str(error)
    return "accepted"


def refusals():
    from longctx.inference.landmark_cache_v2 import _TieredMemberStore

    Path("cut.pt").write_bytes((weights / "ema.pt").read_bytes()[:100_000])
    settings = Path(shutil.copytree(Path(repo, "configs"), "later/configs")) / Path(SETTINGS).name
    settings.write_text(settings.read_text("utf-8").replace("'plucker_720p'", "'plucker_480p_v2'"), "utf-8")
    _TieredMemberStore._avail_ram = staticmethod(lambda: 1000)
    return {
        "unprefixed_lora": refusal(lambda: watched(turn, lora=str(weights / "unprefixed_lora.pt"))),
        "generator_as_lora": refusal(lambda: watched(turn, lora=FILES["checkpoint"])),
        "cut_short": refusal(lambda: watched(turn, checkpoint="cut.pt")),
        "other_camera": refusal(lambda: load_settings(Path("later"), {})),
        "short_of_memory": refusal(lambda: watched(TASKS["OV"].trajectory())),
    }


turn = yaw_poses(np.arange(33))
report = {
    "turn": watched(turn),
    "uncorrected": watched(turn, correct_first_pose=False),
    "single": watched(turn, first_frame="single"),
    "window": watched(yaw_poses(np.zeros(243)), memory="window"),
}
# This switch would hide every landmark.
os.environ["BANKV2_RETRIEVE_MIN_AGE"] = "99"
report["revisit"] = watched(TASKS["A"].trajectory())
report |= {"conversion_errors": conversion_errors(), "refusals": refusals()}
Path("parity.json").write_text(json.dumps(report))
