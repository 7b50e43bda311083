"""The built-in methods, by name."""

from __future__ import annotations

BASELINES = {
    "framepack": "memtax.methods.framepack:FramePack",
    "hydra": "memtax.methods.hydra:HyDRA",
    "i3dm": "memtax.methods.i3dm:I3DM",
    "magicworld": "memtax.methods.magicworld:MagicWorld",
    "reworld": "memtax.methods.reworld:ReWorld",
    "worldkv": "memtax.methods.worldkv:WorldKV",
}
BUILT_IN = {
    **BASELINES,
    "freeze": "memtax.methods.reference:Freeze",
    "forget": "memtax.methods.reference:Forget",
    "recall": "memtax.methods.reference:Recall",
}
