"""Any history of edits, reverts, kills and reruns: every score is that of today's inputs, and no video is lost.

The model's last frame is one colour, a hash of all its inputs. So the right scores follow from the inputs by
arithmetic, and a video's pixels tell what it was made from. The frame before it shows the HARMLESS inputs, which no
score depends on. The user answers each question truthfully. MEMTAX_PROPERTY_STEPS sets the number of steps.
"""

import hashlib
import json
import math
import os
import shutil
import signal
import sys
from collections import Counter
from statistics import fmean
from unittest import mock

import av
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from PIL import Image
from safetensors.numpy import save_file

from memtax.commands import keep
from memtax.commands.plan import forecast
from memtax.config import read_config
from memtax.core.protocol import sample_seed
from memtax.run.context import Context
from memtax.store.layout import read_results
from tests.support.project import UNUSED_PLUGINS, Project, Ran, run_module

STEPS = int(os.environ.get("MEMTAX_PROPERTY_STEPS", 24))
SAMPLES = ("OV_s0", "OV_s1", "OV_s2")
FRAME_0 = 9
# hypothesis starts with histories that repeat the simplest step.
UNVARIED = 12
ADAPTER = """
import glob, hashlib, importlib, json, os, time
import numpy as np
from safetensors.numpy import load_file

class Model:
    def __init__(self, device, checkpoint):
        self.known = [VERSION, importlib.import_module("plug" + "in").VERSION, int(open(checkpoint).read())]
        self.known.append(int(load_file(json.load(open("settings.json"))["weights"])["value"][0]))
        self.known.append(int(open(max(glob.glob("steps/*.pt"))).read()))
        self.known.append(int(open("hub/models--lab--world/refs/main").read()))
        self.harmless = [importlib.import_module("view" + "er").PRINTS, int(os.environ["LEVEL"])]
        self.harmless.append(int(open("motd.txt").read()))
        open("steps/%s.yaml" % time.time(), "w").close()

    def rollout(self, request):
        trouble = json.loads(os.environ["MEMTAX_TROUBLE"]).get(request.sample, {})
        os.system(trouble["before"]) if trouble else None
        inputs = [*self.known, int(open("notes/watched").read()), request.prompt, request.seed]
        os.system(trouble["after"]) if trouble else None
        colour = list(hashlib.sha256(repr(inputs).encode()).digest()[:3])
        print(*colour, *self.harmless, file=open("rollouts.log", "a"), flush=True)
        yield np.full((160, 8, 8, 3), 9, np.uint8)
        yield np.full((1, 8, 8, 3), self.harmless, np.uint8)
        yield np.full((1, 8, 8, 3), colour, np.uint8)
"""
FILES = {
    "adapter": ("model.py", "VERSION = {}" + ADAPTER.replace("{}", "{{}}")),
    "module": ("plugin.py", "VERSION = {}"),
    "weights": ("weights.pt", "{}"),
    "watched": ("notes/watched", "{}"),
    "revision": ("hub/models--lab--world/refs/main", "{}"),
    "metric": ("metric.py", "def error(frame, truth): return ({} + 1) * abs(frame.astype(int) - truth).mean()"),
    "print": ("viewer.py", "PRINTS = {}"),
    "message": ("motd.txt", "{}"),
}
# With the line of `ignore` that takes each away.
HARMLESS = {"print": "viewer.py", "variable": "variable LEVEL", "message": "motd.txt"}
CHOICES = dict.fromkeys([*FILES, *SAMPLES, "safetensors", "newest step", "variable", "comment"], (0, 1, 2)) | {
    "ignore": ((), ("variable",), ("message", "print"), tuple(HARMLESS)),
    "seeds": ((1,), (2,), (1, 2), (2, 1)),
    "metrics": (("psnr", "error"), ("psnr", "ssim", "error"), ("ssim",)),
    "closure_reference": ("input", "frame0"),
}
EDITS = st.sampled_from([(name, value) for name, values in CHOICES.items() for value in values[::-1]])
HARMLESS_EDITS = st.tuples(st.sampled_from(list(HARMLESS)), st.sampled_from([2, 1, 0]))
SELECTIONS = st.sampled_from([SAMPLES, SAMPLES[:1], SAMPLES[1:], SAMPLES[2:]])


