"""Runs upstream's own evaluation script and the adapter on one there-and-back walk, with the same tiny weights.

`python parity_i3dm.py REPO WEIGHTS` saves both videos to `parity.npz` in the working directory.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from tiny_i3dm import HEIGHT, WIDTH, TinyI3DM

from memtax.core.camera import Lens, yaw_poses
from memtax.core.protocol import Request
from memtax.models.i3dm import load as i3dm_load

FIRST = 10
"""The frame of its data that the script starts from."""


def run_script(request, weights):
    import eval_re10k as script
    from base_diffsynth.models.wan_scene_decoder import SceneDecoderOnly
    from base_diffsynth.pipelines import wan_video_mem_new as pipeline

    def per_frame(values):
        return torch.tensor(values, dtype=torch.float32).expand(FIRST + 77, *values.shape)

    poses = np.concatenate([yaw_poses([0] * FIRST), request.camera_to_world[:77]])
    lens = request.intrinsics(WIDTH, HEIGHT)
    scene = {
        "input_images": per_frame(request.first_frame.transpose(2, 0, 1) / 255),
        "input_c2ws": torch.tensor(poses, dtype=torch.float32),
        "input_intrinsics": per_frame(np.array([lens[0, 0], lens[1, 1], lens[0, 2], lens[1, 2]])),
        "captions": [request.prompt],
        "scene_name": "walk",
    }

    class OneFrameBank(script.KeyFrameMemoryBankLearnedOccRetrieval):
        """The script seeds its memory with four frames, and the protocol has one."""

        def add_key_frames(self, **frames):
            super().add_key_frames(**{key: value if self.frames_num else value[-1:] for key, value in frames.items()})

    load, call, videos = pipeline.WanVideoPipeline.from_pretrained, pipeline.WanVideoPipeline.__call__, {}
    tokenizer = pipeline.ModelConfig(path=str(weights / "base" / i3dm_load.TOKENIZER))
    small = {"height": HEIGHT, "width": WIDTH, "num_inference_steps": 2}
    pipeline.SceneDecoderOnly = SceneDecoderOnly
    pipeline.WanVideoPipeline.from_pretrained = lambda **settings: load(**settings, tokenizer_config=tokenizer)
    pipeline.WanVideoPipeline.__call__ = lambda self, **inputs: call(self, **{**inputs, **small})
    script.KeyFrameMemoryBankLearnedOccRetrieval = lambda **path: OneFrameBank(
        **path, image_size=(HEIGHT, WIDTH), device="cpu"
    )
    script.test_data_loader = lambda *_, **__: [scene]
    script.save_image = lambda *_: None
    script.save_video = lambda frames, path, **_: videos.update({Path(path).name: frames})

    Path("trained_models").symlink_to(weights / "trained_models")
    Path("base.json").write_text(json.dumps([str(weights / "base" / name) for name in i3dm_load.BASE_FILES.values()]))
    sys.argv[1:] = [
        "--model-config-path=base.json",
        "--checkpoint-path=trained_models/tuned.safetensors",
        "--retrieval-ckpt-path=trained_models/retrieval.pt",
    ]
    script.main()
    return np.stack([np.asarray(frame) for frame in videos["video_combined.mp4"]])


def main(repo, weights):
    out = yaw_poses(np.linspace(0, 40, 77))
    out[:, :3, 3] = np.linspace(0, 1, 77)[:, None] * [0.7, -0.1, 2]
    image = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), dtype=np.uint8)
    request = Request(image, "a room", np.concatenate([out, out[-2::-1]]), Lens(70, 45), seed=1)
    adapter = TinyI3DM(
        "cpu",
        repo,
        base_model=str(weights / "base"),
        checkpoint=str(weights / "trained_models/tuned.safetensors"),
        retrieval_checkpoint=str(weights / "trained_models/retrieval.pt"),
        steps=2,
    )
    np.savez("parity.npz", adapter=np.concatenate(list(adapter.rollout(request))), script=run_script(request, weights))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
