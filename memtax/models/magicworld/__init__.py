from memtax.models.magicworld.adapter import MagicWorld

__all__ = ["MagicWorld"]
