"""`memtax keep`, and `--memtax-regenerate` as a decision that lasts."""

import json
import signal

from tests.suite.project import wait_until


def edit(project, old="REMEMBERS = True", new="REMEMBERS = True  # a comment"):
    file = project.folder / "toy_model.py"
    file.write_text(file.read_text().replace(old, new, 1))


def test_after_a_comment_nothing_is_generated_and_after_a_real_edit_everything(project):
    project.run()
    scores = project.csvs()
    edit(project)
    assert "add --yes" in project.memtax("keep", "toy", status=1)
    assert "adapter code changed" in project.run("--memtax-stored-only", status=1)

    kept = project.memtax("keep", "toy", "--yes")
    assert "What differs: adapter code [casm/toy/OV_s0, casm/toy/OV_s1]" in kept and "Kept 2 videos." in kept
    assert project.csvs() == scores
    assert "0 generated, 0 scored from existing videos, 2 reused" in project.run()
    record = json.loads((project.sample() / "generation.json").read_text())
    assert [one["despite"] for one in record["kept"]] == [["adapter code"]]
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
    edit(project, "import json", "import json  # a comment")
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
    (project.folder / "fail-s1").unlink()
    assert "1 generated, 0 scored from existing videos, 1 reused" in project.run()
    assert "2 generated" in project.run("--memtax-regenerate")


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
    assert "1 generated, 0 scored from existing videos, 1 reused" in project.run("--memtax-regenerate")
