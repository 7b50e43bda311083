"""The user's code generates again. Packages, variables and hidden values ask."""

import json
import os
import py_compile
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest

from memtax.run.status import status
from tests.support.bench import Bench
from tests.support.project import Project
from tests.support.reuse import (
    assert_asks,
    assert_generates,
    assert_notices,
    everything,
    install,
    keep_all,
    paste_ignore,
    script,
    wrapped,
)

BY_PATH = """
import importlib.util
spec = importlib.util.spec_from_file_location("by_path", "parts/by_path.py")
spec.loader.exec_module(by_path := importlib.util.module_from_spec(spec))
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of installed packages, on the module path of every Python."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "env/site-packages"))
    # Bytecode would hide an edit of equal size within a second.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return tmp_path / "env/site-packages"


def test_code_counts_however_it_is_loaded_also_after_a_move(bench):
    ways = ["by_name.py", "parts/by_path.py", "parts/ran.py", "parts/text.py", "kv_cache/late.py", "parts/child.py"]
    bench.write(dict.fromkeys([*ways, "unused.py"], "V = 1\n"))
    load = 'self.v = importlib.import_module("by_" + "name").V + by_path.V + runpy.run_path("parts/ran.py")["V"]\n'
    load += 'exec(open("parts/text.py").read())\nsubprocess.run([sys.executable, "parts/child.py"])'
    head = f"import runpy, subprocess, sys{BY_PATH}"
    bench.model('self.v + __import__("kv_cache.late").late.V', head=head, load=load)
    assert (bench.once(), bench.level()) == ("generated", 4)
    assert set(bench.record()["loaded"]) == {*(f"code:{name}" for name in [*ways, "model.py"]), "package numpy"}

    project = bench.project
    project.folder = project.folder.rename(project.folder.with_name("moved"))
    project.out = project.folder / "results"
    bench.write({"unused.py": "V = 2\n"})
    assert bench.once() == "reused"
    bench.write({"kv_cache/late.py": "V = 5\n"})
    with bench.run() as run:
        assert (run.case(), bench.level()) == ("generated", 8)
        assert "generated again: kv_cache/late.py changed" in run.said
    bench.write({"kv_cache/late.py": "V = 1\n"})
    assert (bench.once(), bench.level()) == ("reused", 4)


def test_an_adapter_with_newer_syntax_counts_with_its_imports(bench, monkeypatch):
    def too_new(source):
        raise SyntaxError

    bench.model("V", head="from helper import V")
    for level in (1, 22):
        bench.write({"helper.py": f"V = {level}"})
        with monkeypatch.context() as patch:
            patch.setattr("ast.parse", too_new)
            outcome = bench.once()
        assert (outcome, bench.level()) == ("generated", level)


def test_stale_bytecode_does_not_run_under_the_new_digest(bench):
    bench.write({"helper.py": "V = 1"})
    helper = bench.project.folder / "helper.py"
    before = helper.stat()
    py_compile.compile(helper, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    helper.write_text("V = 2")
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))
    bench.model("V", head="from helper import V")
    assert (bench.once(), bench.level()) == ("generated", 2)


def test_a_result_is_outdated_by_a_loaded_module(bench):
    bench.write({"helper.py": "V = 1"})
    bench.model('__import__("helper").V')
    bench.project.run()
    for text, why in (("V = 2", "helper.py changed"), ("V = 1", "")):
        bench.write({"helper.py": text})
        with bench.run() as run:
            assert status(run.specs[1], run.context).reason == why


@pytest.mark.parametrize("head", ["from net import V", "import importlib\nV = importlib.import_module('net').V"])
def test_code_behind_a_wrapper_that_sets_its_own_pythonpath(bench, head):
    bench.write({"../lib/net.py": "V = 1"})
    wrapped(bench, 'export PYTHONPATH=../lib PYTHONDONTWRITEBYTECODE=1\npython infer.py "$1"', "V", head)
    assert_notices(bench, lambda: bench.write({"../lib/net.py": "V = 2"}), "lib/net.py")


def test_a_checkouts_code_that_is_run_and_its_cuda_source(bench):
    bench.write({"../repo/net.py": "V = 1", "../repo/kernel.cu": ""})
    bench.model("__import__('n' + 'et').V", repo="../repo")
    assert_generates(bench, lambda: bench.write({"../repo/net.py": "V = 2"}))
    bench.write({"../repo/kernel.cu": "// edited"})
    assert_asks(bench, "the source files in ")


@pytest.mark.parametrize("spelling", ["'../lib'", "str(Path(__file__).parents[1] / 'lib')", "absolute"])
def test_a_copy_of_a_project_never_misses_a_change_of_the_library_that_it_loads(bench, tmp_path, spelling):
    bench.write({"../lib/net.py": "V = 1"})
    folder = repr(str(tmp_path / "lib")) if spelling == "absolute" else spelling
    bench.model("V", head=f"import sys\nfrom pathlib import Path\nsys.path.append({folder})\nfrom net import V")
    assert bench.once() == "generated"
    shutil.copytree(tmp_path / "lib", tmp_path / "copy/lib")
    copy = Bench(Project.existing(shutil.copytree(bench.project.folder, tmp_path / "copy/project")))
    assert copy.once() == "reused"
    (bench if spelling == "absolute" else copy).write({"../lib/net.py": "V = 2"})
    assert (copy.once(), copy.level()) == ("generated", 2)


def test_a_package_that_is_installed_again_at_the_same_version(bench, site):
    install(bench, site, "world", "1.0", "V = 1")
    bench.model("world.V", head="import world")
    assert bench.once() == "generated"
    install(bench, site, "world", "1.0", "V = 1")
    assert bench.once() == "reused"
    install(bench, site, "world", "1.0", "V = 2")
    assert_asks(bench, "the package world")
    assert (bench.once(on_change="generate"), bench.level()) == ("generated", 2)


def test_a_package_that_only_another_package_imports(bench, site):
    install(bench, site, "pipelines", "1.0", "from sampler import V")
    install(bench, site, "sampler", "1.0", "V = 1")
    bench.model("pipelines.V", head="import pipelines")
    assert_notices(bench, lambda: install(bench, site, "sampler", "1.1", "V = 2"), "the package sampler (1.0 → 1.1)")


def test_another_build_of_a_package_or_none_at_all_is_unchanged(bench, site):
    install(bench, site, "attention", "1.0+cu124", "cuda = True")
    bench.model(head="import attention")
    assert bench.once() == "generated"
    install(bench, site, "attention", "1.0+cpu", "cuda = False")
    assert bench.once() == "reused"
    shutil.rmtree(site)
    assert bench.once() == "reused"
    install(bench, site, "attention", "1.0+cu124", "cuda = 'patched'")
    assert_asks(bench, "the package attention")


def test_an_editable_fork_of_a_library_is_the_users_code(bench, monkeypatch, tmp_path):
    files = {"diffusers/__init__.py": "from .unet import V", "diffusers/unet.py": "V = 1"}
    files["diffusers.egg-info/PKG-INFO"] = "Name: diffusers\nVersion: 0.33.1\n"
    bench.write({f"../fork/src/{name}": text for name, text in files.items()})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "fork/src"))
    bench.model("diffusers.V", head="import diffusers")
    assert_generates(bench, lambda: bench.write({"../fork/src/diffusers/unet.py": "V = 2"}))


def test_an_editable_fork_inside_the_environment(bench, monkeypatch):
    bench.write({".venv/pyvenv.cfg": "", ".venv/src/fork/world/__init__.py": "V = 1"})
    monkeypatch.setenv("PYTHONPATH", str(bench.project.folder / ".venv/src/fork"))
    bench.model("world.V", head="import world")
    assert_notices(bench, lambda: bench.write({".venv/src/fork/world/__init__.py": "V = 2"}), "the package world")


def test_a_package_that_the_model_did_without_is_installed(bench, site):
    bench.model("V", head="try:\n    from attention import V\nexcept ImportError:\n    V = 1")
    assert_notices(bench, lambda: install(bench, site, "attention", "1.0", "V = 2"), "the package attention")


def test_a_command_that_names_another_environments_python(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    for name, level in (("one", 1), ("two", 2)):
        venv.create(tmp_path / name, symlinks=True)
        site = next(tmp_path.glob(f"{name}/lib/*/site-packages"))
        (site / "numpy.pth").write_text(str(Path(np.__file__).parents[1]))
        install(bench, site, "world", f"{level}.0", f"V = {level}")

    def use(name):
        script(bench, "world.V", head="import world", python=tmp_path / name / "bin/python")

    use("one")
    assert bench.once() == "generated"
    use("two")
    outcome = bench.once()
    assert "the package world (1.0 → 2.0)" in outcome or (outcome, bench.level()) == ("generated", 2)
    assert (bench.once(on_change="generate") in ("generated", "reused"), bench.level()) == (True, 2)
    install(bench, site, "world", "2.1", "V = 3")
    assert_asks(bench, "the package world (2.0 → 2.1)")


@pytest.mark.parametrize(
    ("name", "level"),
    [
        ("USE_KV_CACHE", "os.getenv('USE_KV_CACHE', 1)"),
        ("LOCAL_ATTN_SIZE", "dict(os.environ).get('LOCAL_ATTN_SIZE', 1)"),
        ("WM_STEPS", "os.getenv('WM_' + 'steps'.upper(), 1)"),
        ("GUIDANCE", "os.getenv(''.join(dict(guidance=0)).upper(), 1)"),
    ],
    ids=["cache", "copy", "prefix", "computed"],
)
@pytest.mark.slow
def test_a_variable_that_the_models_code_names(bench, monkeypatch, name, level):
    bench.model(f"int({level})", head="import os")
    assert_notices(bench, lambda: monkeypatch.setenv(name, "2"), f"the variable {name}")
    monkeypatch.delenv(name)
    assert (bench.once(), bench.level()) == ("reused", 1)


def test_a_variable_that_a_shell_wrapper_expands(bench, monkeypatch):
    wrapped(bench, 'python infer.py "$1" "${STEPS:-1}"', "int(sys.argv[2])")
    assert_notices(bench, lambda: monkeypatch.setenv("STEPS", "2"), "the variable STEPS")


@pytest.mark.slow
def test_under_torch_compile_a_variable_counts_and_torch_works_as_ever(bench, monkeypatch):
    head = """
