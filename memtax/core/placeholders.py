"""The placeholders in a `command`. A name in braces is one, `{{name}}` is the text `{name}`, and other braces stay."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping

OUTPUTS = ("out", "out_dir")
RESERVED = (
    *("image", "prompt_file", "poses", "world_to_camera", "realestate10k", "intrinsics"),
    *("prompt", "seed", "frames", "width", "height", "hfov", "vfov", "sample", "task", "gpus"),
    *OUTPUTS,
)
"""No option may have one of these names."""
BUILT_IN = (*RESERVED, "poses_json", "keys", "context", "context_poses", "port", "devices", "config_dir")
"""Scripts often have a `context` or a `port` of their own, so an option takes the place of the rest."""

_NAME = r"[^\W\d][\w.-]*"
_PLACEHOLDER = re.compile(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}")


def names_in(arguments: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name for argument in arguments for _, name in _PLACEHOLDER.findall(argument) if name))


def fill(argument: str, values: Mapping[str, object]) -> str:
    """In one pass, so braces in a value stay. A value that is not text is written as JSON."""

    def text(found: re.Match[str]) -> str:
        value = found[1] or values[found[2]]
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return _PLACEHOLDER.sub(text, argument)


def starts_with_placeholder(argument: str) -> bool:
    """As in `{name}`, `--flag={name}` and `{name}/file`, but not in `runs/{name}` or in a line for a shell."""
    return bool(re.fullmatch(rf"([^\s=]+=)?\{{{_NAME}\}}([/:][^\s{{]*)?", argument))
