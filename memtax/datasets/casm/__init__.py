from memtax.datasets.casm.suite import Casm, CasmSample, list_casm

__all__ = ["Casm", "CasmSample", "list_casm"]
