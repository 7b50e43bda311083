"""Scripts that the user cannot edit: where they listen, what they open and what they leave behind."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from memtax.config import read_config
from memtax.core.errors import ConfigError
from memtax.media.write import write_video
from tests.machine.test_command import use


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Rollouts of 162 frames, each filled with one value, by which a test can tell which was stored."""
    folder = tmp_path_factory.mktemp("made")
    for level, name in ((1, "a.mp4"), (2, "b.mp4")):
        write_video(folder / name, [np.full((162, 16, 16, 3), level, np.uint8)], fps=16, lossless=True)
    (folder / "frames").mkdir()
    for index in range(162):
        Image.new("RGB", (16, 16), (3, 3, 3)).save(folder / f"frames/{index:04}.png")
    np.save(folder / "frames.npy", np.full((162, 16, 16, 3), 4, np.uint8))
    np.save(folder / "poses.npy", np.tile(np.eye(4), (162, 1, 1)))
    return folder


def writes(bench, made, files, then="", **table):
    """A command that copies these of `made` into its output folder."""
    shutil.rmtree(staged := bench.project.folder.parent / "staged", ignore_errors=True)
    for name, source in files.items():
        (staged / name).parent.mkdir(parents=True, exist_ok=True)
        if source == "frames":
            shutil.copytree(made / source, staged / name, dirs_exist_ok=True)
        else:
            shutil.copy(made / source, staged / name)
    use(bench, "sh", "-c", f'cp -r ../staged/. "$0"; {then}', "{out_dir}", **table)


def rejected_videos(bench):
    return sorted(path.read_bytes() for path in (bench.project.sample() / "rejected").rglob("*.mp4"))


@pytest.mark.parametrize(
    ("files", "named", "output", "level"),
    [
        ({"demo.mp4": "a.mp4", "demo_icons.mp4": "b.mp4"}, "demo.mp4, demo_icons.mp4", "demo.mp4", 1),
        ({"x/1_raw.mp4": "a.mp4", "x/1_final.mp4": "b.mp4"}, "x/1_final.mp4, x/1_raw.mp4", "*_final.mp4", 2),
        ({".": "frames", "depth_vis.mp4": "a.mp4"}, "depth_vis.mp4, *.png", "*.png", 3),
        ({"rgb": "frames", "depth_vis.mp4": "a.mp4"}, "depth_vis.mp4, rgb/*.png", "rgb", 3),
        ({"rgb.npy": "frames.npy", "depth_vis.mp4": "a.mp4"}, "depth_vis.mp4, rgb.npy", "rgb.npy", 4),
    ],
)
def test_several_videos_are_named_and_kept_and_output_picks_one(bench, made, files, named, output, level):
    videos = sorted((made / source).read_bytes() for source in files.values() if source.endswith(".mp4"))
    writes(bench, made, files)
    assert f"several videos: {named}. Pick one with `output`" in bench.once()
    assert rejected_videos(bench) == videos
    writes(bench, made, files, output=output)
    assert (bench.once(), bench.level()) == ("generated", level)
    assert len(rejected_videos(bench)) == len(videos) + 1


@pytest.mark.parametrize(
    "files",
    [
        {"video.mp4/sample_0.mp4": "a.mp4"},
        {"x.mp4": "a.mp4", "0.png": "frames/0000.png", "1.png": "frames/0001.png", "poses.npy": "poses.npy"},
    ],
    ids=["out is a folder", "previews and poses"],
)
def test_the_only_video_is_scored(bench, made, files):
    writes(bench, made, files)
    assert (bench.once(), bench.level(), rejected_videos(bench)) == ("generated", 1, [])


def test_another_output_is_another_video_and_one_that_matches_nothing_says_what_is_there(bench, made):
    files = {"a.mp4": "a.mp4", "b.mp4": "b.mp4"}
    for level, output in enumerate(files, 1):
        writes(bench, made, files, output=output)
        assert (bench.once(), bench.level()) == ("generated", level)
    writes(bench, made, files, output="*.mov")
    assert "no file that matches output = '*.mov'. It wrote a.mp4, b.mp4" in bench.once()


@pytest.mark.parametrize(("then", "timeout"), [("exit 3", 60), ("kill -SEGV $$", 60), ("exec sleep 600", 1)])
def test_a_command_that_dies_after_saving_keeps_its_video(bench, made, then, timeout):
    writes(bench, made, {"video.mp4": "a.mp4"}, then, timeout=timeout)
    kept = Path(re.search("under no key, as (.*)", bench.once())[1])
    assert kept.parent == bench.project.sample() / "rejected" and kept.read_bytes() == (made / "a.mp4").read_bytes()
    assert not (bench.project.sample() / "video.mp4").exists()


