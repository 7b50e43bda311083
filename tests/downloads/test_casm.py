import io
import json
import random
import zipfile

import numpy as np
import pytest
from PIL import Image

from memtax.core.errors import InputError
from memtax.datasets.casm.samplelist import read_sample_list
from memtax.datasets.casm.subset import subset
from memtax.downloads import archive
from memtax.downloads.api import download
from memtax.downloads.casm import REPOSITORY
from memtax.downloads.plan import DownloadError
from tests.support.datasets import put, sample_list, unreal_track
from tests.support.downloads import command, files_in, pasted
from tests.support.hub_server import TOKEN
from tests.support.project import Project, picture, to_toml

TOP = "Context-as-Memory-Dataset"
INDEX = "memtax-scenes.json"
SCENES = {"Town_0": range(300), "Town_1": range(260), "Port_0": [*range(5), *range(10, 270)], "Port_1": range(30)}
A = {"mode": "A", "scene": "Port_1", "start_frame": 3}
D = {"mode": "D", "scene": "Town_0", "start_frame": 20}
D_FILES = {"captions.txt", "jsons/Town_0.json", *(f"frames/Town_0/{frame:04d}.png" for frame in range(20, 263))}


@pytest.fixture(scope="module")
def dataset():
    files = {"captions.txt": "".join(f"{scene}/0000_0076.mp4\tIn {scene}.\n" for scene in SCENES).encode()}
    for number, (scene, frames) in enumerate(SCENES.items()):
        files[f"jsons/{scene}.json"] = json.dumps({"CineCameraActor": unreal_track(300)}).encode()
        view = picture(number, 400, 27)
        for frame in frames:
            Image.fromarray(view[:, frame : frame + 48]).save(png := io.BytesIO(), "PNG", compress_level=0)
            files[f"frames/{scene}/{frame:04d}.png"] = png.getvalue()
            files[f"overlap_labels/{scene}/{frame}.json"] = b'{"overlapping_frames": []}'
    return files


