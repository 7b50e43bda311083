"""Notes which of the user's files a model reads, as it reads them, in a read log in the model's folder.

It runs in every Python that a model starts, so it needs only Python 3.8, and imports no part of memtax. Its scope is:

- `homes`: the folders of the project, the adapter and the checkout.
- `own`: other paths that are the user's, wherever they lie.
- `data`: the paths under which any file counts. Elsewhere only code does, since the rest may be logs.
- `foreign`: folders in which nothing counts.
"""

# This runs as any Python starts, where pathlib would be one more import.
# ruff: noqa: PTH100, PTH112, PTH113, PTH116, PTH118, PTH119, PTH120, PTH122, PTH123, PTH208

from __future__ import annotations

import atexit
import hashlib
import json
import os
import stat
import sys
import threading
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from typing import Any

FOLDER_VARIABLE = "MEMTAX_MODEL_FOLDER"
SCOPE = "scope.json"
READ_LOG = "reads.jsonl"
VERSIONED = ("numpy", "torch", "diffusers", "transformers")

_CACHE_VARIABLES = (
    "XDG_CACHE_HOME",
    "HF_HOME",
    "HF_MODULES_CACHE",
    "TORCH_HOME",
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
)
_LARGE_BYTES = 2**20


def stamp_of(status: os.stat_result) -> str:
    """It changes with any write, also one that puts the content and the modification time back."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def versions() -> dict[str, str]:
    """Those of Python, and of the libraries that have been imported so far."""
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in VERSIONED}
    return {"python": sys.version.split()[0], **{name: str(version) for name, version in found.items() if version}}


def note(folder: str, entry: dict[str, Any]) -> None:
    with open(os.path.join(folder, READ_LOG), "ab", buffering=0) as read_log:
        read_log.write(json.dumps(entry).encode() + b"\n")


def start(folder: str | None) -> None:
    """Start in this process, unless that has been done."""
    cached = SourceFileLoader.get_code
    if not folder or hasattr(cached, "traced"):
        return
    tracer = _Tracer(folder)

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        # Bytecode passes for current after an edit that keeps the size within one second, or keeps the times.
        path = loader.get_filename(name)
        if tracer.is_library(_absolute(path)):
            return cached(loader, name)
        return loader.source_to_code(loader.get_data(path), path)

    vars(get_code)["traced"] = True
    setattr(SourceFileLoader, "get_code", get_code)  # noqa: B010 (mypy refuses the assignment)
    sys.addaudithook(tracer.hear)
    atexit.register(tracer.note_versions)


class _Tracer:
    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, SCOPE), "rb") as file:
            scope = {kind: _spellings(paths) for kind, paths in json.load(file).items()}
        caches = [os.environ[name] for name in _CACHE_VARIABLES if os.environ.get(name)]
        self._folder = folder
        self._homes, self._own, self._data = scope["homes"], scope["own"] | scope["data"], scope["data"]
        self._above_homes = {parent for home in self._homes for parent in _upwards(home)}
        self._foreign = scope["foreign"] | _spellings([os.path.dirname(os.__file__), *caches])
        self._noted: dict[str, dict[str, Any]] = {}
        self._thread = threading.local()

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "os.rename", "import") or getattr(self._thread, "busy", False):
            return
        self._thread.busy = True
        try:
            if event == "os.rename":
                self._see(arguments[1], written=True)
            elif event == "import":
                self._see(arguments[1], extension=True)
            # A traceback or a warning reads source through tokenize, only to show it.
            elif getattr(sys._getframe().f_back, "f_globals", {}).get("__name__") != "tokenize":
                path, mode, flags = arguments
                self._see(path, written=bool(flags & (os.O_WRONLY | os.O_RDWR) or set(mode or "") & set("wax+")))
        finally:
            self._thread.busy = False

    def _see(self, name: Any, *, written: bool = False, extension: bool = False) -> None:
        if not isinstance(name, (str, bytes, os.PathLike)):
            return
        try:
            path = _absolute(os.fsdecode(name))
            in_data = not self._data.isdisjoint(_upwards(path))
            # A checkout's compiled modules count by their source, so that building them again changes nothing.
            counts = not in_data if extension else in_data or path.endswith(".py")
            if not counts or self.is_library(path):
                return
            entry = {"written": path} if written else _version(path)
        except (OSError, ValueError):
            return  # The model's own call is about to fail in the same way.
        if entry and entry != self._noted.get(path):
            self._noted[path] = entry
            note(self._folder, entry)

    def is_library(self, path: str) -> bool:
        """The nearest folder that tells either way decides."""
        at_home = not self._homes.isdisjoint(_upwards(path))
        for place in _upwards(path):
            name = os.path.basename(place)
            if place in self._homes:
                return False
            if place in self._foreign or name in ("site-packages", "dist-packages", "__pycache__"):
                return True
            if place in self._own or place in self._above_homes:
                return False
            if name.startswith((".", "torchinductor_")) or (not at_home and _is_versioned(place)):
                return True
            if place in sys.path and os.path.isdir(place) and any(n.endswith(".dist-info") for n in os.listdir(place)):
                return True
        return False

    def note_versions(self) -> None:
        if len(found := versions()) > 1 and os.path.isdir(self._folder):
            note(self._folder, {"versions": found})


def _version(path: str) -> dict[str, Any] | None:
    status, digest = os.stat(path), None
    if not stat.S_ISREG(status.st_mode):
        return None
    # memtax keeps a cache of the digests of weights.
    if status.st_size <= _LARGE_BYTES or path.endswith(".py"):
        with open(path, "rb") as file:
            digest = "sha256:" + hashlib.sha256(file.read()).hexdigest()
    return {"path": path, "stamp": stamp_of(status), "digest": digest, "changed_ns": status.st_ctime_ns}


def _is_versioned(place: str) -> bool:
    name, suffix = os.path.splitext(os.path.basename(place))
    return name in VERSIONED and (suffix == ".py" or os.path.isfile(os.path.join(place, "__init__.py")))


def _absolute(path: str) -> str:
    """Links stay, so that one that is pointed elsewhere is seen. Only `..` needs those before it resolved."""
    before, dots, after = (os.sep + path).rpartition(f"{os.sep}..{os.sep}")
    return os.path.abspath(os.path.join(os.path.realpath((before + dots)[1:]), after) if dots else path)


def _spellings(paths: list[str]) -> set[str]:
    return {spell(path) for path in paths for spell in (_absolute, os.path.realpath)}


def _upwards(path: str) -> Iterator[str]:
    while path != (parent := os.path.dirname(path)):
        yield path
        path = parent
