"""`memtax keep`, and `--memtax-regenerate` as a decision that lasts."""

import json
import re
import shlex
import signal
import time

import pytest

from memtax.run.regenerate import begin_regeneration
from tests.support.project import wait_until
from tests.support.reuse import install, keep_all


def edit(project, old="REMEMBERS = True", new="REMEMBERS = True; print()"):
    file = project.folder / "toy_model.py"
    file.write_text(file.read_text().replace(old, new, 1))


def test_after_a_kept_edit_nothing_is_generated_and_after_a_real_edit_everything(project):
    project.run()
    scores = project.csvs()
    edit(project)
    assert "add --yes" in project.memtax("keep", "toy", status=1)
    assert "toy_model.py changed" in project.run("--memtax-stored-only", status=1)

    kept = project.memtax("keep", "toy", "--yes")
    assert "What differs: toy_model.py [casm/toy/OV_s0, casm/toy/OV_s1]" in kept and "Kept 2 videos." in kept
    assert project.csvs() == scores
    assert "0 generated, 0 scored from existing videos, 2 reused" in project.run()
    record = json.loads((project.sample() / "generation.json").read_text())
    assert [one["despite"] for one in record["kept"]] == [["toy_model.py"]]
    assert project.metrics()["provenance"]["kept"] == record["kept"]
    assert "toy has no video to keep" in project.memtax("keep", "toy", "--yes")

    edit(project, "REMEMBERS = True", "REMEMBERS = False")
    assert "2 generated" in project.run()
    assert project.metrics()["provenance"]["kept"] == []


def test_it_keeps_no_video_of_other_inputs_another_seed_or_an_earlier_version(project):
    project.samples(3)
    project.run()
    edit(project, "REMEMBERS = True", "REMEMBERS = False")
    project.run("-k", "s0 or s1")
    edit(project, "import json", "import json; print()")
    samples = project.folder / "samples.jsonl"
    samples.write_text(samples.read_text().replace('"prompt": "s1"', '"prompt": "another"'))
    kept = project.memtax("keep", "toy", "--yes")
    assert "made from other inputs: prompt changed [casm/toy/OV_s1]" in kept
    assert "made by an earlier version of the method than the others [casm/toy/OV_s2]" in kept
    assert "2 generated, 0 scored from existing videos, 1 reused" in project.run()

    project.configure(seed=7)
    assert "made with another seed" in project.memtax("keep", "toy", "--yes")
    assert "has no method 'tyo'. Did you mean 'toy'?" in project.memtax("keep", "tyo", status=1)


def test_a_sample_that_fails_under_regenerate_does_not_get_its_old_video_back(project):
    edit(
        project, "        noise = np", "        assert not os.path.exists(f'fail-{request.prompt}')\n        noise = np"
    )
    project.run()
    (project.folder / "fail-s1").touch()
    project.run("--memtax-regenerate", status=1)
    assert project.summary()[0]["scored"] == "1"
    assert "To take that back, name toy" in project.memtax("keep", "--all", "--yes")
    (project.folder / "fail-s1").unlink()
    assert "1 generated, 0 scored from existing videos, 1 reused" in project.run()
    ran = project.run("--memtax-regenerate")
    assert "2 generated" in ran and "resumes" not in ran


@pytest.mark.slow
def test_regenerate_again_after_a_failure_does_only_what_is_unfinished_or_has_changed(project):
    fail = "        assert not os.path.exists(f'fail-{request.prompt}')\n        noise = np"
    edit(project, "        noise = np", fail)
    project.samples(3)
    project.run()
    (project.folder / "fail-s1").touch()
    project.run("--memtax-regenerate", status=1)
    ran = project.run("--memtax-regenerate", status=1)
    assert "0 generated, 0 scored from existing videos, 2 reused" in ran
    assert "--memtax-regenerate resumes" in ran and "To start over, give --memtax-regenerate=again" in ran
    assert "2 generated" in project.run("--memtax-regenerate=again", status=1)

    (project.folder / "fail-s1").unlink()
    samples = project.folder / "samples.jsonl"
    samples.write_text(samples.read_text().replace('"prompt": "s2"', '"prompt": "another"'))
    assert "2 generated, 0 scored from existing videos, 1 reused" in project.run("--memtax-regenerate")


