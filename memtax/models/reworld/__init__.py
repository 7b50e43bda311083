from memtax.models.reworld.adapter import ReWorld

__all__ = ["ReWorld"]
