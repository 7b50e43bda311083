"""A custom metric's scores are of its code of today, at every scope."""

import re
import signal
import tomllib

import numpy as np
import pytest

from tests.support.project import recipe, wait_until


def write(project, files):
    for name, text in files.items():
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / name).write_text(text)


def configure(project, toy=None, threshold=None, gain=False, **metrics):
    tables = {name: {"better": "lower", **table} for name, table in metrics.items()}
    project.configure(toy, custom_metrics=tables, metrics=["ssim", *metrics], threshold=threshold, revisit_gain=gain)


@pytest.mark.slow
@pytest.mark.parametrize(
    "code",
    [
        "import sys\nsys.path.append('../lib')\nfrom helper import V\ndef f(a, b): return V",
        "def f(a, b):\n    import sys\n    sys.path.append('../lib')\n    from helper import V\n    return V",
    ],
    ids=["at the top", "in the function"],
)
def test_it_is_scored_again_after_an_edit_in_another_folder_or_of_its_direction(project, code):
    project.samples(1)
    write(project, {"mine.py": code, "../lib/helper.py": "V = 1"})
    configure(project, m={"function": "mine.py:f"})
    project.run()
    write(project, {"../lib/helper.py": "V = 2"})
    assert "0 generated, 1 scored" in project.run() and project.metrics()["m"] == 2
    configure(project, m={"function": "mine.py:f", "better": "higher"})
    assert "metric m's direction (lower → higher) changed" in project.run()


@pytest.mark.slow
@pytest.mark.parametrize(
    "value",
    [
        "int(open('refs/scale.txt').read())",
        "int(open('re' + 'fs/sca' + 'le.txt').read())",
        "int(run(['cat', 'refs/scale.txt']))",
    ],
    ids=["named", "worked out", "compiled"],
)
def test_it_is_scored_again_when_a_file_that_it_reads_when_called_changes(project, value):
    project.samples(1)
    code = "from subprocess import check_output as run\n"
    code += f"def f(a, b):\n    open('calls.log', 'a').write('x')\n    return {value}"
    write(project, {"mine.py": code, "refs/scale.txt": "1"})
    configure(project, m={"function": "mine.py:f"})
    project.run()
    assert "1 reused" in project.run()
    write(project, {"refs/scale.txt": "2"})
    ran = project.run()
    assert "0 generated, 1 scored" in ran and "refs/scale.txt changed" in ran and project.metrics()["m"] == 2


def test_two_metrics_each_have_their_own_modules_as_of_the_runs_start(project):
    code = "def f(a, b):\n    import utils\n    return utils.V"
    write(project, {"a/m.py": code, "b/m.py": code, "a/utils.py": "V = 1", "b/utils.py": "V = 2"})
    edit = "open('a/utils.py', 'w').write('V = 3')\n"
    write(project, {"toy_model.py": edit + (project.folder / "toy_model.py").read_text()})
    configure(project, one={"function": "a/m.py:f"}, two={"function": "b/m.py:f"})
    project.run()
    assert (project.metrics()["one"], project.metrics()["two"]) == (1, 2)
    assert "0 generated, 2 scored" in project.run() and project.metrics()["one"] == 3


def test_a_metric_that_hangs_does_not_keep_a_cancelled_run_from_ending(project):
    write(project, {"mine.py": "import time\ndef f(a, b):\n    open('hangs', 'w').close()\n    time.sleep(600)"})
    configure(project, m={"function": "mine.py:f"})
    running = project.start("--junitxml=junit.xml")
    wait_until((project.folder / "hangs").exists)
    running.send_signal(signal.SIGTERM)
    assert "run[incomplete]" in project.finish(running, status=-signal.SIGTERM).failures()


def test_a_metric_of_a_whole_video(project):
    code = "def f(frames, truth):\n    assert (frames.shape, truth.shape) == ((162, 352, 640, 3), (1, 352, 640, 3))\n"
    write(project, {"mine.py": code + "    return abs(frames[-1].astype(int) - truth[-1]).mean()"})
    write(project, {"frame.py": "def f(frame, truth): return abs(frame.astype(int) - truth).mean()"})
    project.samples(1)
    configure(project, gain=True, whole={"function": "mine.py:f", "scope": "video"}, end={"function": "frame.py:f"})
    project.run()
    row = project.summary()[0]
    assert float(row["whole"]) == float(row["end"]) > 0


@pytest.mark.slow
def test_a_metric_of_a_whole_suite(project):
    code = "def f(videos, truths):\n    open('calls.log', 'a').write('x')\n"
    code += "    assert [path.name for path in truths] == ['input.png'] * len(videos)\n    return len(videos) * {}"
    write(project, {"mine.py": code.format(10)})
    configure(project, threshold=[{"max_fd": 25}], fd={"function": "mine.py:f", "scope": "suite"})
    project.run("-k", "s0")
    assert not (project.folder / "calls.log").exists()
    for _ in range(2):
        project.run()
    assert float(project.summary()[0]["fd"]) == 20 and (project.folder / "calls.log").read_text() == "x"

    write(project, {"mine.py": code.format(20)})
    ran = project.run(status=1)
    assert "2 reused" in ran and "fd 40" in ran.failures()["mean[casm-toy-all]"]
    project.samples(3)
    project.run("-k", "s0")
    assert not project.summary()[0].get("fd")
    write(project, {"mine.py": code.format("float('nan')")})
    assert "casm/toy: fd is nan" in project.run(status=1)


@pytest.mark.slow
def test_the_frechet_recipe_gives_the_textbook_distance(project):
    from scipy.linalg import sqrtm

    page = recipe("A metric of a whole suite")
    code, table = (
        re.search(rf"```{kind}\n(# (?:frechet|memtax).*?)```", page, re.DOTALL)[1] for kind in ("python", "toml")
    )
    try:
        exec(code, names := {})
    except OSError:
        pytest.skip("needs the Hugging Face hub")
    project.samples(3)
    write(project, {"frechet.py": code})
    project.configure(**{key: tomllib.loads(table)[key] for key in ("metrics", "custom_metrics")})
    project.run()

    files = [[project.sample(f"OV_s{n}") / name for n in range(3)] for name in ("video.mp4", "input.png")]
    a, b = (np.array([names["feature"](file) for file in side], float) for side in files)
    one, other = np.cov(a.T), np.cov(b.T)
    expected = np.sum((a.mean(0) - b.mean(0)) ** 2) + np.trace(one + other - 2 * sqrtm(one @ other).real)
    assert float(project.summary()[0]["fd"]) == pytest.approx(expected, abs=0.05) and expected > 1
