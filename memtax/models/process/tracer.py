"""Notes what a model reads, as it reads it, in a read log in the model's folder.

It sees files, folder listings, environment variables and imported packages. It runs in every Python that a model
starts, so it needs only Python 3.8, and imports no part of memtax.
"""

# This runs as any Python starts, where pathlib would be one more import.
# ruff: noqa: PTH100, PTH110, PTH112, PTH113, PTH116, PTH118, PTH119, PTH120, PTH122, PTH123, PTH208

from __future__ import annotations

import atexit
import hashlib
import json
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import ExtensionFileLoader, SourceFileLoader
from types import FrameType, ModuleType
from typing import Any

FOLDER_VARIABLE = "MEMTAX_MODEL_FOLDER"
SCOPE = "scope.json"
READ_LOG = "reads.jsonl"
VERSIONED = ("numpy", "torch", "diffusers", "transformers")
WEIGHTS_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".gguf", ".onnx", ".npz", ".npy")
CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".toml")
LARGE_BYTES = 2**20
ALL_VARIABLES = "*"

_CACHE_VARIABLES = (
    "XDG_CACHE_HOME",
    "HF_HOME",
    "HF_MODULES_CACHE",
    "TORCH_HOME",
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
)
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr", "/lib", "/lib64", "/bin", "/run", "/var/lib", "/var/cache")
_INSTALLED = ("site-packages", "dist-packages", "__pycache__")
_CREDENTIALS = ("token", "stored_tokens", "credentials", "secret", "secrets", "api_key", "apikey", "hf_token")
_IMPORT_SYSTEM = ("importlib", "_frozen_importlib", "pkgutil", "pkg_resources", "zipimport")
# Compiled functions that open files without Python's `open`, and whether each writes.
_COMPILED = {
    "safetensors._safetensors_rust": {"safe_open": False, "serialize_file": True},
    "torch._C": {"PyTorchFileReader": False, "PyTorchFileWriter": True},
}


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


class Places:
    """Tells the user's files from libraries, caches and the system.

    - `homes`: the folders of the project, the adapter and the checkout.
    - `own` and `data`: other paths that are the user's, wherever they lie. A compiled module in `data` counts by its
      source.
    - `foreign`: folders in which nothing counts.
    """

    def __init__(self, scope: dict[str, list[str]]) -> None:
        self.homes, self.data = _spellings(scope["homes"]), _spellings(scope["data"])
        self._own = _spellings(scope["own"]) | self.data
        self._foreign = _spellings([*scope["foreign"], os.path.dirname(os.__file__)])
        self._caches = _spellings([os.environ[name] for name in _CACHE_VARIABLES if os.environ.get(name)])
        self._system = _spellings([*_SYSTEM, sys.prefix, sys.base_prefix])
        self._above_homes = {parent for home in self.homes for parent in upwards(home)}
        self._holds_packages: dict[str, bool] = {}

    def counts(self, path: str) -> bool:
        """Whether reading this file can shape frames in a way that no package's version tells."""
        name = os.path.basename(path)
        if place := hub_folder(path):
            # A snapshot never changes. A ref says which of them a name stands for.
            return place == "refs"
        if name.endswith(".py"):
            return not self.is_library(path)
        if name.endswith(WEIGHTS_SUFFIXES):
            return not self.is_installed(path)
        if os.path.splitext(name)[0].lower() in _CREDENTIALS:
            return False
        if os.path.dirname(path) in self.homes:
            return True
        return not self.is_library(path) and not self.is_system(path)

    def is_installed(self, path: str) -> bool:
        for place in upwards(path):
            if place in self.homes or place in self._own:
                return False
            name = os.path.basename(place)
            if place in self._foreign or name in _INSTALLED or name.startswith("torchinductor_"):
                return True
        return False

    def is_system(self, path: str) -> bool:
        nearest = next((one for one in upwards(path) if one in self._system or one in self.homes | self._own), None)
        return nearest in self._system

    def is_library(self, path: str) -> bool:
        """The nearest folder that tells either way decides."""
        at_home = not self.homes.isdisjoint(upwards(path))
        for place in upwards(path):
            name = os.path.basename(place)
            if place in self.homes:
                return False
            if place in self._foreign or place in self._caches or name in _INSTALLED:
                return True
            if place in self._own or place in self._above_homes:
                return False
            if name.startswith((".", "torchinductor_")) or name.endswith((".dist-info", ".egg-info")):
                return True
            if (not at_home and _is_versioned(place)) or (place in sys.path and self._has_packages(place)):
                return True
        return False

    def _has_packages(self, folder: str) -> bool:
        if folder not in self._holds_packages:
            names = os.listdir(folder) if os.path.isdir(folder) else []
            self._holds_packages[folder] = any(name.endswith(".dist-info") for name in names)
        return self._holds_packages[folder]


