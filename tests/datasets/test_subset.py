import json
import shutil

import pytest
import typer
from typer.testing import CliRunner

from memtax.cli.subset import subset as command
from memtax.core.camera import Lens
from memtax.core.errors import ConfigError, InputError, MissingInput
from memtax.core.revisits import find_revisits
from memtax.core.views import Views
from memtax.datasets.casm import subset as drawing
from memtax.datasets.casm.files import SCENE_INDEX, write_scene_index
from memtax.datasets.casm.samplelist import Entry, read_sample_list
from memtax.datasets.casm.subset import subset
from memtax.datasets.casm.suite import list_casm
from memtax.datasets.imported import ImportedVideos
from tests.support.datasets import casm_poses, casm_scene, put, unreal_track


@pytest.fixture(scope="module")
def casm(tmp_path_factory):
    root = tmp_path_factory.mktemp("casm")
    for scene in ("Town_0", "Town_1", "Town_2"):
        casm_scene(root, scene, range(20))
    casm_scene(root, "Port_0", [*range(5), *range(10, 254)])
    return root


def drawn(folder, **options):
    return read_sample_list(subset(folder / "list.jsonl", force=True, **options).path)


def test_a_draw_is_seeded_and_spread_and_grows_at_its_end(tmp_path, casm):
    four = drawn(tmp_path, casm=casm, a=4, d=0)
    assert {entry.scene for entry in four} == {"Town_0", "Town_1", "Town_2", "Port_0"}
    assert {entry.scene[:4] for entry in four[:2]} == {"Town", "Port"}
    assert drawn(tmp_path, casm=casm, a=30, d=1)[:4] == four != drawn(tmp_path, casm=casm, a=4, d=0, seed=1)


def test_replays_start_only_where_all_their_frames_are(tmp_path, casm):
    assert {entry.id for entry in drawn(tmp_path, casm=casm, a=0, d=2)} == {"D_Port_0_start10", "D_Port_0_start11"}
    with pytest.raises(MissingInput, match="frames for 2 samples of task D, not 6"):
        drawn(tmp_path, casm=casm)


def test_a_draw_says_when_a_full_download_would_give_another(tmp_path, casm, monkeypatch):
    def notes(root):
        return " ".join(subset(tmp_path / "list.jsonl", casm=root, a=4, d=0, force=True).notes)

    for scenes, frames, partial in ((5, 20, True), (4, 21, True), (4, 20, False)):
        monkeypatch.setattr(drawing, "SCENES", scenes)
        monkeypatch.setattr(drawing, "SCENE_FRAMES", frames)
        assert ("not the list that a full download gives" in notes(casm)) == partial

    casm_scene(tmp_path, "Town_0", [3])
    write_scene_index(tmp_path, {"Town_0": range(20), "Port_0": range(20)})
    assert "The draw is from the whole dataset" in notes(tmp_path)


@pytest.mark.parametrize("index", ["[]", '{"Town_0": 20}', '{"Town_0": [[0, 1.5]]}', '{"Town_0": [[0, 9999999999]]}'])
def test_a_damaged_scene_index_is_not_replaced_by_the_frames_on_disk(tmp_path, index):
    casm_scene(tmp_path, "Town_0", [3])
    put(tmp_path / SCENE_INDEX, index)
    with pytest.raises(InputError, match="Write it again with `memtax download casm --scenes`"):
        drawn(tmp_path, casm=tmp_path, a=1, d=0)


@pytest.mark.parametrize("level", ["", "Context-as-Memory-Dataset"])
@pytest.mark.parametrize(("ending", "hint"), [("_part_aa", "`cat Context-as-Memory-Dataset_"), (".zip", "Run `unzip")])
def test_a_folder_that_holds_only_the_archive_gets_a_hint(tmp_path, level, ending, hint):
    put(tmp_path / "casm" / level / f"Context-as-Memory-Dataset{ending}")
    samples = put(tmp_path / "a.jsonl", '{"mode": "A", "scene": "Town_0", "start_frame": 3}')
    for use in (lambda: drawn(tmp_path, casm=tmp_path / "casm"), lambda: list_casm(tmp_path / "casm", samples)):
        with pytest.raises(MissingInput, match=f"{hint}.*memtax download casm"):
            use()
    casm_scene(tmp_path / "casm" / "Context-as-Memory-Dataset", "Town_0", [3])
    assert len(list_casm(tmp_path / "casm", samples).samples) == 1


