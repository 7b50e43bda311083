"""The model's side under the oldest Python and NumPy that it promises to run on."""

import os
import subprocess

import pytest

from memtax.models.catalog import BUILT_IN
from tests.support.project import ROOT


@pytest.fixture
def python():
    if not os.environ.get("MEMTAX_OLD_PYTHON"):
        pytest.skip("needs Python 3.10 with NumPy 1.24: set MEMTAX_OLD_PYTHON")
    return os.environ["MEMTAX_OLD_PYTHON"]


def test_every_adapter_imports(python):
    code = (
        "import importlib, pkgutil, sys, memtax.models\n"
        "for found in pkgutil.walk_packages(memtax.models.__path__, 'memtax.models.'):\n"
        "    importlib.import_module(found.name)\n"
        "print(*(pkgutil.resolve_name(name).__name__ for name in sys.argv[1:]))"
    )
    names = list(BUILT_IN.values())
    ran = subprocess.run([python, "-B", "-c", code, *names], cwd=ROOT, capture_output=True, text=True)
    assert ran.stdout.split() == [name.rpartition(":")[2] for name in names], ran.stderr


def test_a_toy_model_runs_as_it_does_here(project, python):
    here = {"adapter": "recall", "options": {"max_side": 64}}
    project.configure(methods={"here": here, "old": here | {"python": python}})
    project.run("-k", "s0")
    found = project.metrics(method="old")
    environment = found["provenance"]["environment"]
    assert (environment["model python"][:5], environment["model numpy"][:5]) == ("3.10.", "1.24.")
    assert found["ssim"] == pytest.approx(project.metrics(method="here")["ssim"], abs=1e-3)