def hub_folder(path: str) -> str | None:
    """`refs`, `snapshots` or `blobs`, for a file in a Hugging Face cache."""
    _, found, rest = path.rpartition("/models--")
    parts = rest.split("/")
    return parts[1] if found and len(parts) > 2 and parts[1] in ("refs", "snapshots", "blobs", ".no_exist") else None


def start(folder: str | None) -> None:
    """Start in this process, unless that has been done."""
    if not folder or hasattr(SourceFileLoader.get_code, "traced"):
        return
    tracer = _Tracer(folder)
    for name, module in list(sys.modules.items()):
        if file := getattr(module, "__file__", None):
            tracer.safely(tracer.imported, name, file, None)
    _trace_imports(tracer)
    _trace_variables(tracer)
    _trace_missing_files(tracer)
    sys.addaudithook(tracer.hear)
    atexit.register(tracer.note_versions)


class _Tracer:
    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, SCOPE), "rb") as file:
            self.places = Places(json.load(file))
        self._folder = folder
        self._noted: dict[tuple[str, str], dict[str, Any]] = {}
        self._is_users: dict[str, bool] = {}
        self._thread = threading.local()

    def safely(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call one of the methods below. Their own reads are not traced."""
        if getattr(self._thread, "busy", False):
            return None
        self._thread.busy = True
        try:
            return method(*arguments)
        except (OSError, ValueError):
            return None  # The model's own call is about to fail in the same way.
        finally:
            self._thread.busy = False

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            # A traceback or a warning reads source through tokenize, only to show it.
            if _module_of(sys._getframe().f_back) != "tokenize":
                path, mode, flags = arguments
                self.safely(self.opened, path, bool(flags & (os.O_WRONLY | os.O_RDWR) or set(mode or "") & set("wax+")))
        elif event == "os.rename":
            self.safely(self.opened, arguments[1], True)
        elif event in ("import", "ctypes.dlopen"):
            self.safely(self.linked, arguments[1] if event == "import" else arguments[0])
        elif event in ("os.listdir", "os.scandir") and not _module_of(sys._getframe().f_back).startswith(
            _IMPORT_SYSTEM
        ):
            self.safely(self.listed, arguments[0] or ".")

    def opened(self, name: Any, written: bool) -> None:
        path = _path_of(name)
        if not path or not self.places.counts(path):
            return
        if written:
            self._note("written", path)
        elif not os.path.exists(path):
            self.missing(path)
        elif version := version_of(path):
            self._note("path", path, **version)

    def linked(self, name: Any) -> None:
        # A checkout's compiled modules count by their source, so that building them again changes nothing.
        path = _path_of(name)
        if path and self.places.data.isdisjoint(upwards(path)):
            self.opened(path, False)

    def missing(self, name: Any) -> None:
        path = _path_of(name)
        if path and path.endswith((*WEIGHTS_SUFFIXES, *CONFIG_SUFFIXES)) and self.places.counts(path):
            self._note("missing", path)

    def listed(self, name: Any) -> None:
        path = _path_of(name)
        if not path or ("listed", path) in self._noted or hub_folder(f"{path}/"):
            return
        if not self.places.is_installed(path) and not self.places.is_system(path):
            self._note("listed", path, at_ns=time.time_ns())

    def imported(self, module: str, file: str, frame: FrameType | None) -> None:
        """Note where a library's package lies, and whether it was the user's own code that imported it."""
        package = module.partition(".")[0]
        if ("package", package) in self._noted or not self.places.is_library(file):
            return
        while _module_of(frame).startswith(_IMPORT_SYSTEM):
            frame = frame and frame.f_back
        depth = module.count(".") + os.path.basename(file).startswith("__init__.")
        folders = list(upwards(file))[depth + 1 :]
        if folders:
            self._note("package", package, site=folders[0], file=file, direct=self._runs_users_code(frame))

    def variable(self, name: str, frame: FrameType | None) -> None:
        if self._runs_users_code(frame):
            self._note("variable", name)

    def note_versions(self) -> None:
        if len(found := versions()) > 1 and os.path.isdir(self._folder):
            note(self._folder, {"versions": found})

    def _runs_users_code(self, frame: FrameType | None) -> bool:
        if frame is None:
            return False
        file = frame.f_code.co_filename
        if file == "<string>":
            return _module_of(frame) == "__main__"
        if file not in self._is_users:
            self._is_users[file] = not file.startswith("<") and not self.places.is_library(absolute(file))
        return self._is_users[file]

    def _note(self, kind: str, name: str, **facts: Any) -> None:
        if self._noted.get((kind, name)) != facts:
            self._noted[kind, name] = facts
            note(self._folder, {kind: name, **facts})


def _trace_imports(tracer: _Tracer) -> None:
    cached_code, run_extension = SourceFileLoader.get_code, ExtensionFileLoader.exec_module

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        path = loader.get_filename(name)
        if tracer.safely(tracer.places.is_library, absolute(path)) is not False:
            tracer.safely(tracer.imported, name, absolute(path), sys._getframe().f_back)
            return cached_code(loader, name)
        # Bytecode passes for current after an edit that keeps the size within one second, or keeps the times.
        return loader.source_to_code(loader.get_data(path), path)

    def exec_module(loader: ExtensionFileLoader, module: ModuleType) -> None:
        run_extension(loader, module)
        tracer.safely(tracer.imported, loader.name, absolute(loader.path), sys._getframe().f_back)
        for name, writes in _COMPILED.get(loader.name, {}).items():
            if hasattr(module, name):
                setattr(module, name, _traced(getattr(module, name), tracer, writes))

    vars(get_code)["traced"] = True
    _replace(SourceFileLoader, get_code)
    _replace(ExtensionFileLoader, exec_module)


def _traced(real: Any, tracer: _Tracer, writes: bool) -> type:
    """A stand-in for a compiled class or function, which notes the file that it is given."""

    class Forwarding(type):
        def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
            tracer.safely(tracer.opened, next(filter(_path_of, (*arguments, *keywords.values())), None), writes)
            return real(*arguments, **keywords)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real)

        def __getattr__(cls, name: str) -> Any:
            return getattr(real, name)

    return Forwarding(real.__name__, (), {"__module__": real.__module__, "__doc__": real.__doc__})


def _trace_variables(tracer: _Tracer) -> None:
    environ = type(os.environ)
    get, get_keys = environ.__getitem__, environ.keys
    copying: list[object] = [None]

    def __getitem__(self: Any, key: Any) -> Any:
        if not _is_compiling() and isinstance(key, str):
            frame, whole = sys._getframe().f_back, False
            while frame and _module_of(frame) in ("os", "collections.abc", "_collections_abc", "posixpath"):
                whole = whole or frame.f_code.co_name in ("copy", "__iter__", "__or__", "__ror__")
                frame = frame.f_back
            whole = whole or _instruction(frame) == copying[0]
            tracer.safely(tracer.variable, ALL_VARIABLES if whole else key, frame)
        return get(self, key)

    def keys(self: Any) -> Any:
        # `dict(os.environ)` asks for the keys, and then for each value, within one instruction.
        copying[0] = _instruction(sys._getframe().f_back)
        return get_keys(self)

    _replace(environ, __getitem__)
    _replace(environ, keys)


def _is_compiling() -> bool:
    """torch.compile cannot trace code that looks at frames."""
    compiler: Any = sys.modules.get("torch.compiler")
    return hasattr(compiler, "is_dynamo_compiling") and compiler.is_dynamo_compiling()


def _trace_missing_files(tracer: _Tracer) -> None:
    """`os.path.exists` and `Path.exists` go through `os.stat`, which raises no audit event."""
    real = os.stat

    class Stat:
        """Not a function, which Python 3.10's pathlib would bind as a method."""

        def __call__(self, path: Any, **keywords: Any) -> os.stat_result:
            try:
                return real(path, **keywords)
            except FileNotFoundError:
                tracer.safely(tracer.missing, path)
                raise

    vars(os)["stat"] = Stat()
    for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        functions.add(os.stat)


def _replace(owner: type, function: Callable[..., Any]) -> None:
    setattr(owner, function.__name__, function)


def _module_of(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__")) if frame else ""


def _instruction(frame: FrameType | None) -> object:
    return (frame.f_code, frame.f_lasti) if frame else ()


def version_of(path: str) -> dict[str, Any] | None:
    """None unless it is a plain file."""
    status, digest = os.stat(path), None
    if not stat.S_ISREG(status.st_mode):
        return None
    # memtax keeps a cache of the digests of weights.
    if status.st_size <= LARGE_BYTES or path.endswith(".py"):
        with open(path, "rb") as file:
            digest = "sha256:" + hashlib.sha256(file.read()).hexdigest()
    return {"stamp": stamp_of(status), "digest": digest, "changed_ns": status.st_ctime_ns}


def _is_versioned(place: str) -> bool:
    name, suffix = os.path.splitext(os.path.basename(place))
    return name in VERSIONED and (suffix == ".py" or os.path.isfile(os.path.join(place, "__init__.py")))


def _path_of(name: Any) -> str | None:
    if isinstance(name, (str, bytes, os.PathLike)):
        with suppress(OSError, ValueError):
            return absolute(os.fsdecode(name))
    return None


def absolute(path: str) -> str:
    """Links stay, so that one that is pointed elsewhere is seen. Only `..` needs those before it resolved."""
    before, dots, after = (os.sep + path).rpartition(f"{os.sep}..{os.sep}")
    return os.path.abspath(os.path.join(os.path.realpath((before + dots)[1:]), after) if dots else path)


def _spellings(paths: list[str]) -> set[str]:
    return {spell(path) for path in paths for spell in (absolute, os.path.realpath)}


def upwards(path: str) -> Iterator[str]:
    while path != (parent := os.path.dirname(path)):
        yield path
        path = parent