def test_a_script_gets_a_free_port_its_gpus_and_paths_that_work_anywhere(bench, made, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    monkeypatch.setenv("MASTER_PORT", "29500")
    folder = bench.project.folder
    script = (
        "import json, os, shutil, socket, sys\nsaid = open('said.log', 'w')\nos.chdir('/')\n"
        "socket.create_server(('127.0.0.1', int(sys.argv[1])))\n"
        "json.dump([os.environ['MASTER_PORT'], *sys.argv[1:-1]], said)\n"
        f"shutil.copy({str(made / 'a.mp4')!r}, sys.argv[-1])"
    )
    bench.write({"infer.py": script, "weights.pt": "", "ckpt/vae.pt": "", "wan/net.py": ""})
    options = {"checkpoint": "weights.pt", "parts": "./ckpt/", "loras": ["ckpt/vae.pt"], "family": "wan", "context": 8}
    given = ["checkpoint={checkpoint}", "{parts}", "{loras}", "{family}", "/mnt/{checkpoint}", "{context}"]
    command = ["python", "{config_dir}/infer.py", "{port}", "{devices}", *given, "{out}"]
    use(bench, *command, options=options, gpus=2)
    assert bench.once() == "generated"
    variable, port, devices, checkpoint, parts, loras, *as_written = json.loads((folder / "said.log").read_text())
    assert variable == port != "29500" and devices == "5,7"
    assert checkpoint == f"checkpoint={folder}/weights.pt" and (folder / "ckpt").samefile(parts)
    assert json.loads(loras) == [f"{folder}/ckpt/vae.pt"] and as_written == ["wan", "/mnt/weights.pt", "8"]

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    moved = folder.rename(folder.with_name("moved"))
    bench.project.folder, bench.project.out = moved, moved / "results"
    assert bench.once() == "reused"
    bench.write({"infer.py": script + "\nedited = True"})
    assert bench.once() == "generated"


def test_a_sweep_over_a_pattern_keeps_its_names_as_it_grows(bench):
    def names(pattern, *files):
        bench.write(dict.fromkeys(files, ""))
        use(bench, "x", "{ckpt}", "{out}", sweep={"ckpt": pattern})
        methods = read_config(bench.project.folder / "memtax.toml").methods
        return [(name.removeprefix("toy_ckpt_"), table.options["ckpt"]) for name, table in methods.items()]

    steps = [("step_900", "ckpt/step_900.pt"), ("step_1000", "ckpt/step_1000.pt")]
    assert names("ckpt/*.pt", "ckpt/step_1000.pt", "ckpt/step_900.pt", "ckpt/.partial.pt") == steps
    assert names("runs/*/model.pt", "runs/lr0.1/model.pt") == [("lr0.1", "runs/lr0.1/model.pt")]
    assert [name for name, _ in names("runs/*/model.pt", "runs/lr0.2/model.pt")] == ["lr0.1", "lr0.2"]
    assert [name for name, _ in names("runs/**/*.pt")] == ["lr0.1_model", "lr0.2_model"]
    assert names([path for _, path in steps]) == steps
    with pytest.raises(ConfigError, match="no file matches 'lost/"):
        names("lost/*.pt")
    with pytest.raises(ConfigError, match="takes a list, or a pattern"):
        names("ckpt/step_900.pt")


@pytest.mark.parametrize(("top", "own"), [({"seeds": [1, 2]}, {}), ({}, {"seeds": [1, 2]})])
def test_several_seeds_need_a_command_that_is_told_them(bench, top, own):
    def read(*arguments, **table):
        bench.project.configure(methods={"toy": {"command": ["x", *arguments, "{out}"], **table}}, **top)
        return read_config(bench.project.folder / "memtax.toml")

    with pytest.raises(ConfigError, match=r"never told the seed. Add \{seed\}"):
        read(**own)
    assert read("--seed={seed}", **own).methods["toy"].command and read(seed=1).methods["toy"].seed == 1


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"length": 81}, 'like "4k\\+1"'),
        ({"length": "0k+1"}, 'like "4k\\+1"'),
        ({"pose_every": 0}, "pose_every: Input should be greater"),
        ({"keys": {"turn": 0}}, "keys.turn: Input should be greater"),
        ({"command": ["x", "{keys}", "{out}"]}, "Add keys = "),
        ({"output": "../x.mp4"}, "within {out_dir}"),
        ({"output": "{out_dir}/x.mp4"}, "within {out_dir}"),
        ({"command": None, "adapter": "freeze", "output": "x.mp4"}, "there is none"),
    ],
)
def test_a_wrong_setting_is_refused_with_the_config(bench, table, words):
    bench.project.configure(methods={"toy": {"command": ["x", "{out}"]} | table})
    with pytest.raises(ConfigError, match=words):
        read_config(bench.project.folder / "memtax.toml")
