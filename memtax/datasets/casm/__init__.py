from memtax.datasets.casm.suite import CasmSample, list_casm

__all__ = ["CasmSample", "list_casm"]
