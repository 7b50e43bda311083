import shlex

import pytest

from memtax.core.errors import ConfigError
from memtax.datasets.casm.suite import list_casm
from memtax.datasets.imported import ImportedVideos
from memtax.downloads.api import download
from memtax.downloads.paper import REPOSITORY
from memtax.downloads.plan import DownloadError
from tests.support.datasets import sample_list
from tests.support.downloads import command, files_in, pasted


def release(*methods, under=""):
    suites = (("casm_test", "OV_bear"), ("memobench", "007"))
    return {
        f"{under}res_{suite}_{method}/{name}"
        for method in methods
        for suite, sample in suites
        for name in ("summary.csv", f"{sample}/metrics.json", f"{sample}/video.mp4")
    }


@pytest.mark.parametrize("under", ["", "results/"])
def test_the_printed_config_finds_the_videos_in_any_folder(hub, tmp_path, under):
    files = release("I3DM", "wan2.1", under=under)
    hub.publish(REPOSITORY, [*files, ".gitattributes"], "dataset")
    folder = tmp_path / 'it\'s "our" \\ $data #1 [结果] é\u3000😀'
    ran = command("paper", "--to", folder.name)
    assert files_in(folder) == files
    assert not (folder / ".gitattributes").exists()
    assert shlex.split(ran.stderr.splitlines()[-1]) == [
        "Next:",
        "memtax",
        "init",
        "--from-release",
        str(folder / under),
    ]

    methods = pasted(ran.stdout, tmp_path / "project").methods
    (sample,) = list_casm(None, sample_list(tmp_path / "a.jsonl", {"mode": "OV", "id": "bear"})).samples
    found = [ImportedVideos(method.videos, name).find(sample) for name, method in methods.items()]
    assert found == [folder / f"{under}res_casm_test_{name}/OV_bear/video.mp4" for name in ("I3DM", "wan2.1")]


def test_some_methods_and_then_their_videos(hub, tmp_path):
    hub.publish(REPOSITORY, [*release("hydra", "hydra_base", "i3dm", "worldkv"), "README.md"], "dataset")
    folder, chosen = tmp_path / "data/MemoryTax-Res-world-model-mem", release("hydra", "i3dm") | {"README.md"}
    ran = command("paper", "--method", "HyDRA", "--method", "i3dm", "--scores-only")
    assert files_in(folder) == {name for name in chosen if not name.endswith(".mp4")}
    assert (ran.stdout, ran.stderr.splitlines()[-1]) == ("", f"Next: memtax summarize {folder}")

    hub.seen.clear()
    done = download("paper", methods="hydra, i3dm")
    assert files_in(folder) == chosen
    assert len(hub.fetched()) == 4
    assert list(pasted(done.config, tmp_path / "project").methods) == ["hydra", "i3dm"]
    with pytest.raises(ConfigError, match="Did you mean 'worldkv'"):
        download("paper", methods=["world_kv"])


def test_a_packed_or_partial_release_says_what_to_do(hub):
    hub.publish(REPOSITORY, ["res_casm_test_i3dm.tar.gz", "res_casm_test_hydra.zip", "README.md"], "dataset")
    done = download("paper", methods=["i3dm"])
    assert files_in(done.folder) == {"res_casm_test_i3dm.tar.gz", "README.md"}
    assert "has no res_memobench_i3dm" in done.notes[0]
    assert "Unpack these where they lie: res_casm_test_i3dm.tar.gz." in done.notes[1]
    with pytest.raises(DownloadError, match="Leave out --scores-only"):
        download("paper", scores_only=True)
