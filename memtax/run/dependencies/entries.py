"""The entries of a video's `loaded`: all that it depends on besides its fingerprint, each with a value.

| Entry | Stands for | Its value |
| --- | --- | --- |
| `FILE` | A file that the model read or imports, or weights in the method's table | Its digest |
| `named FILE` | A file that a string names, or that the model looked for in vain | Its digest |
| `link FILE` | A link that the model resolved | A digest of its target's path |
| `names FOLDER` | A folder that it listed, or looked for in vain | A listing of its names |
| `newest FOLDER` | The same, if the model's code looks at times | The name of its newest checkpoint |
| `folder FOLDER` | One in the table or in a string, in which nothing was read or written | A listing of its files |
| `watch PATH` | A path under `watch` | A listing of its files |
| `sources .c,.cu FOLDER` | A checkout's files with these suffixes | Their digest |
| `package MODULE` | What importing it leads to | Its version and a digest of its Python files, or else its folder |
| `package MODULE FOLDER` | One that the model found elsewhere | The same |
| `variable NAME` | An environment variable | Its digest |
| `variable PREFIX_*` | All that begin so | A listing of their digests |
| `secret NAME` | The secrets in an option, or in the command | 16 bits of their digest |

`FileNames` gives the names of files and folders, and `Listings` keeps each listing under its digest.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

_OF_A_PATH = ("named", "link", "names", "newest", "folder", "watch")
_WITH_A_DETAIL = ("sources", "package")
_WITHOUT_A_PATH = ("variable", "secret")


class Entry(NamedTuple):
    kind: str
    name: str = ""
    """Of its file or folder, if it has one."""
    detail: str = ""
    """The suffixes, the module, the variable or the option."""

    @property
    def is_file(self) -> bool:
        return self.kind in ("file", "named", "link")

    @property
    def is_listing(self) -> bool:
        return self.kind in ("names", "folder", "watch") or (self.kind == "variable" and self.detail.endswith("*"))


@lru_cache(2**16)
def parse(entry: str) -> Entry:
    kind, _, rest = entry.partition(" ")
    if kind in _OF_A_PATH:
        return Entry(kind, rest)
    if kind in _WITH_A_DETAIL:
        detail, _, name = rest.partition(" ")
        return Entry(kind, name, detail)
    if kind in _WITHOUT_A_PATH:
        return Entry(kind, detail=rest)
    return Entry("file", entry)
