"""Still images and animations, read as upright 8-bit RGB."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from memtax.core.errors import InputError, unreadable
from memtax.core.files import atomic
from memtax.core.protocol import Frame
from memtax.media import limits
from memtax.media.animations import count_animation

# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF")
_PNG_METADATA = (b"eXIf", b"Raw profile type", b"XML:com.adobe.xmp")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class _WholeFile(io.BufferedReader):
    """Raises at its end. Pillow pads a short file with black once any code has set LOAD_TRUNCATED_IMAGES."""

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        if size and not data:
            raise OSError("it ends early")
        return data


def read_image(path: Path) -> Frame:
    """The image as a viewer turns it. Alpha is dropped, grey is repeated, and 16 bits keep their high byte."""
    with _opened(path) as file:
        _check(path, file)
        return _decode(path, Image.open(file, formats=_FORMATS))


def read_animation(path: Path) -> Iterator[Frame]:
    """The frames of an animated WebP or PNG, each as a viewer composes it."""
    count = count_animation(path)
    with _opened(path) as file:
        image = Image.open(file, formats=_FORMATS)
        limits.check_size(path, *image.size)
        image.verify()
        image = Image.open(file, formats=_FORMATS)
        # A PNG may start with a picture for viewers that cannot play it.
        first = int(image.info.get("default_image", False))
        for index in range(first, first + count):
            image.seek(index)
            yield _decode(path, image)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """The file, with whatever Pillow makes of it turned into a message."""
    limits.check_file(path, limits.MAX_IMAGE_BYTES)
    try:
        file = _WholeFile(io.FileIO(path))
    except OSError as error:
        raise unreadable(path, error) from error
    with file:
        try:
            yield file
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            raise limits.too_large(path, str(error).partition(" exceeds")[0].lower()) from None
        except UnidentifiedImageError:
            file.seek(0)
            raise limits.wrong_kind(path, file.read(12), "a PNG, JPEG, WebP, BMP or TIFF image") from None
        except (OSError, SyntaxError, ValueError, TypeError, EOFError, IndexError, struct.error) as error:
            raise limits.damaged(path, error) from error


def _check(path: Path, file: BinaryIO) -> None:
    """Refuse what should not be decoded, and damage that Pillow's decoders would pass over."""
    image = Image.open(file, formats=_FORMATS)
    limits.check_size(path, *image.size)
    # An MPO is a camera's JPEG, and its further pictures are previews.
    if image.format in ("JPEG", "MPO"):
        if b"\xff\xd9" not in file.read():
            raise limits.damaged(path, "its end marker is missing")
    elif getattr(image, "is_animated", False):
        raise InputError(
            f"{path}: holds several pictures, where one is wanted. An animated WebP or PNG can be named as the video "
            "itself. Otherwise save one file for each frame."
        )
    image.verify()


def _decode(path: Path, image: Image.Image) -> Frame:
    # Loading comes first: it turns a TIFF upright and removes its tag.
    image.load()
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    if orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[orientation])
    if image.mode in ("I", "F"):
        raise InputError(f"{path}: its pixels are signed or 32-bit, so their range is unknown. Save 8 or 16 bits.")
    if image.mode.startswith("I;16"):
        # Pillow's own conversion clips these at 255.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def image_size(path: Path) -> tuple[int, int]:
    """(width, height) of the upright image. It is decoded only where its header cannot tell."""
    with _opened(path) as file:
        _check(path, file)
        image = Image.open(file, formats=_FORMATS)
        file.seek(0)
        # Pillow finds a PNG's orientation, and applies a TIFF's, only as it decodes.
        if image.format == "PNG" and not any(map(file.read().__contains__, _PNG_METADATA)):
            return image.size
        if image.format not in ("PNG", "TIFF"):
            turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return (image.height, image.width) if turned else image.size
    height, width, _ = read_image(path).shape
    return width, height


def write_image(path: Path, frame: Frame) -> None:
    """Write a PNG, whole or not at all."""
    with atomic(path) as partial:
        Image.fromarray(frame).save(partial, "PNG")


def resize(frame: Frame, width: int, height: int) -> Frame:
    """Stretch with Pillow's bicubic filter. A frame that has the size already is returned as it is."""
    if frame.shape[:2] == (height, width):
        return frame
    return np.array(Image.fromarray(frame).resize((width, height), Image.Resampling.BICUBIC))
