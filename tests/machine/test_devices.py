"""GPUs and MIG instances, as a stand-in nvidia-smi tells of them."""

import pytest

from memtax.machine import devices
from memtax.machine.devices import allotted_gpus, gpu_identity, gpu_memory
from tests.support.nvidia_smi import FakeGpu, install

FIRST, SECOND = FakeGpu("GPU-8a3f-01", 81920, 1024), FakeGpu("GPU-8a77-02", 81920, 40448)
SMALL = FakeGpu("GPU-c0de-03", 24576, 24064, model="NVIDIA GeForce RTX 4090")
HIDDEN = "Insufficient Permissions"
SPLIT = FakeGpu(
    "GPU-5e11-04", HIDDEN, HIDDEN, instances=[FakeGpu("MIG-b4-05", 20480, 512), FakeGpu("MIG-e8-06", 10240, 9216)]
)


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        monkeypatch.delenv(name, raising=False)
    devices._gpus.cache_clear()
    yield lambda *gpus: install(tmp_path, *gpus)
    devices._gpus.cache_clear()


def test_a_gpu_in_mig_mode_is_listed_as_its_instances(node):
    node(SPLIT, FIRST, FakeGpu("GPU-0000-07", instances=[]), SECOND)
    assert allotted_gpus() == (FIRST.uuid, SECOND.uuid, "MIG-b4-05", "MIG-e8-06")


def test_every_name_of_a_gpu_gives_its_uuid_and_its_memory(node):
    node(FIRST, SECOND)
    for name in ("1", "GPU-8a7", SECOND.uuid):
        assert (gpu_identity(name), gpu_memory(name)) == (SECOND.uuid, (80, 39.5))
    assert (gpu_identity("0"), gpu_memory("0")) == (FIRST.uuid, (80, 1))
    for name in ("2", "GPU-8a", "GPU-ffff", "MIG-b4-05", "MIG-GPU-8a3f-01/3/0"):
        assert (gpu_identity(name), gpu_memory(name)) == (name, None)


def test_every_name_of_an_instance_gives_its_uuid_and_its_own_memory(node):
    node(FIRST, SPLIT)
    for name in ("MIG-e8-06", "MIG-e8", f"MIG-{SPLIT.uuid}/4/0"):
        assert (gpu_identity(name), gpu_memory(name)) == ("MIG-e8-06", (10, 9))
    assert gpu_memory("MIG-b4-05") == (20, 0.5)
    for name in ("0", "1", SPLIT.uuid, f"MIG-{SPLIT.uuid}/9/0"):
        assert (gpu_identity(name), gpu_memory(name)) == (name, None)


def test_the_only_instance_in_a_container_is_number_0(node):
    node(FakeGpu(SPLIT.uuid, instances=SPLIT.instances[:1]))
    assert (gpu_identity("0"), gpu_memory("0")) == ("MIG-b4-05", (20, 0.5))


def test_an_old_driver_names_an_instance_by_its_ids(node):
    name = f"MIG-{SPLIT.uuid}/3/0"
    node(FakeGpu(SPLIT.uuid, instances=[FakeGpu(name, 5120, 4096)]))
    assert (allotted_gpus(), gpu_identity(name), gpu_memory(name)) == ((name,), name, (5, 4))


def test_among_unlike_gpus_a_number_counts_only_in_bus_order(node, monkeypatch):
    node(SMALL, FIRST)
    assert (gpu_identity("0"), gpu_memory("0")) == ("0", None)
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert (gpu_identity("0"), gpu_memory("0")) == (SMALL.uuid, (24, 23.5))


def test_a_dead_gpu_leaves_the_others_usable_and_their_numbers_unknown(node):
    node(FakeGpu("GPU-dead", dead=True), FIRST, SECOND)
    assert allotted_gpus() == (FIRST.uuid, SECOND.uuid)
    assert (gpu_identity("1"), gpu_memory(SECOND.uuid)) == ("1", (80, 39.5))


def test_memory_is_read_anew_each_time(node):
    node(FIRST)
    assert gpu_memory("0") == (80, 1)
    node(FakeGpu(FIRST.uuid, 81920, 2048))
    assert gpu_memory("0") == (80, 2)
    node(FakeGpu(FIRST.uuid, "N/A", "N/A"))
    assert gpu_memory("0") is None
    node()
    assert gpu_memory("0") is None


def test_without_nvidia_smi_nothing_is_known(node):
    assert (allotted_gpus(), gpu_identity("0"), gpu_memory("0")) == ((), "0", None)
