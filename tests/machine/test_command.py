"""A method that is a script, which knows nothing of memtax."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from memtax.config import read_config
from memtax.core.errors import ConfigError
from memtax.core.protocol import TASKS, sample_seed
from memtax.media.read import read_frames
from memtax.media.write import write_video
from memtax.run.spec.command_checks import command_faults
from tests.machine.test_model_processes import gone
from tests.run.dependencies.test_fingerprint import plan_of
from tests.support.project import clip, picture

PROMPT = """a "quoted" 'room'; $(touch pwned) `x` {out} {{seed}}\n-- café"""


def use(bench, *command, **table):
    bench.project.configure(methods={"toy": {"command": list(command), "gpus": 0} | table})


def film(bench, name, frames):
    """Lossy, so that encoding it again would show."""
    path = bench.project.folder / name
    write_video(path, [np.stack([picture(index, 32, 24) for index in range(frames)])], fps=16, lossless=False)
    return path


def pixels(path):
    return np.stack(list(read_frames(path)))


def test_every_placeholder_arrives_and_an_exact_mp4_is_stored_as_it_is(bench, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5")
    folder, video = bench.project.folder, film(bench, "made.mp4", 162)
    (folder / "samples.jsonl").write_text(json.dumps({"mode": "OV", "image": "s0.png", "prompt": PROMPT}))
    script = (
        "import json, os, shutil, sys\nshutil.copy('made.mp4', sys.argv[1])\n"
        "for path in sys.argv[2:6]: shutil.copy(path, 'got')\n"
        "json.dump([sys.executable, os.environ['CUDA_VISIBLE_DEVICES'], *sys.argv[6:]], open('got/said', 'w'))"
    )
    bench.write({"infer.py": script, "got/said": ""})
    files = ["{image}", "{poses}", "{intrinsics}", "{prompt_file}"]
    facts = ["--prompt={prompt}", "{seed} {frames} {width}x{height} {sample} {task} {gpus}", "{hfov}"]
    braces = ["{{seed}}", '{"a": {"b": {steps}}}', "{fast}"]
    use(bench, "python", "infer.py", "{out}", *files, *facts, *braces, gpus=1, options={"steps": 4, "fast": True})
    assert bench.once() == "generated"

    python, card, prompt, facts, hfov, *braces = json.loads((folder / "got/said").read_text())
    assert (python, card) == (str(plan_of(bench.project).methods["toy"].python()), "5")
    assert prompt == f"--prompt={PROMPT}" and not (folder / "pwned").exists()
    assert facts == f"{sample_seed(42, 'OV_s0')} 162 64x48 OV_s0 OV 1"
    assert braces == ["{seed}", '{"a": {"b": 4}}', "true"]
    assert (folder / "got/prompt.txt").read_text() == PROMPT
    assert np.array_equal(pixels(folder / "got/input.png")[0], picture(0))
    assert np.array_equal(np.load(folder / "got/poses.npy"), TASKS["OV"].poses)
    assert np.load(folder / "got/intrinsics.npy")[0, 0] == pytest.approx(32 / np.tan(np.radians(float(hfov)) / 2))
    assert (bench.project.sample() / "video.mp4").read_bytes() == video.read_bytes()
    assert bench.once() == "reused"


def test_165_frames_pass_with_trim_tail_and_name_it_without(bench):
    video = film(bench, "made.mp4", 165)
    use(bench, "cp", "made.mp4", "{out}")
    refusal = bench.once()
    assert "165 frames. Expected 162" in refusal and "`trim_tail = true`" in refusal
    assert Path(re.search("under no key, as (.*)", refusal)[1]).read_bytes() == video.read_bytes()

    use(bench, "cp", "made.mp4", "{out}", trim_tail=True)
    bench.project.run("--memtax-sample=OV_s0")
    assert bench.project.metrics()["trimmed_frames"] == 3
    assert np.array_equal(pixels(bench.project.sample() / "video.mp4"), pixels(video)[:162])


@pytest.mark.parametrize("target", ["{out}.npy", "{out_dir}/deep/own name.npy"])
def test_another_container_or_name_gives_the_same_pixels(bench, target):
    frames = pixels(film(bench, "made.mp4", 162))
    np.save(bench.project.folder / "made.npy", frames)
    use(bench, "install", "-D", "made.npy", target)
    assert bench.once() == "generated"
    assert np.array_equal(pixels(bench.project.sample() / "video.mp4"), frames)


@pytest.mark.slow
def test_a_command_that_fails_writes_nothing_or_hangs_fails_its_own_case_with_its_log(bench):
    bench.project.samples(6)
    samples = bench.project.folder / "samples.jsonl"
    samples.write_text(samples.read_text().replace('"s4"', '"s4 \\ud83d"'))
    film(bench, "made.mp4", 162)
    script = """
