"""A built-in adapter's revision stands for its code in keys, so it must change exactly when its behaviour does."""

import dataclasses

import numpy as np
import pytest

from memtax.core import camera
from memtax.models.catalog import BUILT_IN, built_in_class
from tests.models.baselines import pin


def check(name):
    revision = built_in_class(name).description.revision
    save = f"run `python -m tests.models.baselines.pin {name}`"
    assert pin.pin_file(name, revision).exists(), f"{name} has no pin for revision {revision}: {save}."
    assert not pin.pin_file(name, revision + 1).exists(), f"{name}'s revision was lowered."
    found = pin.current(name)
    changed = pin.difference(name, pin.read(name, revision), found)
    assert not changed, f"{name} changed, so stored videos are stale: raise its revision and {save}.\n{changed}"
    if revision > 1:
        assert pin.difference(name, pin.read(name, revision - 1), found), (
            f"{name} does what revision {revision - 1} did, and its users would generate every video again for nothing."
        )


@pytest.mark.parametrize("name", BUILT_IN)
def test_behaviour_is_that_of_the_revision(name):
    check(name)


@pytest.mark.parametrize("name", ["framepack", "i3dm", "reworld", "worldkv"])
def test_a_change_in_shared_code_is_caught(monkeypatch, name):
    def wrap_round(poses, count):
        return poses[np.arange(count) % len(poses)]

    monkeypatch.setattr(camera.hold_last, "__code__", wrap_round.__code__)
    with pytest.raises(AssertionError, match="raise its revision"):
        check(name)


def test_a_changed_default_is_caught(monkeypatch):
    monkeypatch.setattr(built_in_class("freeze").__init__, "__defaults__", (512,))
    with pytest.raises(AssertionError, match="max_side"):
        check("freeze")


def test_a_revision_raised_for_nothing_is_caught(monkeypatch, tmp_path):
    cls, first = built_in_class("freeze"), pin.pin_file("freeze", 1).read_text()
    monkeypatch.setattr(cls, "description", dataclasses.replace(cls.description, revision=2))
    monkeypatch.setattr(pin, "PINS", tmp_path)
    pin.pin_file("freeze", 1).write_text(first)
    with pytest.raises(AssertionError, match="no pin for revision 2"):
        check("freeze")
    pin.pin_file("freeze", 2).write_text(first)
    with pytest.raises(AssertionError, match="for nothing"):
        check("freeze")
