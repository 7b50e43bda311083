"""Whether a download of sharded weights is whole. It reads no weights."""

from __future__ import annotations

import glob
import json
from pathlib import Path

from memtax.core.errors import some

_WEIGHTS = (".safetensors", ".bin", ".pth", ".pt")


def missing_shards(path: Path) -> list[str]:
    """A sentence for each `*.index.json` under this folder that names files which are not there."""
    # Unlike Path.rglob, this follows links to folders and leaves out the hub client's hidden cache.
    files = sorted(path / name for name in glob.glob("**", root_dir=path, recursive=True) if name)  # noqa: PTH207
    stored = {(file.parent, file.suffix) for file in files if file.suffix in _WEIGHTS}
    faults = []
    indexes = [file for file in files if file.name.endswith(".index.json")]
    for index in indexes:
        try:
            shards = {index.parent / name for name in json.loads(index.read_bytes()).get("weight_map", {}).values()}
        except (OSError, ValueError, AttributeError, TypeError) as error:
            faults.append(f"{index}: cannot be read as an index of weights ({error}). Download it again.")
            continue
        # A download of some parts, or of one format, still brings the indexes of the others.
        left_out = stored and not any((shard.parent, shard.suffix) in stored for shard in shards)
        absent = sorted(shard.name for shard in shards if not shard.is_file())
        if absent and not left_out:
            faults.append(f"{index}: lacks {len(absent)} of its {len(shards)} files: {some(absent, 3)}. Download them.")
    return faults
