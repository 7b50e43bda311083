"""Still images, read as upright 8-bit RGB."""

from __future__ import annotations

from pathlib import Path

import imageio.v3 as iio
import numpy as np
from PIL import Image, ImageOps

from memtax.errors import InputError
from memtax.files import atomic
from memtax.media import limits
from memtax.media.folders import IMAGE_SUFFIXES
from memtax.protocol import Frame

__all__ = ["IMAGE_SUFFIXES", "image_size", "read_image", "resize", "write_image"]


def read_image(path: Path) -> Frame:
    limits.check_file(path, limits.MAX_IMAGE_BYTES)
    try:
        with Image.open(path) as image:
            return np.array(ImageOps.exif_transpose(image).convert("RGB"))
    except OSError as error:
        raise InputError(f"{path}: damaged ({error}).") from error


def image_size(path: Path) -> tuple[int, int]:
    return read_image(path).shape[1::-1]


def write_image(path: Path, frame: Frame) -> None:
    """Write a PNG, whole or not at all."""
    with atomic(path) as partial:
        partial.write_bytes(iio.imwrite("<bytes>", frame, plugin="pillow", extension=".png"))


def resize(frame: Frame, width: int, height: int) -> Frame:
    """Stretch with Pillow's bicubic filter. A frame that has the size already is returned as it is."""
    if frame.shape[:2] == (height, width):
        return frame
    return np.array(Image.fromarray(frame).resize((width, height), Image.Resampling.BICUBIC))
