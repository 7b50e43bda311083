"""What each built-in adapter does, as data.

`python -m tests.models.baselines.pin NAME` saves it for a raised revision.
"""

import inspect
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from memtax.core.camera import Lens
from memtax.core.protocol import Request
from memtax.models.catalog import TOYS, built_in_class
from tests.models.baselines import stand_ins
from tests.models.baselines.recorder import Recorder, summary

PINS = Path(__file__).with_name("pins")
OTHER_OPTIONS = {
    "framepack": {"steps": 3, "guidance": 7, "camera_phrase": False, "teacache": True, "vae_tiling": False},
    "hydra": {"steps": 3, "guidance": 2, "shift": 3, "vae_tiling": False},
    "i3dm": {"steps": 3, "guidance": 2, "units_per_metre": 2.5},
    "magicworld": {"steps": 7, "guidance": 2, "window": 65, "teacache": True},
    "reworld": {
        "memory": "window",
        "budget_blocks": 8,
        "first_frame": "single",
        "correct_first_pose": False,
        "steps": 2,
    },
    "worldkv": {"retrieval_frames": 30, "keep_ratio": 0.25, "max_area": 4096},
    "freeze": {"max_side": 10},
    "forget": {"max_side": 10, "context": 1},
    "recall": {"max_side": 10},
}
# Far enough into a rollout for ReWorld's bank to overflow.
LONG = {"reworld": 648}


def request(frames, *, walking=False, prompt="A hall."):
    """A turn and its way back, with noise in the position; or a walk that also tilts."""
    from scipy.spatial.transform import Rotation

    along = np.linspace(0, 1, frames)[:, None]
    poses = np.tile(np.eye(4), (frames, 1, 1))
    if walking:
        poses[:, :3, :3] = Rotation.from_rotvec(np.sin(along * [9, 4, 2]) * [0.3, -0.8, 0.1]).as_matrix()
        poses[:, :3, 3] = np.sin(along * [5, 7, 2]) * [1, -0.4, 3]
    else:
        poses[:, :3, :3] = Rotation.from_rotvec((1 - abs(2 * along - 1)) * [0, 1.5, 0]).as_matrix()
        poses[1:, :3, 3] = np.random.RandomState(0).uniform(-4e-5, 4e-5, (frames - 1, 3))
    image = np.random.RandomState(1).randint(0, 256, (12, 20, 3)).astype(np.uint8)
    return Request(image, prompt, poses, Lens(70, 45), seed=5)


def run(up, adapter, sample):
    video = np.concatenate(list(adapter.rollout(sample)))
    up.note("precision", **{name: network.cast for name, network in up.networks.items()})
    # As a mean, so that a few pixels which another processor rounds the other way hardly show.
    kind, *sums = summary(video)
    up.calls.append(["video", {"frames": [kind, *(round(one / video.size**0.5, 3) for one in sums)]}])


def behaviour(name):
    """One row for each call, with the arguments that differ from the last call of that function."""
    rows, last = [], {}
    for options, samples in (
        ({}, [request(162), request(243, walking=True), request(LONG.get(name, 324))]),
        (OTHER_OPTIONS[name], [request(100, walking=True)]),
    ):
        with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
            up = Recorder(patch, Path(folder))
            adapter = getattr(stand_ins, name)(up, options)
            for sample in samples:
                run(up, adapter, sample)
        for function, arguments in up.calls:
            before = last.get(function, {})
            same = arguments.keys() == before.keys()
            rows.append([function, {key: one for key, one in arguments.items() if not same or before[key] != one}])
            last[function] = arguments
    return rows


def current(name):
    cls = built_in_class(name)
    parameters = inspect.signature(cls).parameters.values()
    defaults = {one.name: one.default for one in parameters if one.default is not one.empty}
    return json.loads(json.dumps([["defaults", defaults], ["paths", dict(cls.description.paths)], *behaviour(name)]))


def pin_file(name, revision):
    return PINS / f"{name}.{revision}.jsonl"


def read(name, revision):
    return [json.loads(line) for line in pin_file(name, revision).read_text(encoding="utf-8").splitlines()]


def difference(name, pinned, found):
    """The first one, in words, or None. An option that was added since, or that only places things, makes none."""
    placement = built_in_class(name).description.placement
    defaults = {option: value for option, value in pinned[0][1].items() if option not in placement}
    pinned = [["defaults", defaults], *pinned[1:]]
    found = [["defaults", {option: found[0][1].get(option, "gone") for option in defaults}], *found[1:]]
    for line, (before, now) in enumerate(zip([*pinned, None], [*found, None], strict=False), 1):
        # The toys compute in float32, whose last bit depends on the processor.
        tolerance = 0.3 if name in TOYS and before and before[0] == "video" else 1e-5
        if not _same(before, now, tolerance):
            return f"line {line} was\n  {before}\nand is\n  {now}"
    return None


def _same(a, b, tolerance):
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key], tolerance) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(_same(*pair, tolerance) for pair in zip(a, b, strict=True))
    return abs(a - b) <= tolerance if isinstance(a, float) and isinstance(b, float) else a == b


if __name__ == "__main__":
    for built_in in sys.argv[1:]:
        file = pin_file(built_in, built_in_class(built_in).description.revision)
        if file.exists():
            sys.exit(f"{file} is there already. Raise the adapter's revision first.")
        file.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in current(built_in)), "utf-8")
