"""Notes the files, folders and packages that a model uses, as it uses them, in a read log in the model's folder.

It only reports: `memtax.run.reuse` decides what counts. It runs in every Python that a model starts, so it needs only
Python 3.8, and imports no part of memtax.

It learns of most uses from Python's audit events, and wraps the rest: imports, `os.stat`, `os.readlink` and the
compiled readers of weights. `memtax.machine.read_log` reads the log.
"""

# This runs as any Python starts, where pathlib would be one more import.
# ruff: noqa: PTH100, PTH110, PTH112, PTH113, PTH114, PTH115, PTH116, PTH118, PTH119, PTH120, PTH123, PTH208

from __future__ import annotations

import atexit
import hashlib
import json
import os
import stat
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ExtensionFileLoader, SourceFileLoader
from types import FrameType, ModuleType
from typing import Any

FOLDER_VARIABLE = "MEMTAX_MODEL_FOLDER"
SCOPE = "scope.json"
READ_LOG = "reads.jsonl"
WRITING = "writing.jsonl"
"""The paths that the model has written in this load or rollout, for the run's other workers to see."""
VERSIONED = ("numpy", "torch", "diffusers", "transformers")
WEIGHTS_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".gguf", ".onnx", ".npz", ".npy")
CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".toml")
LARGE_BYTES = 2**20
CACHE_VARIABLES = (
    "XDG_CACHE_HOME",
    "HF_HOME",
    "HF_MODULES_CACHE",
    "TORCH_HOME",
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "NUMBA_CACHE_DIR",
    "MPLCONFIGDIR",
)

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_MEMTAX = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))) + os.sep
_LISTINGS = ("os.listdir", "os.scandir")
_IMPORT_SYSTEM = ("importlib", "_frozen_importlib", "pkg_resources", "zipimport")
# Compiled functions that open files without Python's `open`, and whether each writes.
_COMPILED = {
    "safetensors._safetensors_rust": {"safe_open": False, "serialize_file": True},
    "torch._C": {"PyTorchFileReader": False, "PyTorchFileWriter": True},
}
_running: _Tracer | None = None


