"""The fastest usual way to score on a GPU: torchmetrics and lpips in batches, a video at a time.

Its resize and its SSIM are torch's own, so its scores are near memtax's and not equal to them.
"""

import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import av
import lpips
import numpy as np
import torch
from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

_BATCH = 27


class Peer:
    def __init__(self, alexnet: Path, device: str) -> None:
        with warnings.catch_warnings(action="ignore"):
            model = lpips.LPIPS(net="alex", pnet_rand=True, verbose=False)
        trained = torch.load(alexnet, weights_only=True)
        model.net.load_state_dict({key: trained["features." + key.partition(".")[2]] for key in model.net.state_dict()})
        self._lpips, self._device = model.to(device), device

    @torch.inference_mode()
    def score(self, video: Path, reference: Path) -> list[float]:
        """The mean PSNR, SSIM and LPIPS."""
        columns = []
        for a, b in zip(self._batches(video), self._batches(reference), strict=True):
            psnr = peak_signal_noise_ratio(a, b, data_range=1.0, reduction="none", dim=(1, 2, 3))
            ssim = structural_similarity_index_measure(a, b, data_range=1.0, reduction="none")
            columns.append(torch.stack([psnr, ssim, self._lpips(a, b, normalize=True).flatten()]))
        return torch.cat(columns, dim=1).mean(1).tolist()

    def _batches(self, path: Path) -> Iterator[torch.Tensor]:
        with av.open(path) as container:
            container.streams.video[0].thread_type = "AUTO"
            frames = (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))
            while batch := list(islice(frames, _BATCH)):
                pixels = torch.from_numpy(np.stack(batch)).to(self._device).permute(0, 3, 1, 2).float() / 255
                yield torch.nn.functional.interpolate(pixels, (352, 640), mode="bicubic", antialias=True).clamp(0, 1)
