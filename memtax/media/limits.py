"""Limits on pictures and videos, far above real use. They stop a wrong file before it takes the machine's memory."""

from __future__ import annotations

import stat
from pathlib import Path

from memtax.core.errors import InputError, MissingInput, unreadable

MAX_PIXELS = 8192 * 8192
MAX_SIDE = 16_384
MAX_FRAMES = 100_000
MAX_IMAGE_BYTES = 2**30
MAX_VIDEO_BYTES = 64 * 2**30

PICKLE_SUFFIXES = (".pt", ".pth", ".pkl")
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar")


def check_file(path: Path, most_bytes: int) -> None:
    """Refuse all but an ordinary file of a plausible size. Opening a pipe, for one, would wait for ever."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise MissingInput(f"{path}: no such file. Check the path, and the target if it is a link.") from None
    except OSError as error:
        raise unreadable(path, error) from error
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path}: not an ordinary file. Name a video or an image on disk.")
    if not status.st_size:
        raise InputError(f"{path}: the file is empty. Copy or generate it again.")
    if status.st_size > most_bytes:
        raise InputError(
            f"{path}: {status.st_size:,} bytes is past the limit of {most_bytes // 2**30} GiB. "
            "Check that it is the right file."
        )


def check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise too_large(path, f"{width}×{height}")


def check_count(path: Path, frames: int) -> None:
    if frames > MAX_FRAMES:
        raise InputError(f"{path}: has more than the limit of {MAX_FRAMES:,} frames. Cut out the clip to score.")


def too_large(path: Path, size: str) -> InputError:
    return InputError(
        f"{path}: {size} is past the limit of {MAX_PIXELS:,} pixels a frame and {MAX_SIDE:,} a side. Scale it down."
    )


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path}: truncated or damaged: {cause}. Copy or generate it again.")


def wrong_kind(path: Path, head: bytes, wanted: str) -> InputError:
    """For a file that starts with `head`, which no accepted format does."""
    if head.startswith(b"version http"):
        return InputError(f"{path}: a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository.")
    if path.suffix.lower() in PICKLE_SUFFIXES:
        return InputError(
            f"{path}: a PyTorch or pickle file, which memtax does not open. Save the frames as uint8 with "
            '`numpy.save("video.npy", frames.cpu().numpy())`, or give the tensor to `memtax.score`.'
        )
    if path.suffix.lower() in ARCHIVE_SUFFIXES:
        return InputError(f"{path}: an archive. Unpack it, and name the video or the folder of frames.")
    return InputError(f"{path}: not {wanted}, or its start is damaged. Convert it to one of these, or copy it again.")
