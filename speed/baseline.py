"""The scoring loop that people write today, as a script: `python baseline.py ALEXNET REFERENCE VIDEO...`.

It decodes with PyAV, resizes with Pillow, and calls scikit-image and lpips on each pair, with default threads.
"""

import json
import sys
from collections.abc import Iterator

import av
import lpips
import numpy as np
import torch
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity


def frames(path: str) -> Iterator[np.ndarray]:
    with av.open(path) as container:
        for frame in container.decode(video=0):
            image = Image.fromarray(frame.to_ndarray(format="rgb24"))
            yield np.array(image.resize((640, 352), Image.Resampling.BICUBIC))


def tensor(frame: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(frame).permute(2, 0, 1)[None].float() / 127.5 - 1


def main(alexnet: str, reference: str, *videos: str) -> None:
    model = lpips.LPIPS(net="alex", pnet_rand=True, verbose=False)
    trained = torch.load(alexnet, weights_only=True)
    model.net.load_state_dict({key: trained["features." + key.partition(".")[2]] for key in model.net.state_dict()})
    for video in videos:
        rows = []
        for a, b in zip(frames(video), frames(reference), strict=True):
            psnr = peak_signal_noise_ratio(b, a, data_range=255)
            ssim = structural_similarity(b, a, channel_axis=2, data_range=255)
            with torch.no_grad():
                rows.append((psnr, ssim, model(tensor(a), tensor(b)).item()))
        print(json.dumps(dict(zip(("psnr", "ssim", "lpips"), np.transpose(rows).tolist(), strict=True))))


if __name__ == "__main__":
    main(*sys.argv[1:])
