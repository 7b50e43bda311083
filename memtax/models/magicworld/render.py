"""MagicWorld's geometry condition: the start image as a point cloud, seen from each coming pose.

It gives the pixels of upstream's `render_from_image_and_traj`. That function also reloads two networks from the
model hub on each call, segments the image without using the result, and writes three files.
"""

from __future__ import annotations

import importlib
import sys
from typing import Any

import numpy as np

from memtax.core.camera import Poses
from memtax.core.protocol import Frame
from memtax.models.upstream import visiting

UNI3C_FILES = ("src/pointcloud.py", "src/utils.py", "third_party/depth_pro/*.py", "third_party/depth_pro/network/*.py")


class PointCloudRenderer:
    def __init__(self, device: str, uni3c: str, depth_checkpoint: str, *, stays: bool = False) -> None:
        sys.path.insert(0, uni3c)
        from src.pointcloud import point_rendering

        self.device, self.point_rendering = device, point_rendering
        self.depth_model, self.to_depth_input = _load_depth_pro(device, depth_checkpoint)
        self.home = device if stays else "cpu"
        self.depth_model.eval().to(self.home)

    def __call__(self, image: Frame, poses: Poses) -> tuple[Any, Any]:
        """The renders (1, 3, frames, height, width) in [0, 1], and a one-channel mask that is 1 in their holes."""
        import torch
        from pytorch3d.renderer import PointsRasterizationSettings

        height, width = image.shape[:2]
        splats = PointsRasterizationSettings(image_size=(height, width), radius=0.008, points_per_pixel=8)
        with torch.no_grad():
            with visiting(self.depth_model, self.device, self.home):
                estimate = self.depth_model.infer(self.to_depth_input(image), f_px=None)
            focal = estimate["focallength_px"].item()
            lens = torch.tensor([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]], dtype=torch.float32)
            renders, holes = self.point_rendering(
                K=lens.repeat(len(poses), 1, 1),
                w2cs=torch.from_numpy(np.linalg.inv(poses)).float(),
                depth=estimate["depth"][None, None].float(),
                image=torch.from_numpy(image).permute(2, 0, 1)[None] / 255 * 2 - 1,
                raster_settings=splats,
                device=self.device,
                background_color=[0, 0, 0],
                sobel_threshold=0.35,
            )
        # The model was trained on 8-bit renders, and upstream gets there by truncation.
        pixels = ((renders + 1) / 2 * 255).byte().cpu() / 255
        return pixels.transpose(0, 1)[None], holes.cpu().transpose(0, 1)[None]


def _load_depth_pro(device: str, checkpoint: str) -> tuple[Any, Any]:
    huggingface_hub: Any = importlib.import_module("huggingface_hub")

    # Uni3C fetches the weights as it is imported. A named file works offline, and counts in the generation key.
    download, huggingface_hub.hf_hub_download = huggingface_hub.hf_hub_download, lambda **_: checkpoint
    try:
        from third_party.depth_pro import depth_pro
    finally:
        huggingface_hub.hf_hub_download = download
    return depth_pro.create_model_and_transforms(device=device)
