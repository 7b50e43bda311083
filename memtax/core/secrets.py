"""Telling API keys and passwords from settings. A secret reaches the model, and is never stored, shown or keyed.

A setting that was taken for a secret would drop out of a key, so a name such as `eos_token` alone is not enough.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

HIDDEN = "<secret>"
_SHORTEST = 4
_SERVICE = "api|access|secret|private|licen[sc]e|auth|bearer|session|refresh|hf|hub|huggingface|github|wandb|openai"
_NAME = re.compile(rf"(.*_)?(({_SERVICE})_?(key|token)(_id)?|secret|password|passwd|credentials?|authorization)")
_KNOWN_SHAPE = re.compile(
    r"\b(?:hf_[A-Za-z0-9]{30,}|sk-[\w-]{20,}|gh[pousr]_\w{30,}|AKIA[A-Z0-9]{16})\b"
    r"|(?<=Bearer )[\w.~+/=-]{8,}|(?<=://)[^/\s:@]+:[^/\s@]+(?=@)"
)
_ASSIGNED = re.compile(r"(?<![\w.-])-{0,2}([A-Za-z][\w.-]*)=['\"]?([^\s'\"&=]+=*)")
_AFTER_FLAG = re.compile(r"(?<!\S)--?([A-Za-z][\w.-]*) +['\"]?([^\s'\"-][^\s'\"]*)")


def is_secret(name: str, value: object = None) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", name).lower().strip("_")
    if value is not None and not isinstance(value, str):
        return False
    if _NAME.fullmatch(words):
        return True
    if words == "token":
        return value is None or len(value) >= 8
    looks_random = bool(value and re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{24,}", value))
    return looks_random and words.rpartition("_")[2] in ("key", "token")


def secrets_in(value: object, name: str = "") -> Iterator[str]:
    """In text, in a command's arguments, or in options at any depth."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from secrets_in(item, key)
    elif isinstance(value, list):
        for before, item in zip(["", *value], value, strict=False):
            is_flag = isinstance(before, str) and before.startswith("-") and not str(item).startswith("-")
            yield from secrets_in(item, before if is_flag else name)
    elif isinstance(value, str) and value and is_secret(name, value):
        yield value
    elif isinstance(value, str):
        yield from _KNOWN_SHAPE.findall(value)
        yield from (text for key, text in _ASSIGNED.findall(value) + _AFTER_FLAG.findall(value) if is_secret(key, text))


def real_secrets_in(value: object) -> list[str]:
    """The longest first. A placeholder or a variable only stands for one."""
    found = (text for text in secrets_in(value) if len(text) >= _SHORTEST and text[0] not in "{$" and text != HIDDEN)
    return sorted(set(found), key=len, reverse=True)


def hide(value: Any, secrets: Iterable[str] | None = None) -> Any:
    """Text or a JSON value, without these secrets, or else those that are found in it."""
    secrets = real_secrets_in(value) if secrets is None else list(secrets)
    if not secrets:
        return value
    if isinstance(value, Mapping):
        return {key: hide(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [hide(item, secrets) for item in value]
    if isinstance(value, str):
        for secret in secrets:
            # Not within a longer word: a short password may be a part of any.
            value = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", HIDDEN, value)
    return value
