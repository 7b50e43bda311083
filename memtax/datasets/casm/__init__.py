"""The Context-as-Memory suite: its files, its sample lists, and how a list is drawn."""

from memtax.datasets.casm.suite import Casm, list_casm

__all__ = ["Casm", "list_casm"]
