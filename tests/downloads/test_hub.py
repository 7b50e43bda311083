"""What every download shares: the size, the disk, retries, resuming, and each refusal's message."""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, hf_hub_download

from memtax.core.errors import ConfigError
from memtax.core.files import WriteError
from memtax.downloads import hub as client
from memtax.downloads.api import carry_out, download
from memtax.downloads.paper import REPOSITORY
from memtax.downloads.plan import DownloadError, Plan
from tests.support.datasets import put
from tests.support.downloads import command, files_in
from tests.support.hub_server import TOKEN, UNPAID

VIDEO = "res_memobench_i3dm/007/video.mp4"
FILES = {
    VIDEO: hashlib.shake_128().digest(40_000),
    **{f"res_memobench_i3dm/{clip:03d}/metrics.json": b'{"psnr": %d}' % clip for clip in range(10, 16)},
}


@pytest.fixture
def hub(hub):
    hub.publish(REPOSITORY, FILES, "dataset")
    return hub


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_in(folder)}


def test_a_dry_run_states_the_size_and_fetches_nothing(hub, tmp_path):
    ran = command("paper", "--to", "release", "--dry-run")
    assert ran.exit_code == 0
    assert "To fetch: 7 of 7 files, 40.1 kB of 40.1 kB" in ran.stderr
    assert "dry run" in ran.stderr
    assert not hub.fetched()
    assert not (tmp_path / "release").exists()


def test_too_little_disk_is_refused_before_any_file(hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=30_000))
    with pytest.raises(DownloadError, match=r"needs 40\.1 kB, and the disk has 30\.0 kB free"):
        download("paper", "a/b")
    assert not hub.fetched()


@pytest.mark.parametrize("large", [False, True], ids=["small", "large"])
@pytest.mark.parametrize("honours_range", [True, False], ids=["range", "no range"])
def test_rate_limits_and_a_dropped_connection_are_ridden_out(hub, monkeypatch, capsys, large, honours_range):
    monkeypatch.setattr(client, "LARGE_BYTES", 10_000 if large else 10**6)
    hub.honours_range = honours_range
    limited = ("cursor=7", "HEAD .*/resolve/.*mp4", "GET /content/.*012")
    for request in limited:
        hub.fail(request, 429)
    hub.fail("GET /content/.*mp4", "drop")

    assert contents(download("paper", "release").folder) == FILES
    assert sum(seen.status == 429 for seen in hub.seen) == len(limited)
    assert 3 in hub.waits
    dropped, again = (seen for seen in hub.fetched() if VIDEO in seen.path)
    assert (dropped.sent, again.status) == (20_000, 206 if honours_range else 200)
    assert (again.sent < 22_000) == honours_range
    assert (f"Fetching {VIDEO} (40.0 kB)" in capsys.readouterr().err) == large


def test_a_rerun_fetches_only_what_is_missing_cut_short_or_changed(hub, tmp_path):
    folder = tmp_path / "release"
    hub.fail("GET /content/.*015", 500, times=7)
    with pytest.raises(DownloadError, match=r"500.*Finished files are kept"):
        download("paper", folder)
    assert contents(folder) == {name: content for name, content in FILES.items() if "015" not in name}

    put(folder / VIDEO, FILES[VIDEO][:100])
    newer = FILES | {"res_memobench_i3dm/010/metrics.json": b'{"psnr": 99}'}
    hub.publish(REPOSITORY, newer, "dataset")
    hub.seen.clear()
    download("paper", folder)
    assert contents(folder) == newer
    assert sorted(seen.path.split("/")[-2] for seen in hub.fetched()) == ["007", "010", "015"]

    hub.seen.clear()
    assert download("paper", folder).fetched == 0
    assert all(seen.path.startswith("/api/") for seen in hub.seen)


def test_a_file_in_the_hubs_cache_is_not_fetched_again(hub):
    hf_hub_download(REPOSITORY, VIDEO, repo_type="dataset")
    hub.seen.clear()
    assert contents(download("paper").folder) == FILES
    assert not [seen for seen in hub.fetched() if VIDEO in seen.path]


def test_a_gated_repository_says_so_at_once_and_opens_with_a_token(hub, monkeypatch):
    hub.gated.add(REPOSITORY)
    with pytest.raises(DownloadError, match=r"is gated\. Accept its terms.*HF_TOKEN"):
        download("paper", dry_run=True)
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    with pytest.raises(DownloadError, match="did not accept your token") as refusal:
        download("paper")
    assert "hf_expired" not in str(refusal.value)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert contents(download("paper").folder) == FILES


def test_a_missing_repository_is_named(hub):
    with pytest.raises(DownloadError, match=r"^tonyc54/MemoBench: .* has no such repository, or it is private"):
        download("memobench")


@pytest.mark.parametrize("request_", ["GET /api/", "/tree/", "HEAD .*mp4", "GET /content/.*mp4"])
def test_a_rate_limit_that_does_not_lift_has_its_own_message(hub, request_):
    hub.fail(request_, 429, times=100)
    with pytest.raises(DownloadError, match="is limiting your requests"):
        download("paper")


