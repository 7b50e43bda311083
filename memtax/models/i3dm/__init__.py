from memtax.models.i3dm.adapter import I3DM

__all__ = ["I3DM"]
