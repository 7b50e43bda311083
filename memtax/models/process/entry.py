"""The script that a model's own interpreter runs. It makes memtax importable, and nothing installed beside it."""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    package = next(folder for folder in here.parents if folder.name == "memtax")
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    spec = importlib.util.spec_from_file_location("memtax", package / "__init__.py")
    assert spec and spec.loader
    sys.modules["memtax"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["memtax"])

    # Upstream code may parse the command line.
    job, folder = sys.argv[1:]
    del sys.argv[1:]
    importlib.import_module(f"memtax.models.process.{job}").main(Path(folder))
