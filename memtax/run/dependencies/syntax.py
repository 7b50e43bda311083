"""A second digest for code and configs, which leaves out comments and formatting."""

from __future__ import annotations

import ast
import json
import shlex
import tomllib
import warnings
from pathlib import Path

from memtax.store.digests import key_of


def syntax_digest(file: Path, content: bytes) -> str | None:
    """None if the file does not parse. It may differ between versions of Python, so the bytes' digest stays too."""
    try:
        return "syntax:" + key_of(_syntax(file, content))[-32:]
    except (SyntaxError, ValueError, RecursionError):
        return None


def _syntax(file: Path, content: bytes) -> str:
    if file.suffix == ".py":
        with warnings.catch_warnings(action="ignore"):
            return ast.dump(ast.parse(content))
    if file.suffix == ".json":
        return repr(json.loads(content))
    if file.suffix == ".toml":
        return repr(tomllib.loads(content.decode()))
    if file.suffix in (".yaml", ".yml"):
        return _yaml(content)
    return _shell(content.decode())


def _yaml(content: bytes) -> str:
    """Its events, so that no tag is acted on. Hydra reads a first comment such as `# @package _global_`."""
    import yaml

    directives = [line for line in content.splitlines() if line.lstrip(b"# ").startswith(b"@")]
    try:
        return repr([directives, *yaml.parse(content, getattr(yaml, "CBaseLoader", yaml.BaseLoader))])
    except yaml.YAMLError as error:
        raise ValueError(error) from error


def _shell(text: str) -> str:
    """Without its blank lines and lines of comment. Within a quotation or a here-document, those are text."""
    if "<<" in text:
        raise ValueError("it has a here-document")
    lines: list[str] = []
    for line in text.split("\n"):
        is_comment = line.lstrip()[:1] in ("", "#") and not line.startswith("#!")
        if not is_comment or (lines and lines[-1].endswith("\\")):
            shlex.split(line.removesuffix("\\"), comments=True)  # Raises if a quotation runs on.
            lines.append(line)
    return "\n".join(lines)