echo "working on $1"
case $1 in
s0) echo "no such unet" >&2; exit 3;;
s1) ;;
s2) setsid sleep 600 & echo $! > child; sleep 600;;
s3) head -c 3000 made.mp4 > "$2";;
*) cp made.mp4 "$2";;
esac
"""
    bench.write({"run.sh": script})
    use(bench, "sh", "run.sh", "{prompt}", "{out}", timeout=3)
    with bench.run() as run:
        *failures, surrogate, good = run.cases()
    words = ["status 3. Its last line: no such unet", "wrote no video", "timeout of 3 s", "video.mp4: "]
    for index, (failure, word) in enumerate(zip(failures, words, strict=True)):
        assert word in failure and re.findall("working on .*", failure) == [f"working on s{index}"]
    assert "cannot be an argument" in surrogate and good == "generated"
    assert gone(int((bench.project.folder / "child").read_text()))


def test_what_a_command_names_or_imports_counts_but_its_log_does_not(bench):
    film(bench, "made.mp4", 162)
    script = (
        "import shutil, sys, net\n__import__('late')\nopen(sys.argv[3]).read()\nopen(sys.argv[4], 'a').write('x')\n"
    )
    files = {"src/infer.py": script + "shutil.copy('made.mp4', sys.argv[5])", "src/net.py": "", "src/late.py": ""}
    bench.write(files | {"w/a.bin": "", "style.txt": "", "unread.txt": ""})
    use(bench, "python", "src/infer.py", "--ckpt=w", "unread.txt", "style.txt", "rollouts.log", "{out}")
    with bench.run() as run:
        assert run.cases() == ["generated"] * 2
    for file in ("src/net.py", "src/late.py", "style.txt", "w/a.bin", "unread.txt"):
        bench.write({file: "edited = True"})
        if file in ("w/a.bin", "unread.txt"):
            assert f"{file} changed since its videos were made" in bench.once()
        with bench.run(on_change="generate") as run:
            assert run.case() == "generated" and f"generated again: {file} changed" in run.said
    with bench.run() as run:
        assert run.case(0) == "reused"
        bench.write({"style.txt": "# in mid-run"})
        assert "changed during this run" in run.case(1)
    assert bench.count("rollouts") == 7


def test_each_swept_value_has_a_key_of_its_own(bench):
    use(bench, "true", "--memory={memory}", "{out}", sweep={"memory": [2, 4]})
    plan = plan_of(bench.project)
    parts = {name: plan.fingerprint(method).info.fingerprint["option memory"] for name, method in plan.methods.items()}
    assert parts == {"toy_memory_2": "2", "toy_memory_4": "4"}


@pytest.mark.parametrize(
    ("command", "table", "words"),
    [
        (["x", "{imgae}", "{out}"], {}, r"Did you mean 'image'\? .* write \{\{imgae\}\}"),
        (["x", "{seed:04d}", "{out}"], {}, "a format"),
        (["x", "{image}"], {}, "Add {out}"),
        (["x", "{out}"], {"sweep": {"memory": [1, 2]}}, "Add {memory}"),
        (["x", "{seed}", "{out}"], {"options": {"seed": 1}}, "Rename the option"),
    ],
)
def test_a_wrong_placeholder_is_refused_with_the_config(bench, command, table, words):
    use(bench, *command, **table)
    with pytest.raises(ConfigError, match=words):
        read_config(bench.project.folder / "memtax.toml")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["python", "toy_model.py"], None),
        (["python", "lost.py"], "there is no file"),
        (["toy_model.py"], "write ./toy_model.py"),
        (["./toy_model.py"], "Make it executable"),
    ],
)
def test_a_command_that_cannot_start_is_named_without_running_it(bench, command, words):
    use(bench, *command, "{out}")
    faults = command_faults(plan_of(bench.project).methods["toy"])
    assert [words in fault for fault in faults] == [True] * bool(words)


def test_a_finished_video_is_stored_although_its_clip_has_gone_meanwhile(bench):
    project = bench.project
    clip(project.folder / "walk.mp4", 30)
    np.save(project.folder / "walk.npy", np.tile(np.eye(4), (30, 1, 1)))
    script = "import os, numpy, sys\nnumpy.save(sys.argv[1] + '/a.npy', numpy.zeros((16, 48, 64, 3), 'uint8'))\n"
    line = {"video": "walk.mp4", "prompt": "A walk.", "poses": "walk.npy", "hfov": 60}
    bench.write({"clips.jsonl": json.dumps(line), "infer.py": script + "os.rename('walk' + '.mp4', 'away')\n"})
    command = {"command": ["python", "infer.py", "{out_dir}"], "gpus": 0}
    clips = {"clips": "clips.jsonl", "context": 4, "frames": 16}
    project.configure(data={}, datasets={"own": clips}, methods={"toy": command})
    bench.once()
    assert (project.out / "res_own_toy/walk/generation.json").exists() and not list(project.out.rglob("rejected"))