def test_open_domain_images_move_with_their_list(tmp_path):
    folder = tmp_path / "here" / "my images"
    for name, text in {
        "a.PNG": "",
        "a.txt": "\ufeff玩具\r\n",
        "b c.jpg": "",
        "._a.png": "",
        "prompt.txt": "All.",
    }.items():
        put(folder / name, text)
    assert [entry.prompt for entry in drawn(tmp_path, ov=folder, ov_prompt="Given.")] == ["玩具", "Given."]
    subset(tmp_path / "here/lists/a.jsonl", ov=folder)
    moved = (tmp_path / "here").rename(tmp_path / "there")
    samples = list_casm(None, moved / "lists/a.jsonl").samples
    found = [(sample.id, sample.first_frame().name, sample.prompt()) for sample in samples]
    assert found == [("OV_a", "a.PNG", "玩具"), ("OV_b c", "b c.jpg", "All.")]


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a.png"], r"no prompt for a\.png"), (["a.png", "A.jpg", "prompt.txt"], "share a results"), ([], "of images")],
)
def test_a_wrong_image_folder_writes_nothing(tmp_path, names, message):
    for name in names:
        put(tmp_path / name, "A bear.")
    with pytest.raises(InputError, match=message):
        drawn(tmp_path, ov=tmp_path)
    assert not (tmp_path / "list.jsonl").exists()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"casm": ".", "a": -1},
        {"casm": ".", "a": 0, "d": 0},
        {"casm": ".", "from_results": "."},
        {"casm": ".", "ov_prompt": "A bear."},
        {"ov": ".", "a": 2},
    ],
)
def test_options_that_cannot_be_met_are_refused(tmp_path, options):
    with pytest.raises(ConfigError, match="--"):
        drawn(tmp_path, **options)


def test_a_list_is_recovered_from_results(tmp_path):
    results = tmp_path / "paper" / "res_casm_test_i3dm"
    folders = {
        "A_0003": {"sample": {"video_name": "Town_1", "startFrame": "40"}, "video": "video.mp4", "caption": "A town."},
        "A_0004": "{",
        "A_train_00001_Town_2_000080": None,
        "D_Port_0_start10": {"scene": "Port_9", "start_frame": 10, "prompt": "A port."},
        "OV_ood_00000_177": {"prompt": "A bear."},
        "OV_own": None,
        "OV_unknown": None,
        "logs": None,
    }
    for name, metrics in folders.items():
        put(results / name / "video.mp4")
        if metrics:
            put(results / name / "metrics.json", metrics if isinstance(metrics, str) else json.dumps(metrics))
    own, bear = put(results / "OV_own/input.png"), put(tmp_path / "ov/177.png")

    written = subset(tmp_path / "list.jsonl", from_results=results.parent, ov=bear.parent)
    assert read_sample_list(written.path) == [
        Entry("A_0003", "A", "Town_1", 40, prompt="A town."),
        Entry("A_0004", "A"),
        Entry("A_train_00001_Town_2_000080", "A", "Town_2", 80),
        Entry("OV_ood_00000_177", "OV", image=bear, prompt="A bear."),
        Entry("OV_own", "OV", image=own),
        Entry("OV_unknown", "OV"),
        Entry("D_Port_0_start10", "D", "Port_0", 10, prompt="A port."),
    ]
    notes = " ".join(written.notes)
    for note in ("not valid JSON", "says scene Port_9", "add them: A_0004", "--ov): OV_unknown.", "D_: logs"):
        assert note in notes
    for sample in list_casm(None, written.path).samples:
        assert ImportedVideos(results.parent, "i3dm").find(sample) == results / sample.id / "video.mp4"
    put(tmp_path / "paper/res_casm_test_hydra/summary.csv")
    with pytest.raises(InputError, match="Name the one"):
        drawn(tmp_path, from_results=results.parent)


