"""MemoBench's splits and clip ids."""

from __future__ import annotations

import re
import unicodedata

SPLIT_FOLDERS = {"synthetic": ("Synthetic_processed", "Synthetic"), "real": ("Real_Raw", "Real")}


def clip_id(mode: str, text: str) -> str | None:
    """The id that a name or a cell stands for: `007` for 7, 7.0 and real_007, or `Barnyard_001` for Barnyard_1."""
    scene = "(?:real_)?()" if mode == "real" else "(?!real_[0-9]+$)(.+_)"
    text = unicodedata.normalize("NFKC", text).strip()
    match = re.fullmatch(rf"'?{scene}'?([0-9]{{1,9}})(?:[.,]0*)?", text, re.IGNORECASE)
    return f"{match[1]}{int(match[2]):03d}" if match else None


def clip_key(mode: str, text: str) -> str | None:
    """Equal for all spellings of one clip. MemoBench itself has both ZenGarden and Zen_Garden."""
    clip = clip_id(mode, text)
    if clip is None:
        return None
    scene, _, number = clip.rpartition("_")
    return re.sub(r"[\W_]", "", scene.casefold()) + "_" + number
