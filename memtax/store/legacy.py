"""Older stored formats, which are upgraded as they are read. `run.reuse.older` does what needs a model's files.

Never edit these texts: they are what earlier releases wrote.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

from memtax.core.records import Record
from memtax.core.secrets import HIDDEN, short_digests
from memtax.store.values import context_length, words_of_command

FORMER_GAIN = "revisit_gain_"
"""Saved runs of formats 2 and 3 have a gain for each metric: this, and then the metric's name."""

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

# 0.1.0 keyed a built-in adapter by the bytes of its files. These are revision 1 of the six baselines and of the toys.
_BUILT_IN_CODE = (
    "sha256:e62552e4ddea654276c9ff2a542c1382c52b7010c8a1af826b47340595d7a3a9",
    "sha256:32a59ba99e0e3e047b5e1cf7f4c4e4bd6e3e5e1be48d513d94e8621de96a2fac",
    "sha256:3385226ffc0d087cafd993225e6d6c7af5dee4fdf104c534335c4ef458410b10",
    "sha256:ce81e13237fcf026b89ce69ec4f42e4434fe1c2cb38340a37d1221f954408fb4",
    "sha256:cdd2316bb8257811051601b64e3539b01d80a0e69ab8f727568db86011b5d82e",
    "sha256:9764a3ad1efbeccadaeb4d1b157c8215ff76e832205bf74f9e5e6d1f923c7e7a",
    "sha256:4c06841acb4747af162efab1243c6a272a4b9db55cef632d696440fc1fbdeed2",
)

_RENAMED_FACTS = {
    ("model attention", "torch"): "torch sdpa",
    ("model attention", "flash-attn"): "flash-attn 2",
    ("model placement", "on the card"): "on the GPU",
}
_NO_LONGER_KEYED = ("upstream commit", "upstream source", "lossless")


class EarlierPart(Record):
    """A part of today's fingerprint, as rules 1 and 2 would have written it. They did not read some of its files."""

    then: str
    unseen_until: float
    """When the last of those files was written."""


def upgraded_fingerprint(
    stored: Mapping[str, str],
    today: Mapping[str, str],
    earlier_parts: Mapping[str, EarlierPart],
    defaults: Mapping[str, Any],
    placement: Collection[str],
    made_at: float | None,
) -> dict[str, str]:
    """A fingerprint of an earlier key rule, as today's rule would have written it for a video made at that time."""
    parts = {}
    for name, value in stored.items():
        earlier, option = earlier_parts.get(name), name.removeprefix("option ")
        is_value = option in defaults and not value.startswith("sha256:")
        if name in _NO_LONGER_KEYED or (is_value and (option in placement or json.loads(value) == defaults[option])):
            continue
        if name == "adapter code" and value in _BUILT_IN_CODE:
            parts["adapter revision"] = "1"
        elif earlier and earlier.then == value and (made_at is None or earlier.unseen_until <= made_at):
            parts[name] = today[name]
        else:
            parts[name] = value
    return parts


def checkout_of(fingerprint: Mapping[str, str]) -> dict[str, str]:
    """Earlier rules keyed all of a checkout's source files, not those that were read. As an entry of `loaded`."""
    if "upstream source" not in fingerprint:
        return {}
    return {"sources .py,.yaml,.yml,.c,.cc,.cpp,.cu,.cuh,.h,.hpp repo:": fingerprint["upstream source"]}


def with_secrets_noted(record: Any) -> Any:
    """An earlier release stored, and keyed, values that now pass for secrets. They go on counting once hidden."""
    method = record.get("method") if isinstance(record, dict) else None
    if not isinstance(method, dict) or record.get("format_version") not in (1, 2, 3):
        return record
    options, command = method.get("options", {}), words_of_command(method.get("adapter"))
    if not isinstance(options, dict) or not isinstance(record.get("loaded", {}), dict):
        return record
    in_full = {name: value for name, value in options.items() if HIDDEN not in str(value)}
    digests = short_digests(in_full, None if HIDDEN in str(command) else command)
    return record | {
        "loaded": record.get("loaded", {}) | {f"secret {name}": digest for name, digest in digests.items()}
    }


def frames_once_played(scored_inputs: Mapping[str, str]) -> str:
    """Format 3 knew a ground truth by its whole clip, and noted apart which of its frames were played."""
    first = max(context_length(scored_inputs) - 1, 0)
    return (f", from frame {first}" if first else "") + (", and back" if "cycle" in scored_inputs else "")


def as_codes(definition: Mapping[str, str]) -> dict[str, str]:
    """A scoring definition, with format 1's sentences as the codes that stand for them."""
    return {name: _CODES.get(value, value) for name, value in definition.items()}


def rename_facts(environment: dict[str, str], format_version: int) -> None:
    """In place: give today's words to the facts of a model's environment that an earlier release worded differently."""
    if format_version < 4:
        for (fact, then), now in _RENAMED_FACTS.items():
            if environment.get(fact) == then:
                environment[fact] = now