REQUESTS = [r"GET /api/.*expand", "/tree/", "cursor=7", "HEAD .*mp4", "GET /content/.*mp4"]


@pytest.mark.parametrize("request_", REQUESTS)
def test_a_busy_hub_is_asked_again(hub, request_):
    hub.fail(request_, 503, times=2)
    assert contents(download("paper").folder) == FILES
    assert sum(seen.status == 503 for seen in hub.seen) == 2


def test_a_range_is_asked_for_again_until_the_hub_has_been_busy_for_a_minute(hub):
    repository = client.Repository.listed(REPOSITORY, "dataset")
    hub.fail("GET /content/", 503, times=8)
    with pytest.raises(DownloadError, match="keeps answering with error 503"):
        repository.read(VIDEO, 100, 200)
    assert sum(hub.waits) == 63 and repository.read(VIDEO, 100, 200) == FILES[VIDEO][100:200]


@pytest.mark.parametrize("request_", REQUESTS)
def test_a_demand_for_payment_is_shown_in_the_hubs_words(hub, request_):
    hub.fail(request_, 402, times=100)
    with pytest.raises(DownloadError, match=f"error 402: {UNPAID}. When") as refusal:
        download("paper")
    assert "network" not in str(refusal.value)


def test_many_files_through_xet_take_one_token(hub, tmp_path):
    """In a process of its own, since Xet reads its environment once."""
    videos = {VIDEO.replace("007", f"{clip:03d}"): bytes([clip]) * 5000 for clip in range(12)}
    hub.publish(REPOSITORY, videos, "dataset")
    hub.uses_xet = True
    fetch = [sys.executable, "-m", "memtax", "download", "paper", "--to=release"]
    subprocess.run(fetch, env=os.environ | {"HF_HUB_DISABLE_XET": "0"}, check=True, timeout=120)
    assert contents(tmp_path / "release") == videos and not hub.fetched()
    assert sum(seen.path == "/xet/token" for seen in hub.seen) == 1


def test_a_hub_that_is_down_or_is_no_hub_is_named(hub, monkeypatch):
    hub.pages[f"/api/datasets/{REPOSITORY}"] = b"<html>Log in to the campus network</html>"
    with pytest.raises(DownloadError, match=f"cannot be fetched from {hub.url} .*HF_ENDPOINT"):
        download("paper")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(DownloadError, match=r"cannot be fetched from .*refused"):
            download("paper")


@pytest.mark.parametrize("path", ["../outside.json", "res_memobench_i3dm/../../outside.json", "{tmp}/outside.json"])
def test_a_listed_path_never_leads_out_of_the_folder(hub, tmp_path, path):
    hub.publish(REPOSITORY, FILES | {path.format(tmp=tmp_path): b"{}"}, "dataset")
    with pytest.raises(DownloadError, match="leads out of the target folder"):
        download("paper", "release")
    assert files_in(tmp_path) == set()


def test_a_target_that_cannot_be_written_is_named(hub, tmp_path):
    put(tmp_path / "release/res_memobench_i3dm")
    with pytest.raises(WriteError, match=r"res_memobench_i3dm/007/video\.mp4: cannot write"):
        download("paper", "release")
    with pytest.raises(ConfigError, match="is a file"):
        download("paper", "release/res_memobench_i3dm/inside")


@pytest.mark.parametrize(
    ("what", "options", "message"),
    [
        ("memobnch", {}, "Did you mean 'memobench'"),
        ("casm", {"scores_only": True}, "are for `memtax download paper`"),
        ("i3dm", {"scenes": True}, "are for `memtax download casm`"),
        ("casm", {"scenes": True, "samples": "a.jsonl"}, "Give one"),
        ("casm", {}, "no sample list.*--scenes"),
        ("paper", {"to": "two\nlines"}, "cannot name a path"),
        ("paper", {"to": "latin\udce9"}, "cannot name a path"),
    ],
)
def test_a_wrong_request_is_refused_before_any_traffic(hub, what, options, message):
    with pytest.raises(ConfigError, match=message):
        download(what, **options)
    assert not hub.seen


@pytest.mark.slow
def test_the_same_code_fetches_a_real_model(tmp_path):
    try:
        repository = client.Repository.listed("facebook/dinov2-small")
    except DownloadError as error:
        pytest.skip(f"needs Hugging Face: {error}")
    plan = Plan()
    repository.add_to(plan, tmp_path, ["config.json", "model.safetensors"])
    assert carry_out(plan, tmp_path).fetched > client.LARGE_BYTES
    assert json.loads((tmp_path / "config.json").read_text())["model_type"] == "dinov2"
    weights = (tmp_path / "model.safetensors").read_bytes()
    assert hashlib.sha256(weights).hexdigest() == "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
    assert repository.read("model.safetensors", 50_000_000, 50_001_000) == weights[50_000_000:50_001_000]
    assert carry_out(plan, tmp_path).fetched == 0
