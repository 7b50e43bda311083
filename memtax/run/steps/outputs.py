"""Finding the video to score among the files that a command wrote."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from memtax.core.errors import some
from memtax.machine.command import OUT_NAME
from memtax.media.animations import ANIMATION_SUFFIXES, is_animation
from memtax.media.array_files import ARRAY_SUFFIXES, holds_frames
from memtax.media.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from memtax.models.process.frames import WrongFrames


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))


def videos_in(folder: Path, frames: int) -> list[Path]:
    """Each file or folder of images that could be a rollout of so many frames. A few images are only previews."""
    files = files_in(folder)
    videos = [file for file in files if _is_video(file)]
    images = Counter(file.parent for file in files if file.suffix.lower() in IMAGE_SUFFIXES and file not in videos)
    long_enough = [parent for parent, count in images.items() if count > frames / 2]
    if videos or long_enough:
        return videos + long_enough
    return [parent for parent, count in images.items() if count > 1]


def video_to_score(folder: Path, frames: int, pattern: str | None) -> Path:
    """What `pattern` picks, or `{out}`, or else the only video, since a script may choose its own name or suffix."""
    if pattern:
        found = _matches(folder, pattern)
    elif (folder / OUT_NAME).is_file():
        found = [folder / OUT_NAME]
    else:
        # A single image or a stray array is refused by its reader, which can say what is wrong with it.
        others = [file for file in files_in(folder) if file.suffix.lower() in (*ARRAY_SUFFIXES, *IMAGE_SUFFIXES)]
        found = videos_in(folder, frames) or others[:1]
    if len(found) == 1:
        return found[0]
    if found:
        names = [_pattern_for(path, folder) for path in found]
        raise WrongFrames(
            f"its command wrote several videos: {some(names)}. "
            f'Pick one with `output` in its table, as in output = "{min(names, key=len)}".'
        )
    if pattern:
        written = some(file.relative_to(folder) for file in files_in(folder)) or "nothing"
        raise WrongFrames(f"its command wrote no file that matches output = {pattern!r}. It wrote {written}.")
    raise WrongFrames("its command ended with status 0, but wrote no video. Have it write to {out}.")


def _is_video(file: Path) -> bool:
    suffix = file.suffix.lower()
    if suffix in ARRAY_SUFFIXES:
        return holds_frames(file)
    return suffix in VIDEO_SUFFIXES or (suffix in ANIMATION_SUFFIXES and is_animation(file))


def _matches(folder: Path, pattern: str) -> list[Path]:
    """The pattern matches at any depth. Still images stand for their folder."""
    found = []
    for path in sorted(folder.rglob(pattern)):
        is_still = path.suffix.lower() in IMAGE_SUFFIXES and path.is_file() and not _is_video(path)
        if not path.name.startswith("."):
            found.append(path.parent if is_still else path)
    return list(dict.fromkeys(found))


def _pattern_for(video: Path, folder: Path) -> str:
    if video.is_dir():
        suffixes = Counter(file.suffix for file in video.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES)
        video /= f"*{max(suffixes, key=suffixes.__getitem__, default='')}"
    return str(video.relative_to(folder))
