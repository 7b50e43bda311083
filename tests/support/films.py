"""Videos of the demo's town whose true camera is known."""

import numpy as np

from memtax.datasets.demo.render import Camera, render
from memtax.datasets.demo.town import build_town
from memtax.media.write import write_video

HFOV = 52.67


def view(heading=0.0, tilt=0.0, north=0.0, east=0.0, hfov=HFOV):
    return render(build_town("summer"), Camera(north, east, 2.0, heading, tilt, hfov))


def and_back(outward):
    return [*outward, *outward[-2::-1]]


def film(folder, frames):
    write_video(folder / "video.mp4", [np.array(frames, np.uint8)], fps=16, lossless=False)
    return folder / "video.mp4"