def test_it_names_each_file_package_and_variable_and_reaches_any_results_folder(bench, tmp_path):
    site, project = tmp_path / "env/site-packages", bench.project
    install(bench, site, "world", "1.0", "")
    bench.write({"net.yaml": "steps: 1", "other.py": "from model import Model"})
    bench.model(head=f"import os, sys\nsys.path.append('{site}')\nimport world\nos.getenv('STEPS'), open('net.yaml')")
    methods = {name: {"adapter": f"{file}:Model", "gpus": 0} for name, file in (("a", "model.py"), ("b", "other.py"))}
    project.configure(methods=methods)
    project.samples(1)
    out = str(tmp_path / "job results")
    project.run(f"--memtax-out={out}")
    install(bench, site, "world", "1.1", "")
    bench.write({"net.yaml": "steps: 2", "other.py": "from model import Model\nprint()"})
    asked = project.run(f"--memtax-out={out}", "--memtax-method=a", status=1, STEPS="2")
    command = shlex.split(re.search(r"run: memtax (keep a .*)", asked.text)[1])
    assert command == ["keep", "a", "--out", out]

    kept = project.memtax("keep", "--out", out, "--yes", STEPS="2")
    assert all(name in kept for name in ("net.yaml", "the package world (1.0 → 1.1)", "the variable STEPS"))
    assert "Kept 1 video." in kept and "To keep it, name b or add --all" in kept
    assert "other.py" in project.memtax("keep", "--all", "--out", out, "--yes", STEPS="2")
    assert "0 generated, 0 scored from existing videos, 2 reused" in project.run(f"--memtax-out={out}", STEPS="2")
    assert "there is no folder" in project.memtax("keep", "--out", "nowhere", status=1)


def test_on_change_answers_for_a_job_and_the_flag_overrides_it(project):
    edit(project, "REMEMBERS = True", "REMEMBERS = not os.getenv('FORGET')")
    project.configure(on_change="generate")
    project.run()
    assert "the variable FORGET changed" in project.run("--memtax-on-change=ask", status=1, FORGET="1")
    assert "2 generated" in project.run(FORGET="1")
    assert "0 generated" in project.run()


def test_a_regeneration_under_a_methods_earlier_name_holds_for_keep_too(bench):
    project = bench.project
    project.samples(1)
    with bench.run() as run:
        assert run.case() == "generated"
        begin_regeneration(run.specs, time.time(), again=False)
    project.configure({"sweep": {"pause": [0]}})
    (project.out / "res_casm_test_toy_pause_0").mkdir()
    assert "Not kept: --memtax-regenerate was given" in project.memtax("keep", "--yes")


def test_reordering_seeds_brings_back_no_video_from_before_regenerate(project):
    project.samples(1)
    project.configure(seeds=[1, 2])
    project.run()
    project.configure(seeds=[2, 1])
    project.run("--memtax-regenerate")
    newest = json.loads((project.sample() / "generation.json").read_text())["created"]
    project.configure(seeds=[1, 2])
    assert "0 generated" in project.run()
    assert json.loads((project.sample() / "seed_2/generation.json").read_text())["created"] == newest


@pytest.mark.slow
def test_the_same_command_resumes_a_regeneration_that_was_cut_short(project):
    wait = "        while os.path.exists(f'hold-{request.prompt}'):\n            time.sleep(0.01)\n        noise = np"
    edit(project, "        noise = np", wait)
    project.run()
    (project.folder / "hold-s1").touch()
    running = project.start("--memtax-regenerate")
    wait_until(lambda: len(project.events("start")) == 4)
    running.send_signal(signal.SIGTERM)
    project.finish(running, status=-signal.SIGTERM)
    assert project.summary()[0]["scored"] == "1"
    (project.folder / "hold-s1").unlink()
    steps = json.loads(project.memtax("plan", "--json", "--memtax-regenerate").text.splitlines()[-1])["steps"]
    assert [step["action"] for step in steps] == ["reuse", "generate"]
    ran = project.run("--memtax-regenerate")
    assert "1 generated, 0 scored from existing videos, 1 reused" in ran and "--memtax-regenerate resumes" in ran


def test_a_path_that_is_added_to_watch_can_be_kept_and_then_counts(bench):
    bench.write({"lut.cube": "1"})
    bench.model()
    assert bench.once() == "generated"
    bench.model(watch=["lut.cube"])
    keep_all(bench)
    assert bench.once() == "reused"
    bench.write({"lut.cube": "2"})
    assert bench.once() == "generated"
