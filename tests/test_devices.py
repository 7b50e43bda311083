"""Cards and MIG instances, as a stand-in nvidia-smi tells of them."""

import pytest

from memtax.runtime import devices
from memtax.runtime.devices import allotted_gpus, card_identity, card_memory
from tests.nvidia_smi import Card, install

FIRST, SECOND = Card("GPU-8a3f-01", 81920, 1024), Card("GPU-8a77-02", 81920, 40448)
SMALL = Card("GPU-c0de-03", 24576, 24064, model="NVIDIA GeForce RTX 4090")
HIDDEN = "Insufficient Permissions"
SPLIT = Card("GPU-5e11-04", HIDDEN, HIDDEN, instances=[Card("MIG-b4-05", 20480, 512), Card("MIG-e8-06", 10240, 9216)])


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        monkeypatch.delenv(name, raising=False)
    devices._cards.cache_clear()
    yield lambda *cards: install(tmp_path, *cards)
    devices._cards.cache_clear()


def test_a_card_in_mig_mode_is_listed_as_its_instances(node):
    node(SPLIT, FIRST, Card("GPU-0000-07", instances=[]), SECOND)
    assert allotted_gpus() == (FIRST.uuid, SECOND.uuid, "MIG-b4-05", "MIG-e8-06")


def test_every_name_of_a_card_gives_its_uuid_and_its_memory(node):
    node(FIRST, SECOND)
    for name in ("1", "GPU-8a7", SECOND.uuid):
        assert (card_identity(name), card_memory(name)) == (SECOND.uuid, (80, 39.5))
    assert (card_identity("0"), card_memory("0")) == (FIRST.uuid, (80, 1))
    for name in ("2", "GPU-8a", "GPU-ffff", "MIG-b4-05", "MIG-GPU-8a3f-01/3/0"):
        assert (card_identity(name), card_memory(name)) == (name, None)


def test_every_name_of_an_instance_gives_its_uuid_and_its_own_memory(node):
    node(FIRST, SPLIT)
    for name in ("MIG-e8-06", "MIG-e8", f"MIG-{SPLIT.uuid}/4/0"):
        assert (card_identity(name), card_memory(name)) == ("MIG-e8-06", (10, 9))
    assert card_memory("MIG-b4-05") == (20, 0.5)
    for name in ("0", "1", SPLIT.uuid, f"MIG-{SPLIT.uuid}/9/0"):
        assert (card_identity(name), card_memory(name)) == (name, None)


def test_the_only_instance_in_a_container_is_number_0(node):
    node(Card(SPLIT.uuid, instances=SPLIT.instances[:1]))
    assert (card_identity("0"), card_memory("0")) == ("MIG-b4-05", (20, 0.5))


def test_an_old_driver_names_an_instance_by_its_ids(node):
    name = f"MIG-{SPLIT.uuid}/3/0"
    node(Card(SPLIT.uuid, instances=[Card(name, 5120, 4096)]))
    assert (allotted_gpus(), card_identity(name), card_memory(name)) == ((name,), name, (5, 4))


def test_among_unlike_cards_a_number_counts_only_in_bus_order(node, monkeypatch):
    node(SMALL, FIRST)
    assert (card_identity("0"), card_memory("0")) == ("0", None)
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert (card_identity("0"), card_memory("0")) == (SMALL.uuid, (24, 23.5))


def test_a_dead_card_leaves_the_others_usable_and_their_numbers_unknown(node):
    node(Card("GPU-dead", dead=True), FIRST, SECOND)
    assert allotted_gpus() == (FIRST.uuid, SECOND.uuid)
    assert (card_identity("1"), card_memory(SECOND.uuid)) == ("1", (80, 39.5))


def test_memory_is_read_anew_each_time(node):
    node(FIRST)
    assert card_memory("0") == (80, 1)
    node(Card(FIRST.uuid, 81920, 2048))
    assert card_memory("0") == (80, 2)
    node(Card(FIRST.uuid, "N/A", "N/A"))
    assert card_memory("0") is None
    node()
    assert card_memory("0") is None


def test_without_nvidia_smi_nothing_is_known(node):
    assert (allotted_gpus(), card_identity("0"), card_memory("0")) == ((), "0", None)
