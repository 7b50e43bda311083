"""A key covers what the model really read."""

import os
import py_compile
from pathlib import Path

import pytest

from memtax.run.status import status

BY_PATH = """
import importlib.util
spec = importlib.util.spec_from_file_location("by_path", "parts/by_path.py")
spec.loader.exec_module(by_path := importlib.util.module_from_spec(spec))
"""
EDIT_AND_PUT_BACK = """
status, text = os.stat({0!r}), open({0!r}).read()
os.system("echo 7 > {0}")
self.level = int(open({0!r}).read())
os.system("printf %s > {0}" % text)
os.utime({0!r}, ns=(status.st_atime_ns, status.st_mtime_ns))
"""


def test_code_counts_however_it_is_loaded_also_after_a_move(bench):
    ways = ["by_name.py", "parts/by_path.py", "parts/ran.py", "parts/text.py", "kv_cache/late.py", "parts/child.py"]
    bench.write(dict.fromkeys([*ways, "unused.py"], "V = 1\n"))
    load = 'self.v = importlib.import_module("by_" + "name").V + by_path.V + runpy.run_path("parts/ran.py")["V"]\n'
    load += 'exec(open("parts/text.py").read())\nsubprocess.run([sys.executable, "parts/child.py"])'
    bench.model(
        'self.v + __import__("kv_cache.late").late.V', head=f"import runpy, subprocess, sys{BY_PATH}", load=load
    )
    assert (bench.once(), bench.level()) == ("generated", 4)
    assert sorted(bench.record()["loaded"]) == sorted([*(f"code:{name}" for name in ways), "package numpy"])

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

    bench.write({"helper.py": "V = 1"})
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
    status = helper.stat()
    py_compile.compile(helper, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    helper.write_text("V = 2")
    os.utime(helper, ns=(status.st_atime_ns, status.st_mtime_ns))
    bench.model("V", head="from helper import V")
    assert (bench.once(), bench.level()) == ("generated", 2)


def test_data_that_is_read_is_keyed_and_logs_and_scratch_files_are_not(bench, monkeypatch, tmp_path):
    libraries = ["env/site-packages/a.py", "../target/b.py", ".hidden/c.py", "../hf/d.py", "../site/diffusers.py"]
    bench.write(dict.fromkeys([*libraries, "../target/b-1.dist-info/METADATA"], "__version__ = '1'"))
    bench.write({"../repo/config.json": "3", "../repo/README.md": "", "control.txt": "", "../shared/e.py": ""})
    bench.write({"../repo/big.bin": "x" * 2**21, "../repo/history.txt": "", "../site/sitecustomize.py": "OURS = 1"})
    paths = [str((bench.project.folder / name).resolve().parent) for name in [*libraries, "../shared/e.py"]]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    roll = """
import colorsys, os, sitecustomize, memtax.models.toys
assert sitecustomize.OURS
for name in "a b c d e diffusers".split(): __import__(name)
for name in ("control.txt", "../repo/big.bin", "../repo/history.txt"): open(name).read()
open("../repo/history.txt", "a").write("more")
os.system("echo $$ > ../repo/frame.png"); open("../repo/frame.png").read()
"""
    bench.model('int(open("../repo/config.json").read())', roll=roll, repo="../repo")
    with bench.run() as run:
        assert run.cases() == ["generated"] * 2
    outside = [str(tmp_path / "shared/e.py"), "../shared/e.py"]
    names = [*outside, "code:control.txt", "repo:big.bin", "repo:config.json", str(tmp_path / "site/sitecustomize.py")]
    files = [
        name for name in bench.record("OV_s1")["loaded"] if not name.startswith(("maybe ", "package ", "variable "))
    ]
    assert sorted(files) == sorted([*names, "../site/sitecustomize.py"])
    assert bench.record()["environment"]["model diffusers"] == "1"

    (tmp_path / "shared").rename(tmp_path / "elsewhere")
    assert bench.once() == "reused"
    (tmp_path / "elsewhere").rename(tmp_path / "shared")
    bench.write({"../repo/config.json": "4"})
    assert (bench.once(), bench.level()) == ("generated", 4)


def test_a_result_is_outdated_by_a_loaded_module(bench):
    bench.write({"helper.py": "V = 1"})
    bench.model('__import__("helper").V')
    bench.project.run()
    for text, why in (("V = 2", "helper.py changed"), ("V = 1", "")):
        bench.write({"helper.py": text})
        with bench.run() as run:
            assert status(run.specs[1], run.context).reason == why


@pytest.mark.parametrize(
    ("when", "table"),
    [("roll", {"watch": ["parts"]}), ("load", {"options": {"checkpoint": "parts/level"}})],
)
def test_a_file_that_is_edited_and_put_back_within_one_step_spoils_no_key(bench, when, table):
    bench.write({"parts/level": "1", "meddle": ""})
    meddle = "if os.path.exists('meddle'):" + EDIT_AND_PUT_BACK.format("parts/level").replace("\n", "\n    ")
    code = {"load": "self.level = 1\n", "roll": ""}
    bench.model("self.level", head="import os", **code | {when: code[when] + meddle}, **table)
    with bench.run() as run:
        first, second = run.cases()
    assert "changed during this run" in first and "parts/level" in second
    assert (bench.count("loads"), bench.count("rollouts")) == (1, when == "roll")
    if when == "roll":
        assert Path(first.partition("under no key, as ")[2]).is_file()

    (bench.project.folder / "meddle").unlink()
    assert (bench.once(), bench.level()) == ("generated", 1)


@pytest.mark.parametrize(
    "roll",
    [
        "os.system('ln -sfn b latest; ln -sfn a latest')",
        "os.system('echo 7 > a/extra'); open('latest/extra').read(); os.remove('a/extra')",
    ],
    ids=["link", "extra file"],
)
def test_a_watched_folder_that_is_swapped_or_added_to_and_put_back_is_seen(bench, roll):
    bench.write({"a/level": "1", "b/level": "2"})
    (bench.project.folder / "latest").symlink_to("a")
    bench.model(head="import os", roll=roll, watch=["latest"])
    assert "changed during this run: watched latest" in bench.once()


def test_an_edit_between_rollouts_stops_the_later_cases_and_keeps_the_earlier(bench):
    bench.write({"level": "1"})
    bench.model('int(open("level").read())', watch=["level"])
    with bench.run() as run:
        assert run.case(0) == "generated"
        bench.write({"level": "2"})
        assert "changed during this run: watched level" in run.case(1)
    assert bench.count("rollouts") == 1
    bench.write({"level": "1"})
    assert bench.once() == "reused"


def test_code_that_is_already_imported_may_be_edited_but_is_never_mixed(bench):
    bench.project.samples(4)
    bench.write({"src/static.py": "A = 1", "dynamic.py": "import warnings\nB = 1\ndef warn(x): warnings.warn(x)"})
    head = "from src.static import A\ndynamic = __import__('dynamic')"
    roll = "dynamic.warn(request.prompt)\nassert request.prompt != 's2'"
    bench.model("A + dynamic.B", head=head, roll=roll, watch=["src"])
    with bench.run() as run:
        assert run.case(0) == "generated"
        model = (bench.project.folder / "model.py").read_text()
        bench.write({"src/static.py": "A = 5", "dynamic.py": "B = 50\ndef warn(x): ...", "model.py": f"{model}#"})
        assert (run.case(1), bench.level("OV_s1")) == ("generated", 2)
        assert "AssertionError" in run.case(2)
        assert "changed during this run: adapter code" in run.case(3)
    assert bench.count("loads") == 1


def test_a_reload_cannot_bring_in_another_version_of_a_loaded_module(bench):
    bench.project.samples(4)
    bench.write({"dynamic.py": "V = 1"})
    bench.model("V", head="V = __import__('dynamic').V", roll="assert request.prompt != 's1'")
    with bench.run() as run:
        assert run.case(0) == "generated" and "AssertionError" in run.case(1)
        bench.write({"dynamic.py": "V = 2"})
        assert all("changed during this run" in run.case(index) for index in (2, 3))
    assert (bench.count("loads"), bench.count("rollouts")) == (2, 2)
