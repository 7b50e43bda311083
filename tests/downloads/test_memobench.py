import hashlib
import socket

import numpy as np
import pytest

from memtax.core.errors import InputError
from memtax.datasets.memobench import list_memobench
from memtax.downloads import hub as client
from memtax.downloads import memobench
from memtax.downloads.api import Incomplete, download
from memtax.downloads.plan import DownloadError
from tests.support.datasets import INTRINSICS, image, put, real_clip, synthetic_clip, walk, workbook
from tests.support.downloads import command, files_in, pasted

PROMPTS = {
    "real_metadata.csv": b"video_id,prompt\r\n7,A candle.\r\n",
    "synthetic_metadata.csv": b"scene,video_id,prompt\r\nBarnyard,1,A goat.\r\n",
}
PROMPT_FILES = {f"sam3_metadata/{name}" for name in PROMPTS}
UNREAD = (
    "README.md",
    "Real/007/FRAMES/frame_0002.jpg",
    "Real/007/depth/007.mp4",
    "Real/007/thresholded/007_mapanything.npz",
    "Synthetic/Barnyard/Barnyard_001/Depth1/NewLevelSequence.0000.jpg",
)


@pytest.fixture
def needed(hub, tmp_path):
    """Publishes a clip of each split, and gives the files that memtax reads."""
    source = tmp_path / "source"
    synthetic_clip(source, split="Synthetic", poses=walk(5, 0.5), frames=5)
    image(real_clip(source, cam_c2w=walk(5, 0.5), intrinsic=np.array(INTRINSICS)) / "FRAMES/frame_0001.jpg")
    workbook(source / "Real/Real_ExitReenter.xlsx", [("id", "exit", "reenter"), (7, 1, 3)])
    files = {name: (source / name).read_bytes() for name in sorted(files_in(source))}
    hub.publish(memobench.REPOSITORY, files | dict.fromkeys(UNREAD, b"unread"), "dataset")
    return set(files)


@pytest.fixture
def prompts(hub, monkeypatch):
    hub.pages |= {f"/git/{name}": content for name, content in PROMPTS.items()}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in PROMPTS.items()}
    monkeypatch.setattr(memobench, "PROMPTS", digests)


def test_what_is_fetched_is_what_generating_and_scoring_read(needed, prompts, tmp_path):
    root = pasted(command("memobench").stdout, tmp_path / "project").data.memobench
    assert root == tmp_path / "data/MemoBench"
    assert files_in(root) == needed | PROMPT_FILES
    synthetic, real = list_memobench(root).samples
    assert (synthetic.prompt(), real.prompt(), real.phase_bounds()) == ("A goat.", "A candle.", (1, 3))
    assert real.first_frame().name == "frame_0001.jpg"
    for sample in (synthetic, real):
        assert (len(sample.trajectory()), sample.lens().hfov) == (243, 90)
        assert sample.ground_truth().exists()

    edited = put(root / "sam3_metadata/real_metadata.csv", "video_id,prompt\n7,My own words.\n")
    assert f"{edited} differs from MemoBench's, and is kept" in download("memobench").notes[0]
    assert real.prompt() == "My own words."


def test_the_pinned_checksums_are_those_of_the_real_prompt_files(hub, needed, real_data):
    hub.pages |= {f"/git/{path.name}": path.read_bytes() for path in real_data.glob("real-formats/memobench/*.csv")}
    listing = list_memobench(download("memobench").folder)
    assert len(listing.samples) + len(listing.absent) == 360


def test_prompts_out_of_reach_do_not_lose_the_rest(hub, needed, prompts, tmp_path, monkeypatch):
    with socket.socket() as closed, monkeypatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setattr(memobench, "PROMPTS_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/")
        ran = command("memobench", "--to", "clips")
    assert ran.exit_code == 1
    assert "only generating needs the prompts" in str(ran.exception)
    assert pasted(ran.stdout, tmp_path / "project").data.memobench == tmp_path / "clips"
    assert files_in(tmp_path / "clips") == needed

    hub.fail("real_metadata", "garble")
    with pytest.raises(Incomplete, match=rf"checksum is wrong.*save {hub.url}/git/real_metadata\.csv there"):
        download("memobench", "clips")
    assert files_in(tmp_path / "clips") == needed | {"sam3_metadata/synthetic_metadata.csv"}
    download("memobench", "clips")
    assert files_in(tmp_path / "clips") == needed | PROMPT_FILES


@pytest.mark.parametrize("frame", range(5))
def test_an_interrupted_clip_never_passes_for_a_shorter_one(hub, needed, tmp_path, monkeypatch, frame):
    monkeypatch.setattr(client, "THREADS", 1)
    hub.fail(rf"GET /content/.*RGB1/.*{frame}\.jpg", 500, times=7)
    put(tmp_path / "clips/Real/.keep")
    with pytest.raises(DownloadError):
        download("memobench", "clips")
    clips = [sample for sample in list_memobench(tmp_path / "clips").samples if sample.mode == "synthetic"]
    assert len(clips) == (frame != 4)
    for clip in clips:
        with pytest.raises(InputError, match=r"frames start at|gaps in the frame"):
            clip.ground_truth()


def test_a_split_that_is_packed_or_unknown_is_named(hub, prompts):
    hub.publish(memobench.REPOSITORY, ["Synthetic/Barnyard.tar", "Clips/7.mp4"], "dataset")
    done = download("memobench")
    assert files_in(done.folder) == {"Synthetic/Barnyard.tar"} | PROMPT_FILES
    assert "has no real clips in a layout that memtax knows" in done.notes[0]
    assert "Unpack these where they lie: Synthetic/Barnyard.tar" in done.notes[1]
    hub.publish(memobench.REPOSITORY, ["Clips/7.mp4"], "dataset")
    with pytest.raises(DownloadError, match=r"has no clips, only Clips/7\.mp4"):
        download("memobench")
