from memtax.models.toys.adapters import Forget, Freeze, Recall

__all__ = ["Forget", "Freeze", "Recall"]
