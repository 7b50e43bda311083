"""Compare the adapter's pipeline call with that of upstream's script: `parity_hydra.py REPO WEIGHTS`.

Both continue the same frames along the cameras of one of upstream's examples, with their default settings. It runs in
the model's interpreter and in an empty folder, where it leaves what it found in `parity.json`.
"""

import inspect
import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from memtax.core.camera import Lens, relative_to
from memtax.core.errors import ModelError
from memtax.core.protocol import Request
from tests.models.upstream.tiny_hydra import TinyHyDRA

TO_UNREAL = np.array([[0, 0, 1], [1, 0, 0], [0, -1, 0]])
IMAGE = np.random.default_rng(0).integers(0, 256, (480, 832, 3), dtype=np.uint8)
TENSORS = ("source_video", "ref_camera", "target_camera")


class Recorder:
    """Takes the pipeline's place, and answers every call with the same 77 distinct frames."""

    torch_dtype, device = torch.bfloat16, "cpu"

    def __init__(self, pipe):
        self.signature = inspect.signature(pipe.__call__)
        self.frames = IMAGE + np.arange(1, 78, dtype=np.uint8)[:, None, None, None]
        self.calls = []

    def __call__(self, **keywords):
        call = self.signature.bind(**keywords)
        call.apply_defaults()
        self.calls.append(call.arguments)
        return self.frames, None

    def tensor2video(self, video):
        return []


def example_poses(file):
    """The example's 75 context and 75 target poses in OpenCV axes and metres, after a copy of the first for frame 0."""
    tracks = json.loads(file.read_text())
    unreal = np.array([tracks[name][str(slot)] for name in ("cond_cam", "tgt_cam") for slot in range(1, 76)])
    poses = unreal.copy()
    poses[:, :3, :3] = TO_UNREAL.T @ unreal[:, :3, :3] @ TO_UNREAL
    poses[:, :3, 3] = unreal[:, :3, 3] @ TO_UNREAL / 100
    return relative_to(np.concatenate([poses[:1], poses]), poses[0])


def conversion_of_nan(pipe):
    try:
        pipe.tensor2video(torch.full((3, 1, 8, 8), torch.nan))
    except ModelError as error:
        return str(error)
    return "accepted"


def main(repo, weights):
    adapter = TinyHyDRA("cpu", repo, checkpoint=f"{weights}/hydra.ckpt", base_model=f"{weights}/base")
    import infer_hydra as script

    pipe = adapter._pipe
    recorder = adapter._pipe = Recorder(pipe)
    cameras = Path(repo, "examples/cam1.json")
    pieces = list(adapter.rollout(Request(IMAGE, "a hall", example_poses(cameras), Lens(60, 36), seed=41)))

    with mock.patch.object(sys, "argv", ["infer_hydra.py"]):
        defaults = vars(script.parse_args())
    names = ("height", "width", "cond_frames", "cfg_scale", "num_inference_steps", "seed", "fps")
    reader = mock.Mock(get_data=recorder.frames.__getitem__)
    with mock.patch("imageio.get_reader", return_value=reader), mock.patch.object(script, "save_video"):
        script._infer_one(recorder, "", str(cameras), "a hall", "", **{name: defaults[name] for name in names})

    first, ours, theirs = recorder.calls
    # The script hands over its tracks in bfloat16; its loader has them before that rounding.
    tracks = dict(zip(TENSORS[1:], script.load_condition_json(str(cameras)), strict=True))
    image = (torch.from_numpy(IMAGE).permute(2, 0, 1) / 127.5 - 1)[:, None]
    found = {
        "settings": [{name: repr(call[name]) for name in call if name not in TENSORS} for call in (ours, theirs)],
        "same_context": torch.equal(ours["source_video"], theirs["source_video"]),
        "track_error": max((ours[name] - track).abs().max().item() for name, track in tracks.items()),
        "travel": tracks["target_camera"][-1, 3::4].norm().item(),
        "first_context_error": max((frame - image).abs().max().item() for frame in first["source_video"].split(1, 1)),
        "seeds": [first["seed"], ours["seed"]],
        "slots": [int((frame - IMAGE).max()) - 1 for piece in pieces for frame in piece],
        "nan": conversion_of_nan(pipe),
    }
    Path("parity.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
