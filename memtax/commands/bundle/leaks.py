"""The last look at a bundle. What memtax writes is clean, but a copied file may hold anything."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from memtax.commands.bundle.contents import Contents
from memtax.core.errors import InputError
from memtax.core.secrets import has_a_literal_secret, is_surely_secret
from memtax.core.text import MAX_TEXT_BYTES, texts_in
from memtax.run.context import Context
from memtax.run.dependencies.ignore import Ignore
from memtax.run.dependencies.metric_files import is_users
from memtax.run.spec.method import Method
from memtax.run.steps.logs import secrets_of

_SHORTEST = 8
"""Fewer bytes turn up in a video by chance."""
_PATH = re.compile(r"(?<![\w./:}])(?:/[\w.@+-]+){2,}")


def refuse_leaks(contents: Contents, context: Context) -> None:
    project, out = context.file.parent, context.config.out
    folders = (project, project.resolve(), out, Path.home())
    known = {f"{folder}/": f"the absolute path {folder}" for folder in folders}
    known |= {secret: "a secret" for method in context.methods.values() for secret in _secrets(method)}
    known_bytes = {os.fsencode(text): what for text, what in known.items() if len(text) >= _SHORTEST}
    ignore = Ignore(project, out)
    for file in sorted(contents.folder.rglob("*")):
        if file.is_file() and file.stat().st_size and (leak := next(_leaks_in(file, known_bytes, ignore), None)):
            where = contents.sources.get(file, f"The bundle's {file.relative_to(contents.folder)}")
            raise InputError(
                f"{where} holds {leak}, so no bundle was written. Take it out: a path can start at the config, and "
                "a secret can come from the environment. Then run `pytest benchmarks`, and this command again."
            )


def _secrets(method: Method) -> list[str]:
    """Elsewhere, memtax takes `cond_key = "reference"` for a secret at no cost. Here that would refuse a clean run."""
    swept = list(texts_in(method.sweep.values)) if method.sweep else []
    sure = [value for name, value in method.options.items() if isinstance(value, str) and is_surely_secret(name, value)]
    return sure + [text for text in secrets_of(method) if re.search("[0-9]", text) and text not in swept]


def _leaks_in(file: Path, known: Mapping[bytes, str], ignore: Ignore) -> Iterator[str]:
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
        found = [what for text, what in known.items() if content.find(text) >= 0]
        is_text = len(content) <= MAX_TEXT_BYTES and content.find(b"\0") < 0
        text = content[:].decode(errors="replace") if is_text else ""
    yield from found
    if has_a_literal_secret(text, is_code=file.suffix == ".py"):
        yield "a secret"
    for path in _PATH.findall(text):
        # A route such as /v1/models is no file's path.
        is_a_path = Path(path).suffix or Path(*Path(path).parts[:2]).exists()
        if is_a_path and is_users(path, ignore):
            yield f"the absolute path {path}"
