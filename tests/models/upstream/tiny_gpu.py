"""Have an adapter place its networks as on a GPU with TINY_FREE_GIB free, whatever device it runs on."""

import os
import sys


def simulate(adapter):
    if "TINY_FREE_GIB" in os.environ:
        sys.modules[adapter.__module__].free_gib = lambda device: float(os.environ["TINY_FREE_GIB"])
