from memtax.models.framepack.adapter import FramePack

__all__ = ["FramePack"]
