"""Telling API keys and passwords from settings. A secret reaches the model, and is never stored or shown.

A setting that is taken for a secret only makes memtax ask when it changes, so the test is generous.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from memtax.core.text import texts_in

HIDDEN = "<secret>"
COMMAND = "the command"
"""In place of an option's name, for the secrets in a command's arguments."""
_SHORTEST = 4
_SHORTEST_RANDOM = 8
"""A shorter number is a count, and a shorter value of a variable is too common a word to hide."""
_SHORTEST_UNIQUE = 12
"""A longer secret is hidden even within a word, as after the %3D of a URL."""
_SURE_NAME = re.compile(
    r".*(secret|passw(or)?d|passphrase|credential|authorization|api_?key|(access|auth|hf)_?token).*"
)
_LIKELY_NAME = re.compile(
    r"(.*_|access|auth|private|subscription)?(key|token)s?(_id|_value|_?\d+)?"
    r"|(.*_)?(auth|bearer|cookie|pass|pwd|pat|sig|signature|dsn|webhook)"
)
_KNOWN_SHAPE = re.compile(
    r"\b(?:hf_[A-Za-z0-9]{30,}|sk-[\w-]{20,}|gh[pousr]_\w{30,}|AKIA[A-Z0-9]{16})\b"
    r"|(?<=Bearer )[\w.~+/=-]{8,}|(?<=://)(?:[^/\s:@]+:[^/\s@]+|[\w-]{16,})(?=@)"
)
_NAMED_VALUES = (
    re.compile(r"(?<![\w.-])-{0,2}([A-Za-z][\w.-]*)(?:=| += +)['\"]?([^\s'\"&=]+=*)"),
    re.compile(r"(?<!\S)--?([A-Za-z][\w.-]*) +['\"]?([^\s'\"-][^\s'\"]*)"),
    re.compile(r"(?<![\w.-])-{0,2}([A-Za-z][\w.-]*)[= ]['\"]([^'\"\n]+)['\"]"),
    # A header, or a key of JSON or YAML. "Bearer" and its like come before the secret itself.
    re.compile(r"(?<![\w.-])([A-Za-z][\w-]*)['\"]?: *['\"]?(?:(?:Bearer|Basic|Key|Token) +)?([^\s'\",]+)"),
)


def is_secret(name: str, value: str) -> bool:
    words = _snake_case(name)
    if words in ("u", "user") and ":" in value:
        return True
    is_count = value.isdigit() and len(value) < _SHORTEST_RANDOM and "pass" not in words
    return (is_surely_secret(name, value) or bool(_LIKELY_NAME.fullmatch(words))) and not is_count


def is_surely_secret(name: str, value: str) -> bool:
    return bool(_SURE_NAME.fullmatch(_snake_case(name)) or _KNOWN_SHAPE.fullmatch(value))


def has_a_literal_secret(text: str, *, is_code: bool) -> bool:
    """Whether a file surely spells a secret out. `api_key = os.environ["API_KEY"]` does not, nor unquoted code."""
    quote = "['\"]" if is_code else "['\"]?"
    settings = re.findall(rf"""\b(\w+)['"]? *[=:] *{quote}([^'"\s]{{{_SHORTEST_RANDOM},}})""", text)
    values = [value for name, value in settings if is_surely_secret(name, value)]
    return bool(_KNOWN_SHAPE.search(text)) or any(not re.fullmatch(r"[A-Z_]+|.*[{$].*", value) for value in values)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", name).lower().strip("_")


def secrets_in(value: object, name: str = "") -> Iterator[str]:
    """All that looks like a secret in text, in a command's arguments, or in options at any depth."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from secrets_in(item, name if is_secret(name, "") else key)
    elif isinstance(value, list):
        for before, item in zip(["", *value], value, strict=False):
            is_flag = isinstance(before, str) and re.fullmatch(r"-[\w.-]+", before) and not str(item).startswith("-")
            yield from secrets_in(item, before if is_flag else name)
    elif isinstance(value, str):
        if is_secret(name, value):
            yield value
        yield from _KNOWN_SHAPE.findall(value)
        for pattern in _NAMED_VALUES:
            yield from (text for key, text in pattern.findall(value) if is_secret(key, text))


def real_secrets_in(value: object) -> list[str]:
    """The secrets in a value, longest first, without placeholders and variables that only stand for one."""
    texts = (text for text in secrets_in(value) if len(text) >= _SHORTEST and HIDDEN not in text)
    return longest_first(text for text in texts if not re.fullmatch(r"\{\w+\}|\$\{?[A-Z_][A-Z0-9_]*\}?|\$\(.*", text))


def secrets_in_the_environment() -> list[str]:
    texts = real_secrets_in(dict(os.environ))
    return [text for text in texts if len(text) >= _SHORTEST_RANDOM and not os.path.exists(text)]  # noqa: PTH110


def longest_first(secrets: Iterable[str]) -> list[str]:
    """The order in which to hide them, since one may hold another."""
    return sorted(set(secrets), key=lambda text: (-len(text), text))


def short_digest(secrets: Sequence[str]) -> str:
    """16 bits: enough to notice a change, and too few to confirm a guess."""
    return "secret:" + hashlib.sha256(json.dumps(list(secrets)).encode()).hexdigest()[:4]


def short_digests(options: Mapping[str, object], command: list[str] | None) -> dict[str, str]:
    """A digest of what `hide` takes out of each option, and out of the command.

    The secrets of all settings are looked for in each, since one setting's secret may be a plain word in another.
    """
    secrets = real_secrets_in([options, command])
    if not secrets:
        return {}
    pattern, digests = _any_of(secrets), {}
    for name, value in [*options.items(), (COMMAND, command)]:
        if hidden := [secret for text in texts_in(value) for secret in pattern.findall(text)]:
            digests[name] = short_digest(hidden)
    return digests


def _any_of(secrets: Iterable[str]) -> re.Pattern[str]:
    """A short password may be a part of any word, so it must stand alone."""
    alone = r"(?<![A-Za-z0-9]){}(?![A-Za-z0-9])"
    patterns = (("{}" if len(text) >= _SHORTEST_UNIQUE else alone).format(re.escape(text)) for text in secrets)
    return re.compile("|".join(patterns))


def hide(value: Any, secrets: Iterable[str] | None = None) -> Any:
    """Text or a JSON value, without these secrets, or else those that are found in it."""
    secrets = real_secrets_in(value) if secrets is None else list(secrets)
    if not secrets:
        return value
    if isinstance(value, Mapping):
        return {key: hide(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [hide(item, secrets) for item in value]
    return _any_of(secrets).sub(HIDDEN, value) if isinstance(value, str) else value
