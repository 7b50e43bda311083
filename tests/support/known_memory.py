"""Videos of a papered room whose memory is known, with the bounds that their revisit gain must keep."""

import cv2
import numpy as np

from memtax.core.camera import Lens
from memtax.core.protocol import CASM_HFOV
from tests.support import panorama
from tests.support.films import view
from tests.support.probes import PATHS, rewound

LENS = Lens.square_pixels(CASM_HFOV, panorama.WIDTH, panorama.HEIGHT)


def film(walls, yaws):
    return panorama.film(walls, yaws, LENS)


def forgetful(walls, yaws, rows=slice(None)):
    """These rows of the walls are papered anew wherever the camera has stopped looking."""
    room, width = walls.copy(), walls.shape[1]
    paper = [np.roll(walls[::flip, ::-1], width * step // 7, axis=1) for step, flip in ((2, 1), (3, -1), (5, 1))]
    columns, times, seen, frames = np.arange(width), np.zeros(width, int), np.zeros(width, bool), []
    for yaw in yaws:
        visible = abs((columns / width * 360 - 30 - yaw + 180) % 360 - 180) <= CASM_HFOV / 2 + 0.5
        for column in np.flatnonzero(seen & ~visible):
            room[rows, column] = paper[times[column] % 3][rows, column]
            times[column] += 1
        seen = visible
        frames.append(film(room, [yaw])[0])
    return np.stack(frames)


def each(frames, change):
    return np.stack([change(frame).clip(0, 255).astype(np.uint8) for frame in frames])


def at_contrast(frames, factor):
    return each(frames, lambda frame: 128 + factor * (frame - np.float32(128)))


def there_and_back(count):
    return 1 - abs(np.linspace(-1, 1, count))


def fading(still, count, into=0):
    return np.stack([(still * (1 - share) + into * share).astype(np.uint8) for share in there_and_back(count)])


def cutting(still, count, to=0):
    frames = np.repeat(still[None], count, axis=0)
    frames[count // 3 : 2 * count // 3] = to
    return frames


def shaking(still, count, pixels=12):
    shifts = np.random.default_rng(0).integers(-pixels, pixels + 1, (count, 2)) * (np.arange(count) > 0)[:, None]
    moves = (np.float32([[1, 0, x], [0, 1, y]]) for x, y in shifts)
    return np.stack([cv2.warpAffine(still, move, still.shape[1::-1], borderMode=cv2.BORDER_REFLECT) for move in moves])


def wiping(still, count):
    frames = np.repeat(still[None], count, axis=0)
    for frame, share in zip(frames, there_and_back(count), strict=True):
        frame[:, : round(share * frame.shape[1])] = 0
    return frames


def scrolling(still, yaws, widths=7):
    """By so many widths in a lap. Seven is the rate of the turn."""
    return np.stack([np.roll(still, -round(widths * yaw / 360 * still.shape[1]), axis=1) for yaw in yaws])


def walk():
    """Through the demo's town: 9 m forward and 4 m to the side, and back to half a metre from the start."""
    shares, miss = there_and_back(41), np.linspace(0, 0.5, 41)
    return np.stack([view(north=9 * share - 2, east=4 * share + off) for share, off in zip(shares, miss, strict=True)])


def cases(walls, mode):
    """By name: a function that gives the video, and the least and the most that it may gain."""
    yaws = panorama.yaws_of(PATHS[mode].poses)
    count, back = len(yaws), PATHS[mode].closure_frame % len(yaws)
    still, other = film(walls, [0, 150])
    found = {
        "perfect": (lambda: film(walls, yaws), 0.9, 1),
        "no memory": (lambda: forgetful(walls, yaws), 0, 0.2),
        "no memory, a third of the turn": (lambda: forgetful(walls, yaws / 3), 0, 0.2),
        "no memory, two thirds of the turn": (lambda: forgetful(walls, yaws * 2 / 3), 0, 0.2),
    }
    if mode.startswith("pause"):
        return found
    found |= {
        "4° off": (lambda: film(walls, panorama.ending_off(yaws, 4, back)), 0.9, 1),
        "four frames late": (lambda: film(walls, panorama.late(yaws, 4)), 0.9, 1),
        "0.9 of the rate": (lambda: film(walls, 0.9 * yaws), 0.75 if mode == "spin" else 0.9, 1),
        "contrast 0.7": (lambda: at_contrast(film(walls, yaws), 0.7), 0.9, 1),
        "contrast 1.4": (lambda: at_contrast(film(walls, yaws), 1.4), 0.9, 1),
        "fog": (lambda: each(film(walls, yaws), lambda frame: 0.3 * frame + 140), 0.9, 1),
        "blurred": (lambda: each(film(walls, yaws), lambda frame: cv2.GaussianBlur(frame, (0, 0), 3)), 0.9, 1),
        "half forgotten": (lambda: forgetful(walls, yaws, slice(len(walls) // 2)), 0.3, 0.65),
        "half the turn": (lambda: film(walls, yaws / 2), 0, 0.2),
        "still": (lambda: np.repeat(still[None], count, axis=0), 0, 0.05),
        "still, fading": (lambda: fading(still, count), 0, 0.05),
        "still, dissolving": (lambda: fading(still, count, other), 0, 0.05),
        "still, cutting to black": (lambda: cutting(still, count), 0, 0.05),
        "still, cutting to another": (lambda: cutting(still, count, other), 0, 0.05),
        "still, shaking": (lambda: shaking(still, count), 0, 0.05),
        "still, wiping": (lambda: wiping(still, count), 0, 0.2),
    }
    if mode == "spin":
        found["rewound"] = (lambda: rewound(film(walls, yaws)), 0, 0.05)
        found["scrolling"] = (lambda: scrolling(still, yaws), 0, 0.2)
    else:
        cut = np.where(np.arange(count) < count // 2, yaws, 0)
        found["cutting back to the input"] = (lambda: film(walls, cut), 0, 0.05)
    return found
