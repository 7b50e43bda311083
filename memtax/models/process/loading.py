"""Finding an adapter's class, in the model's own interpreter."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

from memtax.core.errors import MemtaxError, ModelError, suggest
from memtax.models.process.wire import Launch


def constructor(launch: Launch) -> partial[Any]:
    """Import the adapter and check its signature. Calling the result loads the model."""
    # No bytecode is written into a checkout, which is the user's and may be shared.
    sys.dont_write_bytecode |= launch.repo is not None
    sys.path[:0] = launch.search_path
    source, _, name = launch.adapter.rpartition(":")
    module = _import_file(Path(source)) if source.endswith(".py") else importlib.import_module(source)
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if hasattr(value, "rollout")]
        raise ModelError(f"{source} has no class '{name}'. {suggest(name, classes)}")
    adapter = getattr(module, name)
    if inspect.isclass(adapter) and not hasattr(adapter, "rollout"):
        raise ModelError(f"{source}: {name} needs a method `rollout(self, request)` that yields frames.")

    signature = inspect.signature(adapter)
    keywords = dict(launch.options)
    if launch.repo and ("repo" in signature.parameters or hasattr(adapter, "description")):
        keywords.setdefault("repo", launch.repo)
    device = _device(launch)
    by_name = "device" in signature.parameters and next(iter(signature.parameters)) != "device"
    call = partial(adapter, device=device, **keywords) if by_name else partial(adapter, device, **keywords)
    try:
        signature.bind(*call.args, **call.keywords)
    except TypeError as error:
        unknown = [key for key in keywords if key not in signature.parameters]
        fix = f"Option '{unknown[0]}' is unknown. {suggest(unknown[0], signature.parameters)}" if unknown else ""
        raise ModelError(
            f"{source}: {name}{signature} does not fit: {error}. It gets `device`, then `options` as keywords. {fix}"
        ) from None
    return call


def _device(launch: Launch) -> str:
    if not launch.gpus:
        return "cpu"
    return f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if launch.ranks else "cuda"


def _import_file(file: Path) -> Any:
    spec = importlib.util.spec_from_file_location(file.stem, file)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(file.stem, module)
    spec.loader.exec_module(module)
    return module


def describe(error: BaseException) -> str:
    """One line for an exception whose traceback goes to the log."""
    text = str(error).strip() if isinstance(error, MemtaxError) else f"{type(error).__name__}: {error}".strip(": ")
    return with_memory_hint(text, always=isinstance(error, MemoryError))


def with_memory_hint(text: str, *, always: bool = False) -> str:
    if not always and "out of memory" not in text.lower():
        return text
    return f"{text}\nIt ran out of memory. Check that nothing else uses its GPUs, or give it more, or larger ones."
