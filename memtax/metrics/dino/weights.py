"""Finding the DINOv2 weights that `dino` and `obj_consist` share. Only loading them imports torch."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path

from memtax.core.errors import ConfigError, InputError, MissingInput, unreadable
from memtax.core.files import sha256_of, user_path

REPOSITORY = "facebook/dinov2-base"
WEIGHTS = "model.safetensors"
_FILES = ("config.json", WEIGHTS)
FIX = f"Set MEMTAX_DINO to a folder with {' and '.join(_FILES)} from the Hugging Face repository {REPOSITORY}."


def dinov2_folder() -> Path:
    """The folder that MEMTAX_DINO names, or else the hub's cached copy, which is downloaded if need be."""
    if not find_spec("transformers"):
        raise ConfigError(
            'The metrics dino and obj_consist need the transformers package. Run `pip install "transformers>=5"`, '
            "which is memtax's extra `dino`, or leave them out of the metrics."
        )
    if not (named := os.environ.get("MEMTAX_DINO")):
        return _from_the_hub()
    folder = user_path(named).absolute()
    if lacking := [name for name in _FILES if not os.path.isfile(folder / name)]:  # noqa: PTH113 (Path's may raise)
        raise MissingInput(f"{folder}: MEMTAX_DINO names this, but there is no {lacking[0]} in it. {FIX}")
    return folder


def digest_of(folder: Path) -> str:
    """The SHA-256 of the weights."""
    path = folder / WEIGHTS
    try:
        return sha256_of(path)
    except OSError as error:
        raise unreadable(path, error) from error


def _from_the_hub() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        # The cache comes first, so that a node without a network does not wait for one.
        cached = [try_to_load_from_cache(REPOSITORY, name) for name in _FILES]
        paths = [path for path in cached if isinstance(path, str)]
        if len(paths) < len(_FILES):
            paths = [hf_hub_download(REPOSITORY, name) for name in _FILES]
    except Exception as error:  # The hub's client raises its own errors, its HTTP library's and the disk's.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"DINOv2's weights could not be downloaded ({cause}). {FIX}") from error
    return Path(paths[-1]).parent