import os, shutil, torch, safetensors.torch
step = torch.compile(lambda x: x + len(os.environ.get('STEPS', '')), backend='eager', fullgraph=True)
torch.save(torch.ones(1), 'a.pt'); shutil.copy2('a.pt', 'b.pt')
safetensors.torch.save_file({'v': torch.ones(1)}, 'c.safetensors')
assert isinstance(safetensors.safe_open('c.safetensors', 'pt'), safetensors.safe_open)
"""
    bench.model("int(step(torch.load('b.pt')))", head=head)
    assert_notices(bench, lambda: monkeypatch.setenv("STEPS", "x"), "the variable STEPS")
    written = {json.loads(line)["path"] for line in (bench.project.out / "written.jsonl").open()}
    assert written >= {"a.pt", "b.pt", "c.safetensors"}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("model_key", ["stable-video-diffusion-img2vid", "stable-video-diffusion-img2vid-xt"]),
        ("token", ["<camera-v1>", "<camera-v2>"]),
    ],
)
@pytest.mark.parametrize("kind", ["option", "argument"])
@pytest.mark.slow
def test_a_setting_that_is_taken_for_a_secret_asks(bench, name, values, kind):
    def use(value):
        if kind == "option":
            bench.model(f"1 + (self.options[{name!r}] == {values[1]!r})", options={name: value})
        else:
            script(bench, f"1 + (sys.argv[3] == {values[1]!r})", f"--{name}", value)

    use(values[0])
    where = name if kind == "option" else "the command"
    assert_notices(bench, lambda: use(values[1]), f"a hidden value in {where}")


@pytest.mark.parametrize("kind", ["option", "argument"])
def test_a_setting_whose_value_is_hidden_for_anothers_sake_asks(bench, kind):
    def use(turn):
        if kind == "option":
            options = {"action_keys": ["left", "right"], "turn": turn}
            bench.model("1 + (self.options['turn'] == 'right')", options=options)
        else:
            script(bench, "1 + (sys.argv[2] == 'right')", turn, "--a-key", "left", "--d-key", "right")

    use("left")
    assert_notices(bench, lambda: use("right"), "a hidden value in")


def test_a_secret_that_is_added_or_moved_to_the_environment_asks(bench):
    bench.model()
    assert bench.once() == "generated"
    bench.model(options={"api_key": "first-key"})
    assert_asks(bench, "a hidden value in api_key")
    assert bench.once(on_change="generate") == "generated"
    for file in bench.project.sample().glob("superseded/*"):
        file.unlink()
    bench.model()
    assert_asks(bench, "a hidden value in api_key")


def test_each_line_that_a_question_offers_ends_that_question(bench, site, monkeypatch):
    def model(key):
        head = "import os, world\nos.listdir('ckpt'), os.getenv('STEPS'), open('odd [1].txt').read()"
        bench.model(head=head, options={"api_key": key}, repo="../repo")

    install(bench, site, "world", "1.0", "")
    bench.write({"ckpt/1.pt": "", "odd [1].txt": "", "../repo/kernel.cu": ""})
    model("first-key")
    assert everything(bench) == ["generated"] * 2
    install(bench, site, "world", "1.1", "")
    bench.write({"ckpt/2.pt": "", "odd [1].txt": "edited", "../repo/kernel.cu": "edited"})
    monkeypatch.setenv("STEPS", "2")
    model("other-key")
    offered = paste_ignore(bench, assert_asks(bench, "STEPS"))
    assert {"names ckpt", "package world", "variable STEPS", "secret api_key"} < set(offered)
    assert everything(bench) == ["reused"] * 2

    # The records are as they were, so the question is back without the line.
    model("other-key")
    assert_asks(bench, "the variable STEPS")
    keep_all(bench)
    assert everything(bench) == ["reused"] * 2


def test_ignore_takes_from_what_was_given_too(bench):
    bench.write({"viewer.py": "", "notes/a.txt": "", "notes/b.txt": ""})
    bench.model(head="import viewer", watch=["notes"], ignore=["viewer.py", "notes/a.*"])
    assert bench.once() == "generated"
    bench.write({"viewer.py": "X = 1", "notes/a.txt": "edited"})
    assert bench.once() == "reused"
    bench.write({"notes/b.txt": "edited"})
    assert bench.once() == "generated"


@pytest.mark.slow
def test_pip_install_again_never_passes_the_gate_with_the_old_video(project, site):
    def pip_install(frame):
        source = project.folder.with_name("source")
        source.mkdir(exist_ok=True)
        (source / "pyproject.toml").write_text('[project]\nname = "world"\nversion = "1.0"\n')
        (source / "world.py").write_text(f"def frame(first): return {frame}\n")
        shutil.rmtree(source / "build", ignore_errors=True)
        install = ["install", "-q", "--no-deps", "--no-build-isolation", "--upgrade", "--target", site, source]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)

    model = "import numpy, world\nclass Model:\n    def __init__(self, device): ...\n    def rollout(self, request):\n"
    model += "        yield numpy.stack([world.frame(request.first_frame)] * request.num_frames)\n"
    (project.folder / "model.py").write_text(model)
    project.configure({"adapter": "model.py:Model"}, threshold=[{"min_ssim": 0.8}])
    pip_install("first")
    project.run(PYTHONPATH=str(site))
    pip_install("255 - first")
    assert "the package world changed" in project.run(status=1, PYTHONPATH=str(site))
    ran = project.run("--memtax-on-change=generate", status=1, PYTHONPATH=str(site))
    assert "2 generated" in ran and list(ran.failures()) == ["mean[casm-toy-all]"]
