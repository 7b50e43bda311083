"""Videos whose memory is known, and videos that only look as if they had one."""

from dataclasses import replace

import cv2
import numpy as np

from memtax.core.camera import Lens, yaw_poses
from memtax.core.protocol import CASM_HFOV, TASKS, Request, turn_path
from memtax.datasets.turns import READY_MADE, closure_task
from memtax.media.read import InMemory
from memtax.metrics.camera import Commanded
from memtax.metrics.engine.comparison import VideoOptions
from memtax.metrics.engine.scoring import score_closure
from memtax.metrics.settings import Scoring
from memtax.models.toys import Forget, Freeze, Recall

PATHS = {"A": TASKS["A"], "OV": TASKS["OV"]} | {
    mode: closure_task(suite, mode, turn_path(yaw), suite)
    for suite, tasks in READY_MADE.items()
    for mode, yaw in tasks.items()
}
SSIM = Scoring(metrics=["ssim"])


def request_for(image, mode, seed=1):
    return Request(image, "", PATHS[mode].trajectory(), Lens.square_pixels(CASM_HFOV, *image.shape[1::-1]), seed)


def commanded(request):
    return Commanded(request.camera_to_world, request.lens.hfov, request.lens.vfov)


def rollout(method, request, side, **options):
    return np.concatenate(list(method("cpu", max_side=side, **options).rollout(request)))


def blurred(frames):
    return np.stack([cv2.GaussianBlur(frame, (0, 0), frames.shape[2] / 96) for frame in frames])


def rewound(frames):
    half = frames[: len(frames) // 2]
    return np.concatenate([half, half[::-1]])


def five_probes(request, side):
    forget = rollout(Forget, request, side)
    return {
        "recall": rollout(Recall, request, side),
        "freeze": rollout(Freeze, request, side),
        "forget": forget,
        "forget, blurred": blurred(forget),
        "forget, rewound": rewound(forget),
    }


def missing_its_pose(request, degrees):
    """The request that a camera obeys if its error grows to `degrees` by the first return, and stays there."""
    error = np.minimum(np.arange(request.num_frames) / 323, 1) * degrees
    return replace(request, camera_to_world=request.camera_to_world @ yaw_poses(error))


def scored(frames, request, mode, scoring=SSIM, **more):
    video, image = InMemory(frames, "video"), InMemory(request.first_frame[None], "input")
    closure_frame = PATHS[mode].closure_frame
    options = VideoOptions(gain=True, commanded=commanded(request), **more)
    return score_closure(video, image, scoring, options, closure_frame=closure_frame)
