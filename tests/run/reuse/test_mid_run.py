"""Edits during a run: no video is lost or stored under the wrong version, and no mean or gate mixes two."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from memtax.run.status import status
from tests.support.bench import Run
from tests.support.project import wait_until
from tests.support.reuse import everything, script

EDIT_AND_PUT_BACK = """
if os.path.exists('med' + 'dle'):
    os.system("cp -p parts/level saved; echo 7 > parts/level")
    self.level = int(open("parts/level").read())
    os.system("cp -p saved parts/level")
"""
HOLD = "        while os.path.exists(f'hold-{request.prompt}'):\n            time.sleep(0.01)\n        noise = np"


@pytest.mark.parametrize(
    ("when", "table"), [("roll", {"watch": ["parts"]}), ("load", {"options": {"checkpoint": "parts/level"}})]
)
def test_a_file_that_is_edited_and_put_back_within_one_step_spoils_no_key(bench, when, table):
    bench.write({"parts/level": "1", "meddle": ""})
    code = {"load": "self.level = 1", "roll": ""}
    bench.model("self.level", head="import os", **code | {when: code[when] + EDIT_AND_PUT_BACK}, **table)
    for outcome in everything(bench):
        assert "changed during this run: parts/level" in outcome
    assert (bench.count("loads"), bench.count("rollouts")) == (1, when == "roll")
    (bench.project.folder / "meddle").unlink()
    assert (bench.once(), bench.level()) == ("generated", 1)


def test_a_video_is_stored_under_what_it_read(bench):
    bench.write({"w.pt": "1"})
    roll = "if request.prompt == 's1': os.system('printf 2 > w.pt')"
    bench.model("int(open('w.pt').read())", head="import os", roll=roll, options={"checkpoint": "w.pt"})
    first, second = everything(bench)
    assert first == "generated" and "changed during this run: w.pt" in second
    assert not list(bench.project.out.rglob("rejected"))
    assert everything(bench) == ["generated", "reused"]
    assert (bench.level("OV_s0"), bench.level("OV_s1"), bench.count("rollouts")) == (2, 2, 3)


def test_a_large_file_that_is_written_in_place_during_a_rollout_matches_nothing(bench):
    bench.write({"w.pt": "1" * 2**21, "meddle": ""})
    roll = "level = int(open('w.pt').read(1))\nif os.path.exists('med' + 'dle'): os.system('echo 2 >> w.pt')"
    bench.model("level", head="import os", roll=roll, options={"checkpoint": "w.pt"})
    assert "changed during this run: w.pt" in bench.once()
    (bench.project.folder / "meddle").unlink()
    assert bench.once() == "generated"
    bench.write({"w.pt": "1" * 2**21})
    assert bench.once() == "generated"


def test_a_file_that_comes_and_goes_in_a_watched_folder_is_seen(bench):
    bench.write({"a/level": "1"})
    roll = "os.system('echo 7 > a/extra'); open('a/extra').read(); os.system('rm a/extra')"
    bench.model(head="import os", roll=roll, watch=["a"])
    assert "changed during this run: a/extra" in bench.once()


@pytest.mark.parametrize("kind", ["class", "command"])
def test_an_edit_between_rollouts_stops_the_later_cases_and_keeps_the_earlier(bench, kind):
    bench.write({"level": "1"})
    if kind == "class":
        bench.model('int(open("level").read())')
    else:
        script(bench, 'int(open("level").read())')
    with bench.run() as run:
        assert run.case(0) == "generated"
        bench.write({"level": "2"})
        assert "changed during this run: level" in run.case(1)
    assert bench.count("rollouts") == 1
    bench.write({"level": "1"})
    assert everything(bench) == ["reused", "generated"]


def test_training_may_go_on_beside_a_model_that_has_loaded(bench):
    bench.write({"ckpt/1.pt": "0", "ckpt/2.pt": "1"})
    bench.model("self.v", head="import glob", load="self.v = int(open(max(glob.glob('ckpt/*.pt'))).read())")
    with bench.run() as run:
        assert run.case(0) == "generated"
        bench.write({"ckpt/3.pt": "2"})
        (bench.project.folder / "ckpt/1.pt").unlink()
        assert (run.case(1), bench.level("OV_s1")) == ("generated", 1)
    assert (bench.once(on_change="generate"), bench.level()) == ("generated", 2)


def test_code_that_is_already_imported_may_be_edited_but_is_never_mixed(bench):
    bench.project.samples(4)
    bench.write({"src/static.py": "A = 1", "dynamic.py": "import warnings\nB = 1\ndef warn(x): warnings.warn(x)"})
    head = "from src.static import A\ndynamic = __import__('dynamic')"
    roll = "dynamic.warn(request.prompt)\nassert request.prompt != 's2'"
    bench.model("A + dynamic.B", head=head, roll=roll, watch=["src"])
    with bench.run() as run:
        assert run.case(0) == "generated"
        bench.write({"src/static.py": "A = 5", "dynamic.py": "B = 50\ndef warn(x): ..."})
        assert (run.case(1), bench.level("OV_s1")) == ("generated", 2)
        assert "AssertionError" in run.case(2)
        question = run.case(3)
        assert "changed during this run" in question and "dynamic.py" in question and "src/static.py" in question
    assert bench.count("loads") == 1


def test_a_comment_in_mid_run_stops_no_command(bench):
    script(bench)
    with bench.run() as run:
        assert run.case(0) == "generated"
        script(bench, head="# A comment.")
        assert run.case(1) == "generated"
    assert everything(bench) == ["reused"] * 2


@pytest.mark.parametrize("is_edited", [True, False])
def test_while_one_workers_model_saves_a_file_another_judges_by_what_was_there(bench, is_edited):
    bench.write({"cache.txt": "1"})
    load = "self.v = int(open('cache.txt').read(1))\nopen('cache.txt', 'a').write('x')\n"
    load += "while os.path.exists('ho' + 'ld'): time.sleep(0.01)"
    bench.model("self.v", head="import os, time", load=load)
    assert everything(bench) == ["generated"] * 2
    bench.project.samples(3)
    bench.write({"hold": "", "cache.txt": "2x" if is_edited else "1x"})
    with bench.run(on_change="generate") as run, ThreadPoolExecutor() as pool:
        first = pool.submit(run.case, 2)
        try:
            wait_until(lambda: (bench.project.folder / "cache.txt").read_text().endswith("xx"))
            other = Run(bench.project, run.owner, "generate", False)
            assert status(other.specs[0], other.context).action == ("generate" if is_edited else "score")
        finally:
            (bench.project.folder / "hold").unlink()
        assert first.result() == "generated"


@pytest.mark.slow
def test_during_a_rerun_with_new_weights_a_summary_pools_no_old_video(project):
    model = project.folder / "toy_model.py"
    model.write_text(model.read_text().replace("        noise = np", HOLD))
    for name, text in (("net.yaml", "remember"), ("w.pt", "")):
        (project.folder / name).write_text(text)
    model.write_text(model.read_text().replace("REMEMBERS = True", "REMEMBERS = bool(open('net.yaml').read())"))
    project.configure(on_change="generate")
    project.run()
    (project.folder / "net.yaml").write_text("")
    (project.folder / "hold-s1").touch()
    running = project.start()
    try:
        wait_until(lambda: len(project.events("start")) == 4)
        wait_until(lambda: (project.sample() / "metrics.json").exists() and project.metrics()["ssim"] < 0.5)
        project.memtax("summarize")
        assert project.summary()[0]["scored"] == "1" and float(project.summary()[0]["ssim"]) < 0.5
    finally:
        (project.folder / "hold-s1").unlink()
    project.finish(running)


@pytest.mark.slow
def test_a_smoke_test_beside_a_long_run_does_not_turn_its_gate_green(project):
    model = project.folder / "toy_model.py"
    model.write_text(model.read_text().replace("        noise = np", HOLD))
    (project.folder / "w.pt").write_text("forget")
    project.configure({"options": {"checkpoint": "w.pt"}}, threshold=[{"min_ssim": 0.3}])
    (project.folder / "hold-s1").touch()
    running = project.start()
    try:
        wait_until(lambda: len(project.events("start")) == 2 and (project.sample() / "metrics.json").exists())
        (project.folder / "new.pt").write_text("remember")
        (project.folder / "new.pt").replace(project.folder / "w.pt")
        assert "1 generated" in project.run("--memtax-sample=OV_s0")
        assert project.metrics()["ssim"] > 0.8
    finally:
        (project.folder / "hold-s1").unlink()
    ran = project.finish(running, status=1)
    assert "FAILED" in ran and "mean[casm-toy-all]" in ran and "below" in ran
