"""Stand-ins for what lies under Uni3C's renderer: PyTorch3D's compiled rasteriser, and Depth Pro's backbone."""

import sys
from types import SimpleNamespace

import torch
from torch import nn


class Pointclouds:
    def __init__(self, points, features):
        self.points, self.colours = points[0], features[0]

    def extend(self, _):
        return self

    def features_packed(self):
        return self.colours


def rasteriser(cameras, raster_settings):
    """Puts each point on one pixel, in PyTorch3D's conventions: row vectors, x to the left and y up."""
    height, width = raster_settings.image_size

    def rasterise(cloud):
        seen = cloud.points @ cameras.R + cameras.T[:, None]
        pixels = cameras.principal_point[:, None] - cameras.focal_length[:, None] * seen[..., :2] / seen[..., 2:]
        x, y = pixels.floor().long().unbind(-1)
        inside = (seen[..., 2] > 0) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
        slots = torch.where(inside, y * width + x, height * width)
        index = slots.new_full((len(seen), height * width + 1), -1)
        index.scatter_reduce_(1, slots, torch.arange(slots.shape[1]).to(slots).expand_as(slots), "amax")
        index = index[:, :-1].reshape(-1, height, width, 1)
        return SimpleNamespace(idx=index, zbuf=torch.where(index < 0, -1.0, 1.0), dists=seen.new_zeros(index.shape))

    rasterise.raster_settings = raster_settings
    return rasterise


def compositor(background_color):
    def composite(index, _, colours):
        background = colours.new_tensor(background_color)[:, None, None]
        return torch.where(index < 0, background, colours[:, index[:, 0]].transpose(0, 1))

    return composite


class PointsRenderer(nn.Module):
    def __init__(self, rasterizer, compositor):
        super().__init__()
        self.rasterizer, self.compositor = rasterizer, compositor


class Encoder(nn.Identity):
    img_size, dims_encoder = 16, ()


class Decoder(nn.Identity):
    dim_decoder = 3

    def forward(self, image):
        return image, image


class FieldOfView(nn.Identity):
    def forward(self, image, *_):
        return image.new_tensor([60.0])


def install():
    preset = SimpleNamespace(encoder_feature_dims=(), encoder_feature_layer_ids=())
    network = "third_party.depth_pro.network"
    sys.modules.update(
        {
            "pytorch3d.structures": SimpleNamespace(Pointclouds=Pointclouds),
            "pytorch3d.renderer": SimpleNamespace(
                PointsRenderer=PointsRenderer,
                PointsRasterizer=rasteriser,
                AlphaCompositor=compositor,
                PerspectiveCameras=SimpleNamespace,
                PointsRasterizationSettings=SimpleNamespace,
            ),
            f"{network}.encoder": SimpleNamespace(DepthProEncoder=Encoder),
            f"{network}.decoder": SimpleNamespace(MultiresConvDecoder=Decoder),
            f"{network}.fov": SimpleNamespace(FOVNetwork=FieldOfView),
            f"{network}.vit_factory": SimpleNamespace(
                VIT_CONFIG_DICT={"dinov2l16_384": preset}, ViTPreset=str, create_vit=lambda **_: None
            ),
        }
    )
