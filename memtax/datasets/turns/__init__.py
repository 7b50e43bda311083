from memtax.datasets.turns.ready_made import READY_MADE
from memtax.datasets.turns.suite import Turns, closure_task

__all__ = ["READY_MADE", "Turns", "closure_task"]
