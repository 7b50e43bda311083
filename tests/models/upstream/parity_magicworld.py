"""Renders one image at full size through upstream's `render_from_image_and_traj` and through the adapter.

`python parity_magicworld.py REPO UNI3C WEIGHTS` saves what each hands on to `parity.npz` in the working directory.
"""

import sys
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import torch
from PIL import Image
from tiny_magicworld import substitute

from memtax.core.camera import Lens, yaw_poses
from memtax.core.protocol import Request
from memtax.models.magicworld.plan import pose_rows
from memtax.models.magicworld.render import PointCloudRenderer


def main(repo, uni3c, weights):
    substitute(repo)
    render = PointCloudRenderer("cpu", uni3c, str(weights / "depth_pro.pt"))
    saved = {}

    def recorded(side, point_rendering):
        def call(raster_settings, **inputs):
            given = {"sam_mask": None, **inputs, **vars(raster_settings)}
            saved.update({f"{side}.{name}": np.array(value) for name, value in given.items() if value is not None})
            return point_rendering(raster_settings=raster_settings, **inputs)

        return call

    # A foreground of nothing: the adapter has no segmentation, so equal renders show that it plays no part.
    segmenter = SimpleNamespace(eval=lambda: lambda images: [Image.new("L", images[0].size)])
    sys.modules["carvekit.ml.wrap.tracer_b7"] = SimpleNamespace(TracerUniversalB7=lambda **_: segmenter)
    huggingface_hub.hf_hub_download = lambda **_: None
    sys.path.insert(0, f"{repo}/inference")
    import uni3c_cam_render_api as upstream
    from videox_fun.utils.utils import get_video_to_video_render_latent

    upstream.export_to_video = lambda *_, **__: None
    upstream.point_rendering = recorded("script", upstream.point_rendering)
    render.point_rendering = recorded("adapter", render.point_rendering)

    poses = yaw_poses([20, 25, 35])
    poses[:, :3, 3] = [[1, 0, 2], [1.1, 0, 2.1], [1.2, -0.1, 2.3]]
    image = np.random.default_rng(0).integers(0, 256, (480, 832, 3), dtype=np.uint8)
    rows = pose_rows(Request(image, "", poses, Lens(70, 45), seed=0)).tolist()
    frames, masks = upstream.render_from_image_and_traj(Image.fromarray(image), rows, "out", nframe=3, device="cpu")
    renders, holes = get_video_to_video_render_latent(frames, masks, video_length=3, sample_size=[480, 832])[:2]
    saved["script.renders"], saved["script.holes"] = renders, holes[:, :1]
    saved["adapter.renders"], saved["adapter.holes"] = render(image, poses)
    np.savez("parity.npz", **saved)


if __name__ == "__main__":
    with torch.no_grad():
        main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