def stamp_of(status: os.stat_result) -> str:
    """It changes with any write, also one that puts the content and the modification time back."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def versions() -> dict[str, str]:
    """Those of Python, and of the libraries that have been imported so far."""
    by_name = {"python": sys.version.split()[0]}
    for name in VERSIONED:
        if version := getattr(sys.modules.get(name), "__version__", None):
            by_name[name] = str(version)
    return by_name


def note(folder: str, entry: Any, file: str = READ_LOG) -> None:
    with open(os.path.join(folder, file), "ab", buffering=0) as log:
        log.write(json.dumps(entry).encode() + b"\n")


def mount_namespace() -> str:
    """A process in a container has another, and may see other files under the same paths."""
    with suppress(OSError):
        return os.readlink("/proc/self/ns/mnt")
    return ""


def start(folder: str | None) -> None:
    """Start in this process, unless that has been done."""
    global _running
    # sitecustomize runs this file as a module of its own, whose globals are not these. Its tracer is on the wrapper.
    _running = getattr(SourceFileLoader.get_code, "tracer", None)
    if not folder or _running:
        return
    tracer = _running = _Tracer(folder)
    for name, module in list(sys.modules.items()):
        if file := getattr(module, "__file__", None):
            tracer.safely(tracer.imported, name, file)
    _trace_imports(tracer)
    _trace_silent_calls(tracer)
    sys.addaudithook(tracer.on_audit_event)
    atexit.register(tracer.note_versions)


def end_step() -> None:
    """For a process that lives on after a load or a rollout."""
    if _running:
        _running.safely(_running.end_step)


class _Tracer:
    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, SCOPE), "rb") as file:
            scope = json.load(file)
        self.homes = scope["homes"]
        self._session = os.path.dirname(folder) + os.sep
        self._is_contained = mount_namespace() != scope["mounts"]
        self._folder = folder
        self._noted: dict[tuple[str, str], dict[str, Any]] = {}
        self._thread = threading.local()
        for prefix in (sys.prefix, sys.base_prefix):
            self._note("cache", prefix)

    def safely(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method that notes a use. The reads that it makes itself are not traced."""
        if getattr(self._thread, "busy", False):
            return None
        self._thread.busy = True
        try:
            return method(*arguments)
        except (OSError, ValueError):
            return None  # The model's own call is about to fail in the same way.
        finally:
            self._thread.busy = False

    def on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Each event's arguments are listed in https://docs.python.org/3/library/audit_events.html."""
        if event == "open":
            # A traceback or a warning reads source through tokenize, only to show it.
            if _module_of(sys._getframe().f_back) != "tokenize":
                self.safely(self.opened, arguments[0], arguments[2])
        elif event == "os.rename":
            self.safely(self.moved, arguments[0], arguments[1])
        elif event == "os.link":
            self.safely(self.opened, arguments[0], os.O_RDONLY)
            self.safely(self.made, arguments[1])
        elif event == "os.mkdir":
            self.safely(self.made, arguments[0])
        elif event == "os.symlink":
            self.safely(self.made, arguments[1])
        elif event == "import":
            self.safely(self.opened, arguments[1], os.O_RDONLY)
        elif event == "ctypes.dlopen":
            self.safely(self.opened, arguments[0], os.O_RDONLY)
        elif event in _LISTINGS and not _module_of(sys._getframe().f_back).startswith(_IMPORT_SYSTEM):
            self.safely(self.listed, arguments[0] or ".")

    def opened(self, name: Any, flags: int) -> None:
        path = self._traced_path(name)
        if not path:
            return
        exists = os.path.exists(path)
        if flags & (os.O_TRUNC | os.O_WRONLY) or (flags & os.O_CREAT and not exists):
            self._wrote(path, truncates=bool(flags & os.O_TRUNC))
        elif not exists:
            self.missing(path)
        elif version := version_of(path):
            self._note("read", path, **version)
            # np.memmap opens weights for update by default, and only reads them.
            if flags & os.O_RDWR and version["digest"]:
                self._wrote(path)

    def moved(self, source: Any, target: Any) -> None:
        path = self._traced_path(target)
        if path and os.path.islink(source):
            self._wrote(path)
        elif path:
            self._wrote(path, truncates=True)
            for folder, _, files in os.walk(source):
                for file in files:
                    self._wrote(absolute(os.path.join(path, os.path.relpath(folder, source), file)))

    def made(self, name: Any) -> None:
        path = self._traced_path(name)
        if path and not os.path.exists(path):
            self._wrote(path)

    def missing(self, name: Any) -> None:
        if path := self._traced_path(name):
            self._note("missing", path, by_a_library=_is_called_by_a_library())

    def followed(self, name: Any, target: Any) -> None:
        if path := self._traced_path(name):
            self._note("link", path, target=os.fsdecode(target))

    def listed(self, name: Any) -> None:
        path = self._traced_path(name)
        if not path or in_site_packages(path + os.sep):
            return
        if os.path.isdir(path):
            self._note("listed", path, names=sorted(os.listdir(path)), inode=inode_of(os.stat(path)))
        else:
            self.missing(path)

    def imported(self, module: str, file: str) -> None:
        if not _is_pythons_or_ours(file):
            location = location_of(module, file)
            if ("package", location) not in self._noted:
                self._note("package", location, inode=inode_of(os.stat(location)))

    def end_step(self) -> None:
        """A file that stays open may be read or written at any time. The next step reports all of its uses anew."""
        for descriptor in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                link = f"/proc/self/fd/{descriptor}"
                path = self._traced_path(os.readlink(link))
                if path and int(descriptor) > 2 and os.path.isfile(path):
                    # The link's own mode says whether the file is open for reading.
                    if os.lstat(link).st_mode & stat.S_IRUSR:
                        self._note("open", path)
                    else:
                        self._wrote(path)
        self._noted = {key: facts for key, facts in self._noted.copy().items() if key[0] in ("package", "cache")}

    def note_versions(self) -> None:
        by_name = versions()
        if by_name.keys() != {"python"} and os.path.isdir(self._folder):
            note(self._folder, {"versions": by_name})

    def _traced_path(self, name: Any) -> str | None:
        """None for what is no path, and for the files of Python, of memtax and of a package's code."""
        path = _path_of(name)
        if not path or path.startswith(("/proc/", "/sys/", self._session)) or _is_pythons_or_ours(path):
            return None
        if path.endswith(".pyc") or (in_site_packages(path) and (path.endswith((".py", ".so")) or ".so." in path)):
            return None
        # A script may set a cache's variable at any time, so each use of a file checks them.
        for variable in CACHE_VARIABLES:
            if os.environ.get(variable):
                self._note("cache", absolute(os.environ[variable]))
        return path

    def _wrote(self, path: str, *, truncates: bool = False) -> None:
        if ("written", path) not in self._noted:
            self._note("written", path, existed=os.path.exists(path), truncates=truncates)
            note(self._folder, path, WRITING)

    def _note(self, kind: str, path: str, **facts: Any) -> None:
        if self._noted.get((kind, path)) != facts:
            self._noted[kind, path] = facts
            note(self._folder, {"kind": kind, "path": path, **facts, **self._container_facts(path)})

    def _container_facts(self, path: str) -> dict[str, str]:
        """In a container, the inode of the file's folder, by which the host can find it under another name."""
        if not self._is_contained:
            return {}
        try:
            return {"contained": inode_of(os.stat(os.path.dirname(path)))}
        except OSError:
            return {"contained": ""}


