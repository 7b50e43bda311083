"""What stored format 1 spells differently. Never edit these texts: they are what 0.1.0 wrote."""

from __future__ import annotations

from collections.abc import Mapping

_CODES = {
    "both sides stretched to 640x352, Pillow bicubic": "640x352 bicubic",
    "RGB, 7x7 uniform window, sample covariance, border dropped (scikit-image's default)": "rgb-uniform",
    "at most 100 dB": "100",
    "the video's long side to at most 640, the reference to the video's size, OpenCV INTER_AREA": (
        "long-side-640 opencv-area"
    ),
    "grey, 11x11 Gaussian window of sigma 1.5, population covariance, border reflected": "memobench",
    "99 dB for equal frames": "99 if equal",
    "AlexNet, version 0.1": "alex-0.1",
}


def as_codes(definition: Mapping[str, str]) -> dict[str, str]:
    """A scoring definition, with format 1's sentences as the codes that stand for them."""
    return {name: _CODES.get(value, value) for name, value in definition.items()}


def as_words(definition: Mapping[str, str]) -> dict[str, str]:
    """The reverse. Results and `memtax score --json` keep these sentences, which programs may read."""
    words = {code: sentence for sentence, code in _CODES.items()}
    return {name: words.get(value, value) for name, value in definition.items()}


def as_named_today(fact: str, value: str) -> str:
    """A value of a result's environment. 0.1.0 had other names for two attention kernels."""
    renamed = {"torch": "torch sdpa", "flash-attn": "flash-attn 2"}
    return renamed.get(value, value) if fact == "model attention" else value
