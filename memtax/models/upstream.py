"""Steps that several adapters take on the way into their upstream code. torch and Pillow are the model's own."""

from __future__ import annotations

import ast
import importlib
import math
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Poses
from memtax.core.errors import ConfigError, ModelError, some
from memtax.core.protocol import Frame, Request

TORCH_ATTENTION = "torch sdpa"


def diffsynth_attention(package: str) -> str:
    """The kernel that a checkout's copy of DiffSynth, in this package, picks among those installed."""
    dit = importlib.import_module(f"{package}.models.wan_video_dit")
    installed = {
        "flash-attn 3": dit.FLASH_ATTN_3_AVAILABLE,
        "flash-attn 2": dit.FLASH_ATTN_2_AVAILABLE,
        "sageattention": dit.SAGE_ATTN_AVAILABLE,
    }
    return next((name for name, present in installed.items() if present), TORCH_ATTENTION)


def wan_attention() -> str:
    """The kernel that Wan's modules pick. They import each flash-attn that is installed, and prefer the later."""
    imported = {"flash-attn 3": "flash_attn_interface", "flash-attn 2": "flash_attn"}
    return next((name for name, module in imported.items() if module in sys.modules), TORCH_ATTENTION)


def import_from(repo: str, *modules: str) -> None:
    sys.path.insert(0, repo)
    for module in modules:
        importlib.import_module(module)


def require_gpu(name: str, device: str) -> None:
    if device == "cpu":
        raise ConfigError(f"{name} runs only on a GPU. Set `gpus` to 1 or more for this method.")


def free_gib(device: Any) -> float:
    """The device's free memory. Ask before loading anything."""
    if str(device) == "cpu":
        return math.inf
    import torch

    return float(torch.cuda.mem_get_info(torch.device(device).index)[0] / 2**30)


@contextmanager
def visiting(network: Any, device: Any, home: Any) -> Iterator[None]:
    """Move a network to the GPU for one use, and then back to `home`, where it is kept. Also a decorator."""
    try:
        network.to(device)
        yield
    finally:
        network.to(home)


def encode_once(encode: Callable[..., Any]) -> Callable[..., Any]:
    """Keep the last two results: a sample's prompt, which each of its calls repeats, and the negative prompt."""
    kept: dict[str, Any] = {}

    def encoded(*args: Any, **keywords: Any) -> Any:
        key = repr((args, keywords))
        # Not lru_cache, which cannot take a list of prompts. The latest key goes last.
        kept[key] = kept.pop(key) if key in kept else encode(*args, **keywords)
        if len(kept) > 2:
            del kept[next(iter(kept))]
        return kept[key]

    return encoded


def window_starts(frames: int, step: int) -> range:
    """The first frame of each window, for a model whose windows each add `step` frames to the one they start on."""
    return range(0, max(frames - 1, 1), step)


def stretch(frame: Frame, width: int, height: int) -> Frame:
    """Resize without cropping, so that every method sees the whole view."""
    from PIL import Image

    return np.array(Image.fromarray(frame).resize((width, height), Image.Resampling.BICUBIC))


def focal_and_centre(request: Request, width: int, height: int) -> NDArray[np.float64]:
    """(fx, fy, cx, cy) in pixels of an image this size."""
    (fx, _, cx), (_, fy, cy), _ = request.intrinsics(width, height)
    return np.array([fx, fy, cx, cy])


def without_position_noise(poses: Poses) -> Poses:
    """A camera that stays within 1 mm of its start only turns. A model that rescales travel would magnify the noise."""
    steady = poses.copy()
    if np.abs(poses[:, :3, 3]).max() < 1e-3:
        steady[:, :3, 3] = 0
    return steady


def seed_everything(seed: int) -> None:
    """Seed the global generators, so that a model that draws from them does not depend on earlier samples."""
    random.seed(seed)
    np.random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def to_frames(video: Any, low: float, high: float) -> Frame:
    """Round a float tensor (frames, height, width, 3) in [low, high] to uint8. NaN is an error, not a black frame."""
    import torch

    frames = np.empty(tuple(video.shape), dtype=np.uint8)
    for index, frame in enumerate(video):
        if not torch.isfinite(frame).all():
            raise ModelError("The model returned NaN or infinite pixels. Check its checkpoint and precision.")
        frames[index] = ((frame.float() - low) * (255 / (high - low))).round().clamp(0, 255).byte().cpu().numpy()
    return frames


def trimmed(pieces: Iterable[Frame], count: int) -> Iterator[Frame]:
    """Pass on the first `count` frames, and drop the tail that a model's window adds."""
    for piece in pieces:
        if count > 0:
            yield piece[:count]
        count -= len(piece)


def text_in_source(file: Path, name: str) -> str:
    """The string literal that a script assigns to `name` or passes as that keyword. The script is not run."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.keyword):
            named = node.arg == name
        elif isinstance(node, ast.Assign):
            named = any(isinstance(target, ast.Name) and target.id == name for target in node.targets)
        else:
            continue
        if named and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str):
            return node.value.value
    raise ModelError(f"{file}: found no text for `{name}`. Check out the commit that this adapter was checked against.")


def require_matching_keys(checkpoint: object, *, missing: Iterable[str] = (), unexpected: Iterable[str] = ()) -> None:
    """Refuse a checkpoint that a non-strict loader would accept while leaving other weights in place."""
    faults = []
    if missing := sorted(missing):
        faults.append(f"it lacks: {some(missing, 3)}")
    if unexpected := sorted(unexpected):
        faults.append(f"the model has no place for: {some(unexpected, 3)}")
    if faults:
        raise ModelError(f"{checkpoint}: not this model's weights ({'; '.join(faults)}). Point at the released file.")