def _trace_imports(tracer: _Tracer) -> None:
    cached_code, run_extension = SourceFileLoader.get_code, ExtensionFileLoader.exec_module

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        path = loader.get_filename(name)
        tracer.safely(tracer.imported, name, absolute(path))
        # `safely` gives None after an error, and for the tracer's own imports.
        is_users_code = tracer.safely(is_library, name, absolute(path), tracer.homes) is False
        if is_users_code:
            # Bytecode passes for current after an edit that keeps the size within one second, or keeps the times.
            return loader.source_to_code(loader.get_data(path), path)
        return cached_code(loader, name)

    def exec_module(loader: ExtensionFileLoader, module: ModuleType) -> None:
        run_extension(loader, module)
        tracer.safely(tracer.imported, loader.name, absolute(loader.path))
        for name, writes in _COMPILED.get(loader.name, {}).items():
            if hasattr(module, name):
                flags = os.O_WRONLY | os.O_TRUNC if writes else os.O_RDONLY
                setattr(module, name, _traced(getattr(module, name), tracer, flags))

    vars(get_code)["tracer"] = tracer  # For `start` to find.
    SourceFileLoader.get_code = get_code  # type: ignore[assignment]
    ExtensionFileLoader.exec_module = exec_module  # type: ignore[assignment]


def _traced(real: Any, tracer: _Tracer, flags: int) -> type:
    """A stand-in for a compiled class or function, which notes the file that it is given."""

    class Forwarding(type):
        """A metaclass, so that `isinstance` accepts the stand-in in place of the real class."""

        def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
            file = next((value for value in (*arguments, *keywords.values()) if _path_of(value)), None)
            tracer.safely(tracer.opened, file, flags)
            return real(*arguments, **keywords)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real)

        def __getattr__(cls, name: str) -> Any:
            return getattr(real, name)

    return Forwarding(real.__name__, (), {"__module__": real.__module__, "__doc__": real.__doc__})


def _trace_silent_calls(tracer: _Tracer) -> None:
    """`exists` goes through `os.stat`, and `resolve` through `os.readlink`. Neither raises an audit event.

    The stand-ins are not functions, which Python 3.10's pathlib would bind as methods.
    """
    real_stat, real_readlink = os.stat, os.readlink

    class Stat:
        def __call__(self, path: Any, **keywords: Any) -> os.stat_result:
            try:
                return real_stat(path, **keywords)
            except FileNotFoundError:
                tracer.safely(tracer.missing, path)
                raise

    class Readlink:
        def __call__(self, path: Any, **keywords: Any) -> Any:
            target = real_readlink(path, **keywords)
            tracer.safely(tracer.followed, path, target)
            return target

    vars(os).update(stat=Stat(), readlink=Readlink())
    os.supports_dir_fd.add(os.readlink)
    for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        functions.add(os.stat)


def _module_of(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__")) if frame else ""


def _is_called_by_a_library() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and (frame.f_code.co_filename.startswith("<frozen") or _is_pythons_or_ours(frame.f_code.co_filename)):
        frame = frame.f_back
    return frame is None or in_site_packages(frame.f_code.co_filename)


def version_of(path: str) -> dict[str, Any] | None:
    """A file's stamp, inode and digest. None unless it is a plain file."""
    status, digest = os.stat(path), None
    if not stat.S_ISREG(status.st_mode):
        return None
    # Large files are hashed later, by memtax, which keeps a cache of their digests.
    if status.st_size <= LARGE_BYTES or path.endswith(".py"):
        with open(path, "rb") as file:
            digest = "sha256:" + hashlib.sha256(file.read()).hexdigest()
    return {"stamp": stamp_of(status), "inode": inode_of(status), "digest": digest}


def inode_of(status: os.stat_result) -> str:
    return f"{status.st_dev} {status.st_ino}"


def location_of(module: str, file: str) -> str:
    """The folder of a module's top-level package, or else its own file."""
    depth = module.count(".") + os.path.basename(file).startswith("__init__.")
    places = list(upwards(file))
    if depth < len(places) and os.path.basename(places[depth]) == module.partition(".")[0]:
        return places[depth]
    return file


def is_library(module: str, file: str, homes: Collection[str]) -> bool:
    """Whether a module is not the user's own code. `homes` are the folders of the project, its adapter and checkout."""
    return _is_pythons_or_ours(file) or is_installed(location_of(module, file), homes)


def is_installed(location: str, homes: Collection[str]) -> bool:
    site = os.path.dirname(location)
    return in_site_packages(location) or (site not in homes and _holds_distributions(site))


def in_site_packages(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


@lru_cache(None)
def _holds_distributions(folder: str) -> bool:
    """As one does after `pip install --target`."""
    with suppress(OSError):
        return any(name.endswith(".dist-info") for name in os.listdir(folder))
    return False


def _is_pythons_or_ours(path: str) -> bool:
    return path.startswith(_MEMTAX) or (path.startswith(_STANDARD_LIBRARY) and not in_site_packages(path))


def _path_of(name: Any) -> str | None:
    if isinstance(name, (str, bytes, os.PathLike)):
        with suppress(OSError, ValueError):
            return absolute(os.fsdecode(name))
    return None


def absolute(path: str) -> str:
    """Links stay, so that one that is pointed elsewhere is seen. Only `..` needs those before it resolved."""
    # The separator in front also finds a `..` that starts the path.
    before, dots, after = (os.sep + path).rpartition(f"{os.sep}..{os.sep}")
    if dots:
        path = os.path.join(os.path.realpath((before + dots)[1:]), after)
    return os.path.abspath(path)


def upwards(path: str) -> Iterator[str]:
    """The path and each folder above it, without the root."""
    while path != (parent := os.path.dirname(path)):
        yield path
        path = parent