def test_the_command_replaces_a_list_only_when_forced(tmp_path, casm):
    app, path = typer.Typer(), put(tmp_path / "list.jsonl", "mine")
    app.command()(command)
    arguments = [f"--casm={casm}", "--a=3", "--d=1", f"--out={path}"]
    assert "--force" in str(CliRunner().invoke(app, arguments).exception)
    assert path.read_text() == "mine"
    assert "3 A, 0 OV, 1 D" in CliRunner().invoke(app, [*arguments, "--force"]).stdout
    assert len(read_sample_list(path)) == 4


def test_an_image_in_a_hubs_cache_keeps_its_own_name(tmp_path):
    """The list lies behind a link too, so that a plain relative path would lead elsewhere."""
    for folder in ("hub/blobs", "hub/snapshots/main", "disk/deep/project"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "hub/blobs/9f2c").write_bytes(b"png")
    (tmp_path / "hub/snapshots/main/wall.png").symlink_to("../../blobs/9f2c")
    (tmp_path / "project").symlink_to("disk/deep/project")
    subset(tmp_path / "project/list.jsonl", ov=tmp_path / "hub/snapshots/main", ov_prompt="A wall")
    [entry] = read_sample_list(tmp_path / "project/list.jsonl")
    assert (entry.image.name, entry.image.read_bytes()) == ("wall.png", b"png")


@pytest.fixture
def tracks(tmp_path):
    """Three scenes that turn without coming back, but for one turn away and back in Town_1, from frame 300 to 420."""
    for scene in ("Town_0", "Town_1", "Port_0"):
        casm_scene(tmp_path, scene, range(600))
        track = unreal_track(600)
        for frame in range(300, 600) if scene == "Town_1" else ():
            yaw = 150 + 2 * max(60 - abs(frame - 360), 0) - max(frame - 420, 0) / 2
            track[str(frame)] |= {"position": [1200 + 4 * max(frame - 420, 0), 0, -200], "rotation": [0, 0, yaw]}
        casm_poses(tmp_path, scene, track)
    return tmp_path


def test_revisits_come_first_and_are_counted_and_the_plain_draw_makes_up_the_rest(tracks):
    plain = drawn(tracks, casm=tracks, a=2, d=3)
    app = typer.Typer()
    app.command()(command)
    options = ["--casm", tracks, "--a", "2", "--d", "3", "--revisits", "--out", tracks / "back.jsonl"]
    assert "1 of the 3 D samples leave a view and come back" in CliRunner().invoke(app, list(map(str, options))).stderr
    entries = read_sample_list(tracks / "back.jsonl")
    assert entries[:2] + entries[3:] == plain[:4]
    sample = list_casm(tracks, tracks / "back.jsonl").samples[2]
    assert sample.scene == "Town_1" and 130 < sample.start_frame < 340
    assert find_revisits(Views(sample.trajectory(), Lens(52.67, 31.1)))


def test_revisits_say_which_poses_they_need(tracks):
    (tracks / "jsons/Town_1.json").unlink()
    notes = " ".join(subset(tracks / "list.jsonl", casm=tracks, d=2, revisits=True).notes)
    assert "0 of the 2 D samples" in notes and "lacks the poses of Town_1" in notes
    shutil.rmtree(tracks / "jsons")
    with pytest.raises(MissingInput, match="has no scene's poses, which --revisits searches"):
        drawn(tracks, casm=tracks, revisits=True)
    with pytest.raises(ConfigError, match="chooses among D samples"):
        drawn(tracks, casm=tracks, d=0, revisits=True)
