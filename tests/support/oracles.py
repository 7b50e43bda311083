"""Frames to score, and their scores by other people's code."""

import warnings

import numpy as np
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity


def lpips_model(path):
    import lpips
    import torch

    with warnings.catch_warnings(action="ignore"):
        model = lpips.LPIPS(net="alex", pnet_rand=True, verbose=False)
    trained = torch.load(path, weights_only=True)
    model.net.load_state_dict({key: trained["features." + key.partition(".")[2]] for key in model.net.state_dict()})
    return model.requires_grad_(False)


def random_alexnet():
    import torch

    generator = torch.Generator().manual_seed(0)
    state = {}
    for index, outputs, inputs, side in [
        (0, 64, 3, 11),
        (3, 192, 64, 5),
        (6, 384, 192, 3),
        (8, 256, 384, 3),
        (10, 256, 256, 3),
    ]:
        weight = torch.randn(outputs, inputs, side, side, generator=generator) * (2 / inputs) ** 0.5 / side
        state[f"features.{index}.weight"] = weight
        state[f"features.{index}.bias"] = torch.randn(outputs, generator=generator) / 10
    return state


def lpips_of(model, a, b):
    import lpips

    return model(lpips.im2tensor(a), lpips.im2tensor(b)).item()


def ssim_of(a, b):
    return structural_similarity(a, b, channel_axis=2, data_range=255)


def psnr_of(a, b):
    return peak_signal_noise_ratio(a, b, data_range=255)


def stretched(frame, size=(640, 352)):
    return np.asarray(Image.fromarray(frame).resize(size, Image.Resampling.BICUBIC))


def clip(count, seed, width=64, height=48):
    """Smooth frames that all differ, so that a wrong pairing changes the score."""
    coarse = np.random.default_rng(seed).integers(0, 256, (count, 6, 8, 3), np.uint8)
    return [stretched(frame, (width, height)) for frame in coarse]


def save_folder(folder, frames):
    folder.mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"{number}.png", compress_level=1)
    return folder
