"""The six baselines' videos of 0.1.0, by their stored fingerprints."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from memtax.config import read_config
from memtax.models.catalog import BASELINES, built_in_class
from memtax.run.context import Context
from memtax.run.reuse.older import table_changes
from memtax.store.schema import MethodInfo, MethodVersion
from memtax.store.videos import StoredVideo
from tests.support.project import to_toml

STORED = json.loads(Path(__file__).with_name("baselines.json").read_text())


def changes(folder, name, options=None, loaded=None, without=None, **stored_parts):
    for file in STORED[name]["files"]:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(file)
    if without:
        (folder / STORED[name]["table"]["options"][without]).unlink()
    table, file = STORED[name]["table"], folder / "memtax.toml"
    file.write_text(to_toml({"methods": {name: table | {"options": table["options"] | (options or {})}}}))
    context, stored = (
        Context(file, read_config(file), print, stored_only=bool(without)),
        MethodInfo(**STORED[name]["stored"]),
    )
    stored = stored.model_copy(update={"fingerprint": stored.fingerprint | stored_parts})
    case, video = SimpleNamespace(method=context.methods[name], seed=42), StoredVideo.named(folder, "of no known age")
    return table_changes(MethodVersion(method=stored, loaded=loaded or {}), case, context, video)


@pytest.mark.parametrize("name", BASELINES)
def test_they_are_revision_1(tmp_path, monkeypatch, name):
    assert changes(tmp_path, name) == []
    assert "adapter code" in changes(tmp_path, name, **{"adapter code": "sha256:" + "0" * 64})
    model = built_in_class(name)
    monkeypatch.setattr(model, "description", replace(model.description, revision=2))
    assert changes(tmp_path, name) == ["adapter revision (1 → 2)"]


def test_options_count_by_value(tmp_path):
    assert changes(tmp_path, "hydra", {"steps": 30}) == ["option steps (50 → 30)"]
    assert changes(tmp_path, "hydra", **{"option steps": "30"}) == ["option steps (30 → 50)"]
    assert changes(tmp_path, "hydra", {"steps": 30}, **{"option steps": "30", "option guidance": "5"}) == []


def test_weights_count_as_the_models_own_download_left_them(tmp_path):
    as_left, before = STORED["hydra"]["stored"]["fingerprint"]["option checkpoint"], "sha256:" + "0" * 64
    assert changes(tmp_path, "hydra", **{"option checkpoint": before}) == ["option checkpoint"]
    assert changes(tmp_path, "hydra", loaded={"part option checkpoint": as_left}, **{"option checkpoint": before}) == []


@pytest.mark.parametrize("key_rule", [1, 2, 3, 4])
def test_videos_of_other_weights_share_a_table_only_if_their_records_list_their_files(key_rule):
    first = MethodInfo(**STORED["hydra"]["stored"] | {"key_rule": key_rule})
    other_weights = first.fingerprint | {"option checkpoint": "sha256:" + "0" * 64}
    assert first.has_the_table_of(first.model_copy(update={"fingerprint": other_weights})) == (key_rule == 4)
    assert first.has_the_table_of(first.model_copy(update={"fingerprint": first.fingerprint | {"seed": "7"}}))


def test_weights_that_a_machine_lacks_have_not_changed_where_it_only_judges_stored_results(tmp_path):
    assert changes(tmp_path, "hydra", without="checkpoint") == []