def publish(hub, files, *, parts=9, compression=zipfile.ZIP_DEFLATED):
    """Publishes the files as a ZIP64 archive in parts, and gives the length of its directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 50_000)
        with zipfile.ZipFile(whole := io.BytesIO(), "w", compression, compresslevel=1) as packed:
            for name, content in files.items():
                packed.writestr(f"{TOP}/{name}", content)
    content = whole.getvalue()
    step = len(content) // parts + 1
    slices = {f"{TOP}_part_a{chr(97 + part)}": content[part * step : (part + 1) * step] for part in range(parts)}
    hub.publish(REPOSITORY, dict(reversed(slices.items())) | {"README.md": b"CASM"}, "dataset")
    return len(content) - packed.start_dir


def few(dataset):
    return {name: content for name, content in dataset.items() if name == "captions.txt" or "frames/Port_1" in name}


def check(folder, dataset, names):
    assert files_in(folder) == {*names, INDEX}
    assert all((folder / name).read_bytes() == dataset[name] for name in names)


@pytest.mark.parametrize("order", ["by name", "shuffled"])
def test_a_subset_moves_little_more_than_its_own_bytes(hub, dataset, tmp_path, monkeypatch, order):
    monkeypatch.setattr(archive, "REQUEST_BYTES", 100_000)
    names = sorted(dataset)
    if order == "shuffled":
        random.Random(0).shuffle(names)
    directory = publish(hub, {name: dataset[name] for name in names}, compression=zipfile.ZIP_STORED)
    done = download("casm", samples=sample_list(tmp_path / "a.jsonl", A, D))
    wanted = D_FILES | {"frames/Port_1/0003.png"}
    check(done.folder, dataset, wanted)
    own, moved = sum(len(dataset[name]) for name in wanted), sum(seen.sent for seen in hub.seen)
    assert done.size == own
    assert own < moved - directory < 1.2 * own
    assert len(hub.fetched()) < (30 if order == "by name" else 250)


@pytest.mark.slow
def test_from_nothing_to_scores(hub, dataset, tmp_path):
    publish(hub, dataset)
    project = Project(tmp_path / "my project")
    root = project.folder / "data" / TOP
    assert f"Next: memtax subset --casm '{root}'" in project.memtax("download", "casm", "--scenes")
    assert files_in(root) == {INDEX}

    drawn = read_sample_list(subset(project.folder / "casm_test.jsonl", casm=root, a=1, d=1).path)
    ran = command("casm", "--to", root, "--samples", project.folder / "casm_test.jsonl")
    settings = {"metrics": ["psnr"], "camera_check": False, "revisit_gain": False, "kernels": "reference"}
    toy = {"toy": {"adapter": "toy_model.py:Toy", "gpus": 0}}
    (project.folder / "memtax.toml").write_text(to_toml(settings | {"methods": toy}) + ran.stdout)
    assert "2 passed" in project.run()
    assert {event["prompt"] for event in project.events("start")} == {f"In {entry.scene}." for entry in drawn}
    assert [project.metrics(entry.id)["frames"] for entry in drawn] == [324, 243]
    assert np.isfinite(float(project.summary()[0]["psnr"]))


def test_a_draw_is_that_of_a_full_download_before_and_after_frames_arrive(hub, dataset, tmp_path):
    publish(hub, dataset)
    for name in dataset:
        if name.startswith("frames/"):
            put(tmp_path / "full" / name)

    def draw(casm, **options):
        return subset(tmp_path / "a.jsonl", casm=casm, force=True, **options).path.read_text()

    download("casm", "part", scenes=True)
    assert draw("part") == draw("full")
    draw("part", a=3, d=0)
    download("casm", "part", samples="a.jsonl")
    assert len(list(tmp_path.glob("part/frames/*/*.png"))) == 3
    for seed in range(3):
        assert draw("part", a=20, d=9, seed=seed) == draw("full", a=20, d=9, seed=seed)


def test_a_larger_list_adds_only_what_is_missing(hub, dataset, tmp_path):
    publish(hub, dataset)
    # The config names both, and the archive was once unpacked by hand, which doubles the folder.
    pasted('[data]\ncasm = "casm"\ncasm_samples = "a.jsonl"', tmp_path)
    root = put(tmp_path / "casm" / TOP / "frames/.keep").parents[1]
    sample_list(tmp_path / "a.jsonl", D, {"mode": "OV", "id": "bear"}, {"mode": "A", "id": "0003"})
    planned = download("casm", dry_run=True)
    assert files_in(root) == set()
    assert "nothing is fetched for them: A_0003" in planned.notes[0]
    assert download("casm") == planned

    hub.seen.clear()
    sample_list(tmp_path / "a.jsonl", D, D | {"scene": "town_0", "start_frame": 22})
    added = {"frames/Town_0/0263.png", "frames/Town_0/0264.png"}
    done = download("casm")
    check(root, dataset, D_FILES | added)
    assert (
        sum(seen.sent for seen in hub.fetched()) < 1.2 * done.fetched == 1.2 * sum(len(dataset[name]) for name in added)
    )


def test_ranges_outlast_a_rate_limit_and_dropped_connections(hub, dataset, tmp_path, monkeypatch):
    publish(hub, few(dataset), parts=3)
    hub.gated.add(REPOSITORY)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.fail("GET .*/resolve/", 429, times=2)
    download("casm", scenes=True)
    hub.fail("GET /content/", "drop", times=3)
    done = download("casm", samples=sample_list(tmp_path / "a.jsonl", A | {"prompt": "Mine."}))
    check(done.folder, dataset, ["frames/Port_1/0003.png"])
    assert not any(times for *_, times in hub.faults)
    assert not any("authorization" in seen.headers for seen in hub.fetched())


def test_a_server_that_ignores_range_is_stopped_early(hub, tmp_path):
    hub.publish(REPOSITORY, {f"{TOP}_part_aa": bytes(40 * 2**20)}, "dataset")
    hub.honours_range = False
    with pytest.raises(DownloadError, match=r"ignores range requests.*HF_ENDPOINT"):
        download("casm", scenes=True)
    assert sum(seen.sent for seen in hub.seen) < 20 * 2**20
    assert files_in(tmp_path) == set()


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED], ids=["stored", "deflated"])
def test_a_damaged_frame_is_never_written(hub, dataset, tmp_path, compression):
    publish(hub, few(dataset), parts=1, compression=compression)
    samples = sample_list(tmp_path / "a.jsonl", A | {"prompt": "Mine."})
    root = download("casm", scenes=True).folder
    hub.fail("GET /content/", "garble")
    with pytest.raises(DownloadError, match=r"frames/Port_1/0003\.png is damaged"):
        download("casm", samples=samples)
    assert [path.name for path in root.rglob("*") if path.is_file()] == [INDEX]
    check(download("casm", samples=samples).folder, dataset, ["frames/Port_1/0003.png"])


def test_a_name_in_the_archive_never_leads_out_of_the_folder(hub, dataset, tmp_path):
    strays = ["../../stray.txt", "frames/../0003.png", "frames/../../0003.png", "../frames/Port_1/0003.png"]
    publish(hub, few(dataset) | dict.fromkeys(strays, b"stray"))
    samples = sample_list(tmp_path / "a.jsonl", A)
    root = download("casm", "deep/down/casm", samples=samples).folder
    check(root, dataset, ["captions.txt", "frames/Port_1/0003.png"])
    assert len(files_in(tmp_path / "deep")) == 3
    assert list(json.loads((root / INDEX).read_text())) == ["Port_1"]


def test_a_list_or_an_archive_that_does_not_fit_is_refused(hub, dataset, tmp_path):
    publish(hub, few(dataset))
    for entry, message in (
        (A | {"scene": "Prot_1"}, "Did you mean 'Port_1'"),
        (A | {"start_frame": 30}, r"A_Port_1_start30 needs frames/Port_1/0030\.png, which CASM lacks"),
    ):
        with pytest.raises(InputError, match=message):
            download("casm", samples=sample_list(tmp_path / "a.jsonl", A, entry))
    publish(hub, {"videos/0.mp4": b""})
    with pytest.raises(DownloadError, match=r"has no frames/, only videos/0\.mp4"):
        download("casm", scenes=True)
    hub.publish(REPOSITORY, [f"{TOP}_part_aa"], "dataset")
    with pytest.raises(DownloadError, match="the parts are not one zip file"):
        download("casm", scenes=True)
    hub.publish(REPOSITORY, ["data.tar"], "dataset")
    with pytest.raises(DownloadError, match=r"has no parts named .*only data\.tar"):
        download("casm", scenes=True)
    assert not (tmp_path / "data").exists()


def test_every_scenes_poses_can_be_fetched_without_frames(hub, dataset):
    publish(hub, dataset)
    root = download("casm", scenes=True, poses=True).folder
    wanted = {name.rpartition("/")[2] for name in dataset if "jsons/" in name}
    assert {path.name for path in root.glob("jsons/*")} == wanted != set()
    assert not list(root.rglob("*.png"))
