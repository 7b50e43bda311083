from memtax.metrics.pairs import PairScorer as Meter

__all__ = ["Meter"]
