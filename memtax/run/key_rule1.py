"""How 0.1.0 keyed an adapter: by the bytes of its files, memtax's own among them.

adapters_0.1.0.json holds the digest and the imports of each module that `memtax.methods` then had. Never edit it.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from pathlib import Path

from memtax.store.digests import key_of


def adapter_code(own_digests: Iterable[str], imported: Collection[str]) -> str:
    """What 0.1.0 stored as "adapter code" for these files of the user's, which import these modules of memtax."""
    modules = json.loads(Path(__file__).with_name("adapters_0.1.0.json").read_bytes())
    names = [name for name in modules if f"memtax.methods.{name}" in imported]
    for name in names:
        names += [other for other in modules[name]["imports"] if other not in names]
    return key_of(sorted([*own_digests, *(f"sha256:{modules[name]['sha256']}" for name in names)]))
