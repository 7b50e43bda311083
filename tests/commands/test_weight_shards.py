import json

import pytest

from memtax.commands.weight_shards import missing_shards

SHARDS = [f"model-0000{n}-of-00003.safetensors" for n in (1, 2, 3)]


def download(folder, present, names=SHARDS, index="model.safetensors.index.json"):
    folder.mkdir(parents=True, exist_ok=True)
    weights = {f"layer{n}.{part}": name for n, name in enumerate(names) for part in ("weight", "bias")}
    (folder / index).write_text(json.dumps({"metadata": {}, "weight_map": weights}))
    for name in present:
        (folder / name).write_bytes(b"weights")
    return folder / index


def test_a_whole_download_a_single_file_and_an_absent_path_have_no_faults(tmp_path):
    download(tmp_path, SHARDS)
    assert [missing_shards(path) for path in (tmp_path, tmp_path / SHARDS[0], tmp_path / "absent")] == [[], [], []]


def test_a_missing_shard_is_named_behind_a_linked_folder_and_a_dead_link(tmp_path):
    download(tmp_path / "store", SHARDS[:1])
    (tmp_path / "store" / SHARDS[1]).symlink_to("blob that was never fetched")
    (tmp_path / "ckpt [1]").mkdir()
    (tmp_path / "ckpt [1]/fast").symlink_to(tmp_path / "store")
    assert missing_shards(tmp_path / "ckpt [1]") == [
        f"{tmp_path}/ckpt [1]/fast/model.safetensors.index.json: lacks 2 of its 3 files: {SHARDS[1]}, {SHARDS[2]}. "
        "Download them."
    ]


def test_an_index_alone_is_a_fault(tmp_path):
    download(tmp_path, [])
    assert "lacks 3 of its 3 files" in missing_shards(tmp_path)[0]


def test_parts_and_formats_that_were_left_out_on_purpose_are_no_fault(tmp_path):
    download(tmp_path / "text_encoder", SHARDS)
    download(tmp_path / "text_encoder", [], ["pytorch_model-1.bin"], "pytorch_model.bin.index.json")
    download(tmp_path / "transformer", [])
    download(tmp_path / ".cache", SHARDS[:1])
    assert missing_shards(tmp_path) == []


@pytest.mark.parametrize("text", ['{"weight_map": {"a": "model-0', "[]", '{"weight_map": {"a": 1}}', ""])
def test_a_broken_index_is_named(tmp_path, text):
    index = download(tmp_path, SHARDS)
    index.write_text(text)
    assert missing_shards(tmp_path)[0].startswith(f"{index}: cannot be read")
