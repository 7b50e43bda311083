"""Write a store of 2,400 made-up results to time the report on: `python -m tests.support.large_store NEW_FOLDER`."""

import os
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from memtax.media.images import resize
from memtax.media.write import write_video
from memtax.metrics.scores import PerFrame
from memtax.store.schema import Timings
from tests.support.stores import add_method, camera

LISTS = {"casm": {"A": 16, "OV": 8, "D": 16}, "memobench": {"synthetic": 196, "real": 164}}
METHODS, FRAMES = 6, 243


def main(out):
    out.mkdir()
    random = np.random.default_rng(0)
    scenery = resize(random.integers(0, 256, (40, 120, 3), np.uint8), 1920, 1080)
    Image.fromarray(scenery).save(out / "truth.jpg")
    pan = (np.ascontiguousarray(scenery[None, :480, 4 * n : 4 * n + 832]) for n in range(FRAMES))
    write_video(out / "pan.mp4", pan, fps=16, lossless=False)
    numbers = list(range(FRAMES))

    def fields(mode, number):
        curve = random.normal(0.4, 0.05) + random.normal(0, 0.01, FRAMES)
        per_frame = PerFrame(
            frame=numbers,
            reference_frame=numbers,
            psnr=(40 * curve).tolist(),
            ssim=curve.tolist(),
            lpips=(1 - curve).tolist(),
        )
        return {
            "ssim": curve.mean(),
            "frames": FRAMES,
            "size": (640, 352),
            "scene": None if mode in ("OV", "real") else f"scene{number % 14}",
            "camera": camera(turnaround=FRAMES // 2),
            "timings": Timings(generate_s=random.uniform(200, 400)),
            "reference_end": str(out / "truth.jpg"),
            "inputs": {"reference": f"{mode}{number}"},
            **({} if mode in ("A", "OV") else {"per_frame": per_frame}),
        }

    for method in range(METHODS):
        for suite, counts in LISTS.items():
            samples = {f"{mode}_{n}": fields(mode, n) for mode, count in counts.items() for n in range(count)}
            folder = add_method(out, f"made_up_{method}", samples, suite=suite, demo=True)
            for sample in samples:
                os.link(out / "pan.mp4", folder / sample / "video.mp4")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