def colour_of(world, sample, run_seed):
    inputs = [
        world[name] for name in ("adapter", "module", "weights", "safetensors", "newest step", "revision", "watched")
    ]
    inputs += [f"prompt {world[sample]}", sample_seed(run_seed, sample)]
    return tuple(hashlib.sha256(repr(inputs).encode()).digest()[:3])


def scores_of(world, sample, seeds):
    """The means over these seeds. The input image is black."""
    truth, c1, found = FRAME_0 * (world["closure_reference"] == "frame0"), 2.55**2, []
    for colour in (colour_of(world, sample, one) for one in seeds):
        psnr = 10 * math.log10(255**2 / fmean((value - truth) ** 2 for value in colour))
        ssim = fmean((2 * value * truth + c1) / (value**2 + truth**2 + c1) for value in colour)
        error = (world["metric"] + 1) * fmean(abs(value - truth) for value in colour)
        found.append({"psnr": psnr, "ssim": ssim, "error": error})
    return {name: fmean(scores[name] for scores in found) for name in world["metrics"]}


def assert_scores(reported, expected):
    found = {name: float(reported[name]) for name in ("psnr", "ssim", "error") if reported.get(name) not in (None, "")}
    assert found == pytest.approx(expected, rel=1e-4, abs=1e-5)


