from memtax.models.worldkv.adapter import WorldKV

__all__ = ["WorldKV"]
