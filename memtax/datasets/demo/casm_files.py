"""The demo in the layout of the Context-as-Memory dataset. Like a partial download, it has only the frames in use."""

from __future__ import annotations

import json
from pathlib import Path

import cv2
import numpy as np

from memtax.core.protocol import CASM_HFOV, TASKS, Frame
from memtax.datasets.demo import subjects
from memtax.datasets.demo.render import Camera, render
from memtax.datasets.demo.town import SEASONS, build_town, with_subject
from memtax.datasets.turns import READY_MADE, own_list

_SEGMENT = 76  # The dataset's camera moves evenly for this many frames, then changes course.
_WAYPOINTS = ((-1.0, -1.5, 20.0), (1.0, -0.5, 64.0), (1.5, 1.5, 82.0), (-0.5, -0.5, 26.0), (-2.0, -1.5, -8.0))
"""North, east and heading at the ends of the segments."""
_REPLAY_SEASON = "summer"
_REVISIT_START = 2 * _SEGMENT
_SMALL = (128, 72)
_CAPTIONS = {
    "summer": "A paved town square on a bright summer day, ringed by painted houses and green trees.",
    "autumn": "A town square at dusk in autumn. Windows are lit, and the trees have turned orange.",
    "winter": "A town square in winter, with snow on the lawn and frost on the trees.",
}
_OBJECTS = {
    "summer": ("balloon", subjects.balloon, "A striped model hot-air balloon stands in a town square."),
    "autumn": ("robot", subjects.robot, "A blue toy robot stands in a town square at dusk."),
    "winter": ("snowman", subjects.snowman, "A snowman with a top hat and a red scarf stands in a town square."),
}


def write_casm(root: Path, sample_list: Path) -> None:
    cameras = _walk()
    poses = {
        str(frame): {
            "position": [camera.north * 100, camera.east * 100, camera.up * 100],
            "rotation": [0.0, 0.0, camera.heading],
            "scale": [1.0, 1.0, 1.0],
        }
        for frame, camera in enumerate(cameras)
    }
    (root / "jsons").mkdir(parents=True)
    captions, samples = [], []
    for season in SEASONS:
        scene, town = f"{season.title()}Square_0", build_town(season)
        (root / "jsons" / f"{scene}.json").write_text(json.dumps({"CineCameraActor": poses}, indent=4))
        captions += [
            f"{scene}/{start:04d}_{start + _SEGMENT:04d}.mp4\t{_CAPTIONS[season]}\n"
            for start in range(0, len(cameras) - 1, _SEGMENT)
        ]
        samples.append({"mode": "A", "scene": scene, "start_frame": _REVISIT_START})
        frames = [_REVISIT_START]
        if season == _REPLAY_SEASON:
            samples.append({"mode": "D", "scene": scene, "start_frame": 0})
            frames = list(range(TASKS["D"].frames))
        for frame in frames:
            _save(root / "frames" / scene / f"{frame:04d}.png", render(town, cameras[frame]))

        name, draw, prompt = _OBJECTS[season]
        image = f"open_domain/{name}.png"
        _save(root / image, render(with_subject(town, draw(), 6.5, 0, 0), Camera(0, 0, 1.4, 0, 0, CASM_HFOV)))
        samples.append({"mode": "OV", "image": image, "prompt": prompt})
    (root / "captions.txt").write_text("".join(captions))
    samples.sort(key=lambda sample: list(TASKS).index(str(sample["mode"])))
    sample_list.write_text("".join(json.dumps(sample) + "\n" for sample in samples))
    _write_long_tasks(root, sample_list, render(build_town(_REPLAY_SEASON), cameras[0]))


def _write_long_tasks(root: Path, sample_list: Path, frame: Frame) -> None:
    """One small first frame for the ready-made tasks, which have many more frames than the paper's."""
    image = "open_domain/square.png"
    _save(root / image, np.asarray(cv2.resize(frame, _SMALL, interpolation=cv2.INTER_AREA)))
    for task in READY_MADE:
        line = {"mode": "OV", "image": image, "prompt": _CAPTIONS[_REPLAY_SEASON]}
        own_list(sample_list, task).write_text(json.dumps(line) + "\n")


def _walk() -> list[Camera]:
    ends = np.arange(len(_WAYPOINTS)) * _SEGMENT
    north, east, heading = (np.interp(np.arange(ends[-1] + 1), ends, column) for column in np.transpose(_WAYPOINTS))
    return [Camera(n, e, 2.0, h, 0.0, CASM_HFOV) for n, e, h in zip(north, east, heading, strict=True)]


def _save(path: Path, frame: Frame) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # OpenCV writes a PNG several times faster than Pillow does.
    path.write_bytes(cv2.imencode(".png", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))[1].tobytes())