class Suite(RuleBasedStateMachine):
    def __init__(self, folder, tally):
        super().__init__()
        shutil.rmtree(folder, ignore_errors=True)
        self.project, self.tally = Project(folder), tally
        self.world = {name: values[0] for name, values in CHOICES.items()}
        self.history, self.videos, self.done = [], {}, Counter()
        self.finished = set()
        Image.new("RGB", (8, 8)).save(folder / "black.png")
        for name in ("notes", "steps", "hub/models--lab--world/refs"):
            (folder / name).mkdir(parents=True)
        (folder / "settings.json").write_text('{"weights": "model.safetensors"}')
        self.write(self.world)

    def write(self, world):
        folder = self.project.folder
        lines = [
            {"id": name, "mode": "OV", "image": "black.png", "prompt": f"prompt {world[name]}"} for name in SAMPLES
        ]
        (folder / "samples.jsonl").write_text("\n".join(map(json.dumps, lines)))
        for name, (file, text) in FILES.items():
            # The same size and the same times, whatever the content.
            comment = f"\n# {world['comment']}" if file == "model.py" else ""
            (folder / file).write_text(text.format(world[name]) + comment)
            os.utime(folder / file, (1e9, 1e9))
        save_file({"value": np.array([world["safetensors"]])}, folder / "model.safetensors")
        for file in folder.glob("steps/*.pt"):
            file.unlink()
        for step in range(world["newest step"] + 1):
            (folder / f"steps/{step}.pt").write_text(str(step))
        table = {"adapter": "model.py:Model", "options": {"checkpoint": "weights.pt"}, "watch": ["notes"]}
        self.project.configure(
            table | {"ignore": [HARMLESS[name] for name in world["ignore"]]},
            lossless=True,
            custom_metrics={"error": {"function": "metric.py:error", "better": "lower"}},
            closure_reference=world["closure_reference"],
            **{name: list(world[name]) for name in ("seeds", "metrics")},
        )

    def counts(self, kind):
        """Whether there are steps left. A history that fails is not counted, so that it can be replayed."""
        left = self.tally["histories"] >= UNVARIED and self.tally["steps"] + self.done["steps"] < STEPS
        self.done.update(["steps", kind] * left)
        return left

    def teardown(self):
        if not sys.exc_info()[0]:
            self.tally.update(self.done + Counter(histories=1))

    def change(self, world):
        self.history.append(self.world)
        self.world = world
        self.write(world)

    @rule(edit=EDITS)
    def edit(self, edit):
        if self.counts("edits"):
            self.change(self.world | dict([edit]))

    @rule(back=st.integers(1, 3))
    def revert(self, back):
        if self.history and self.counts("reverts"):
            self.change(self.history[-back:][0])

    @rule(edit=EDITS, samples=SELECTIONS)
    def edit_and_rerun(self, edit, samples):
        self.edit(edit)
        self.rerun(samples)

    @rule(edit=HARMLESS_EDITS, samples=SELECTIONS)
    def edit_and_keep(self, edit, samples):
        self.edit(edit)
        if self.counts("keeps"):
            self.keep_if_true("toy")
        self.rerun(samples)

    @rule(ignored=st.sampled_from(CHOICES["ignore"][::-1]), edit=HARMLESS_EDITS, samples=SELECTIONS)
    def ignore_and_edit(self, ignored, edit, samples):
        if self.counts("ignores"):
            self.change(self.world | {"ignore": ignored})
        self.edit_and_rerun(edit, samples)

    @rule(samples=SELECTIONS)
    def rerun(self, samples):
        if self.counts("runs"):
            self.check(self.pytest(samples), samples, must_pass=True)

    @rule(edit=EDITS, samples=SELECTIONS, rename=st.integers(1, 14))
    def kill_while_storing(self, edit, samples, rename):
        self.edit(edit)
        if self.counts("runs"):
            self.check(self.pytest(samples, kill_at=rename), samples, must_pass=True)

    @rule(edit=EDITS, sample=st.sampled_from(SAMPLES), name=st.sampled_from(["KILL", "INT", "TERM"]))
    def kill_in_a_rollout(self, edit, sample, name):
        self.edit(edit)
        if self.counts("runs"):
            trouble = {sample: {"before": f"kill -{name} $RUN_PID; sleep 60", "after": ":"}}
            self.check(self.pytest(SAMPLES, trouble=trouble), SAMPLES, must_pass=True)

    @rule(sample=st.sampled_from(SAMPLES), name=st.sampled_from(list(FILES)[:4]), put_back=st.booleans())
    def edit_in_a_rollout(self, sample, name, put_back):
        if self.counts("runs"):
            folder, (file, text), other = self.project.folder, FILES[name], (self.world[name] + 1) % 3
            (folder / "edited").write_text(text.format(other))
            shutil.copy2(folder / file, folder / "original")
            trouble = {"before": f"cp edited {file}", "after": f"cp -p original {file}" if put_back else ":"}
            ran = self.pytest(SAMPLES, trouble={sample: trouble})
            self.check(ran, SAMPLES, must_pass=name in ("adapter", "module"))
            self.done["runs that refused an edit"] += ran.status == 1
            if (folder / file).read_text() == text.format(other):
                self.change(self.world | {name: other})

    def counted(self, video):
        """Its colour, and those of its harmless inputs that are not ignored."""
        harmless = dict(zip(HARMLESS, video[3:], strict=True))
        return video[:3], *(value for name, value in harmless.items() if name not in self.world["ignore"])

    def variables(self):
        return {"LEVEL": str(self.world["variable"])}

    def keep_if_true(self, method):
        """Returns whether all the videos that `keep` offers have the frames of today's inputs, and so were kept."""
        with mock.patch.dict(os.environ, self.variables()):
            offered = keep.propose(method, self.project.folder / "memtax.toml", only_questions=not method).to_keep
        for candidate in offered:
            colour = self.videos[candidate.record.video_digest][:3]
            if colour != colour_of(self.world, candidate.case.sample.id, candidate.case.seed):
                return False
        self.project.memtax("keep", *filter(None, [method]), "--yes", **self.variables())
        actions = self.plan(SAMPLES)
        assert all(actions[candidate.case.name] in ("reuse", "score") for candidate in offered)
        self.done["videos kept"] += len(offered)
        return True

    def pytest(self, samples, kill_at=0, trouble=None):
        folder = self.project.folder
        (folder / "rollouts.log").write_text("")
        arguments = ["benchmarks", *UNUSED_PLUGINS, "--assert=plain", "--junitxml=junit.xml"]
        arguments.append(f"--memtax-sample={','.join(samples)}")
        environment = {"MEMTAX_TROUBLE": json.dumps(trouble or {}), **self.variables()}
        on_change = "ask"
        if "fail" in self.plan(samples).values():
            asked = Ran(*run_module("pytest", arguments, folder, environment))
            assert "changed since its videos were made" in asked and not (folder / "rollouts.log").read_text()
            self.done["questions"] += 1
            on_change = "ask" if self.keep_if_true(None) else "generate"
        self.foretold = Counter(self.plan(samples, on_change).values())
        assert not self.foretold["fail"]
        (folder / "junit.xml").unlink(missing_ok=True)
        arguments.append(f"--memtax-on-change={on_change}")
        return Ran(*run_module("pytest", arguments, folder, environment, kill_at), folder / "junit.xml")

    def plan(self, samples, on_change="ask"):
        """The action that `memtax plan` gives each case. Only its listing of the cases is left out."""
        file = self.project.folder / "memtax.toml"
        with mock.patch.dict(os.environ, self.variables()):
            context = Context(file, read_config(file).model_copy(update={"on_change": on_change}))
            names = [name for name, case in context.cases.items() if case.sample.id in samples]
            return {step.case: step.action for step in forecast(context, names).steps}

    def check(self, ran, samples, *, must_pass):
        world, seeds = self.world, self.world["seeds"]
        made = [tuple(map(int, line.split())) for line in (self.project.folder / "rollouts.log").open()]
        again = set(map(self.counted, self.finished)) & set(map(self.counted, made))
        assert not again, f"a finished video was generated again\n{ran}"
        cut_short = ran.status in (2, -signal.SIGKILL, -signal.SIGTERM)
        self.done.update({"rollouts": len(made), "kills": cut_short})
        assert cut_short or ran.status == 0 or (ran.status == 1 and not must_pass), ran

        for name, case in ran.cases().items() if ran.junit.exists() else ():
            reported = {one.get("name"): one.get("value") for one in case.iter("property")}
            if "sample" in reported:
                assert_scores(reported, scores_of(world, reported["sample"], [int(reported.get("seed", seeds[0]))]))
                self.done["scores checked"] += 1
            elif not cut_short:
                assert "changed during this run" in ran.failures()[name]
        assert len(made) <= self.foretold["generate"], ran
        if ran.status == 0:
            generate, score, reuse = (self.foretold[action] for action in ("generate", "score", "reuse"))
            assert f"{generate} generated, {score} scored from existing videos, {reuse} reused" in ran
            self.done["plans checked"] += 1
        if not cut_short:
            rows = self.project.summary(name="per_sample.csv")
            stored = read_results(self.project.out)[0].results
            assert {row["sample"] for row in rows} == set(stored) >= set(() if ran.status else samples)
            for row in rows:
                own = [int(row["seed"])] if row.get("seed") else seeds
                assert_scores(row, scores_of(world, row["sample"], own))
            expected = {sample: scores_of(world, sample, seeds) for sample in stored}
            for sample, result in stored.items():
                assert_scores({name: result.get(name) for name in world["metrics"]}, expected[sample])
            means = {name: fmean(one[name] for one in expected.values()) for name in world["metrics"] if expected}
            assert_scores(self.project.summary()[0], means)
            self.done["scores checked"] += len(rows) + 1

    @invariant()
    def no_finished_video_is_lost(self):
        """A video is finished once a record names it."""
        out = self.project.out
        present = {"sha256:" + hashlib.sha256(file.read_bytes()).hexdigest(): file for file in out.rglob("*.mp4")}
        recorded = {json.loads(file.read_text())["video_digest"] for file in out.rglob("*generation.json")}
        assert self.videos.keys() <= present.keys() & recorded
        for digest in (present.keys() & recorded) - self.videos.keys():
            with av.open(present[digest]) as container:
                *_, harmless, last = (frame.to_ndarray(format="rgb24")[0, 0] for frame in container.decode(video=0))
            self.videos[digest] = tuple(map(int, (*last, *harmless)))
        self.finished = set(self.videos.values())


def test_every_score_is_of_todays_inputs_and_no_video_is_lost(tmp_path):
    tally = Counter()
    limits = settings(
        max_examples=UNVARIED + 8 + STEPS // 20,
        stateful_step_count=min(STEPS // 2, 50),
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(12)(lambda: Suite(tmp_path / "project", tally)), settings=limits)
    print(dict(tally))
    assert tally["steps"] == STEPS
    assert all(tally[kind] for kind in ("edits", "kills", "keeps", "ignores", "scores checked", "plans checked"))
