"""Workers and runs that share GPUs. The GPUs are only names."""

import os
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import pytest

from memtax.runtime import devices, slot
from memtax.runtime.cards import Cards
from memtax.runtime.session import Session
from memtax.runtime.slots import Slots
from tests import nvidia_smi
from tests.suite.project import wait_until
from tests.suite.test_fingerprint import plan_of
from tests.suite.test_models import gone


@pytest.fixture
def cards(tmp_path, monkeypatch):
    """Two cards, numbered 0 and 1, that no other test on this machine has."""
    names = [f"GPU-{uuid.uuid4()}" for _ in range(2)]
    nvidia_smi.install(tmp_path / "bin", *map(nvidia_smi.Card, names))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    devices._cards.cache_clear()
    yield names
    devices._cards.cache_clear()


@pytest.fixture
def model(project):
    project.configure({"gpus": 1})
    return plan_of(project).methods["toy"].model()


@pytest.fixture
def runs(project):
    """Each call gives a worker of the numbered run, with what it has said."""
    with ExitStack() as stack:
        sessions = {}

        def worker(run):
            if run not in sessions:
                sessions[run] = Session()
                stack.callback(sessions[run].close)
            said = []
            return Slots(sessions[run].folder, project.out, 1, said.append), said

        yield worker


@pytest.fixture
def pool(runs):
    pool = ThreadPoolExecutor(2)
    yield pool
    pool.shutdown(wait=False)


def use(slots, model):
    with slots.take(model, lambda: None) as process:
        return process


def test_the_next_method_starts_beside_a_slow_sample_but_spares_a_claimed_copy(runs, model, pool, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    (slow, _), (scoring, _), (ahead, _) = runs(1), runs(1), runs(1)
    slow.claim("toy", on_gpus=True)
    with slow.take(model, lambda: None) as busy:
        idle = use(scoring, model)
        later = pool.submit(use, ahead, replace(model, name="zeta"))
        time.sleep(0.3)
        assert idle.ready() and not later.done()
        scoring.claim(None)
        assert later.result(60).ready() and busy.ready() and not idle.alive()


def test_two_runs_take_turns_and_say_so(project, cards, runs, model, pool, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    (first, _), (second, said) = runs(1), runs(2)
    held = use(first, model)
    waiting = pool.submit(use, second, model)
    wait_until(lambda: said)
    assert f"toy: waiting for GPU 1, which another run is using (process {os.getpid()} of " in said[0]
    assert use(first, model).folder == held.folder and len(project.events("load")) == 1

    # However busy it is, the first run cannot keep the card past its turn, or take it straight back.
    monkeypatch.setattr(slot, "SHORTEST_TURN_S", 0)
    monkeypatch.setattr(slot, "LOADS_A_TURN", 0)
    monkeypatch.setattr(slot, "SHORTEST_IDLE_S", 600)
    back = pool.submit(use, first, model)
    assert waiting.result(60).ready() and not back.done()
    assert gone(project.events("load")[0]["pid"])

    # Nor can a run that has no work for its model, as when it waits for a sample that the other has.
    monkeypatch.setattr(slot, "SHORTEST_IDLE_S", 0)
    assert back.result(60).ready() and not waiting.result().alive()


def test_runs_that_want_the_same_cards_in_another_order_do_not_block_each_other(cards):
    holder, one, other = Cards(["1"]), Cards(["0", "1"]), Cards(cards[::-1])
    assert holder.take() and not holder.wanted()
    assert not one.take() and not other.take() and holder.wanted()
    holder.release()
    assert not holder.take() and not other.take() and one.take()
    one.release()
    assert other.take()
    for each in (holder, other):
        each.release()


def test_a_number_that_names_no_known_card_is_not_locked(cards):
    assert all(each.take() for each in [Cards(["5"]), Cards(["5"])])


def test_another_user_with_another_tmpdir_waits_and_a_killed_run_frees_its_card(cards, tmp_path):
    code = (
        "import os, sys; from memtax.runtime.cards import Cards\n"
        "cards = Cards(['0']); os.getuid() or os.setuid(65534); print(cards.take(), flush=True); sys.stdin.read()"
    )
    command, mine = [sys.executable, "-c", code], Cards(cards[:1])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as other:
        assert other.stdout.readline() == b"True\n"
        assert not mine.take() and str(other.pid) in mine.holder()
        other.kill()
    assert mine.take()
    mine.release()
