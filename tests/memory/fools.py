"""Prints the manual's table of what fools which number: `python -m tests.memory.fools`, with MEMTAX_TEST_DATA set."""

import os
from pathlib import Path

import numpy as np

from memtax.core.camera import Lens, yaw_poses
from memtax.core.protocol import CASM_HFOV
from memtax.media.read import count_frames, frame_size
from memtax.metrics.camera import Commanded
from memtax.metrics.scoring import score_closure
from tests.memory import panorama
from tests.memory.probes import PATHS, SSIM, five_probes, request_for, scored


def cells(scores):
    return [f"{scores.get(name):.2f}" for name in ("ssim", "aligned_ssim", "revisit_gain")] + [
        f"{scores.get('rot_err'):.1f}"
    ]


def main(data):
    walls, lens = panorama.panorama(data), Lens.square_pixels(CASM_HFOV, panorama.WIDTH, panorama.HEIGHT)
    rows = {}
    for mode in ("A", "spin"):
        yaws, request = panorama.yaws_of(PATHS[mode].poses), request_for(panorama.film(walls, [0], lens)[0], mode)
        paths = {"Perfect memory": yaws, "The same, ending 4° off": panorama.ending_off(yaws, 4)}
        paths |= {"The same, four frames late": panorama.late(yaws, 4), "The same, at 0.9 of the rate": 0.9 * yaws}
        videos = {name: panorama.film(walls, path, lens) for name, path in paths.items()}
        for name, frames in (videos | five_probes(request, panorama.WIDTH)).items():
            own = cells(scored(frames, request, mode, camera=True))
            rows[name] = own if mode == "A" else [*rows[name], own[2]]
    for video in sorted(data.glob("worldmark-rollouts/*.mp4")):
        last, lens = count_frames(video) - 1, Lens.square_pixels(CASM_HFOV, *frame_size(video))
        commanded = Commanded(
            yaw_poses(np.interp(range(last + 1), [0, last / 2, last], [0, -110, 0])), lens.hfov, lens.vfov
        )
        rows[video.stem] = cells(score_closure(video, None, SSIM, camera=True, gain=True, commanded=commanded))
    for name, own in rows.items():
        print("|", " | ".join([name, *own]), "|")


if __name__ == "__main__":
    main(Path(os.environ["MEMTAX_TEST_DATA"]))
