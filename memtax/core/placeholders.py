"""The placeholders in a `command`. A name in braces is one, `{{name}}` is the text `{name}`, and other braces stay."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping

OUTPUTS = ("out", "out_dir")
INPUT_FILES = ("image", "prompt_file", "poses", "world_to_camera", "realestate10k", "intrinsics")
FACTS = ("prompt", "seed", "frames", "width", "height", "hfov", "vfov", "sample", "task", "gpus")
BUILT_IN = (*INPUT_FILES, *FACTS, *OUTPUTS)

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
