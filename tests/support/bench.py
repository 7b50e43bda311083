"""Runs that only generate, in this process: real models, slots and stores, without the cost of starting pytest."""

import json
import textwrap
from contextlib import contextmanager

from memtax.config import read_config
from memtax.core.errors import MemtaxError
from memtax.machine.session import Session
from memtax.machine.slots import Slots
from memtax.media.read import first_frame
from memtax.run.context import Context
from memtax.run.steps.case import Case
from memtax.run.steps.gpu import Gpu

# Each frame is filled with the value of `level`, an expression, so a video tells what the model had read.
FLAT = """
import numpy as np
{head}
class Model:
    def __init__(self, device, **options):
        self.options = options
        open("loads.log", "a").write("x")
{load}
    def rollout(self, request):
        open("rollouts.log", "a").write("x")
{roll}
        yield np.full((request.num_frames, 16, 16, 3), {level}, np.uint8)
"""


class Run:
    def __init__(self, project, session, on_change, stored_only):
        self.said = []
        self.owner, self.session = session, session.folder
        file = project.folder / "memtax.toml"
        config = read_config(file)
        config = config.model_copy(update={"on_change": on_change or config.on_change})
        self.context = Context(file, config, self.said.append, session.folder / "cache", stored_only=stored_only)
        self.specs = list(self.context.cases.values())
        self._slots = Slots(session.folder, project.out / ".memtax/logs", 1, self.said.append)

    def case(self, index=0):
        """Returns "generated", "reused" or the error."""
        case = Case(self.specs[index], self.context, None)
        try:
            case.generate(Gpu(self._slots, self.session, lambda rollout: rollout(), lambda: self._slots.claim(None)))
        except MemtaxError as error:
            return str(error)
        finally:
            case.close()
            self.said += case.notes
        return "generated" if case.generated else "reused"

    def cases(self):
        return [self.case(index) for index in range(len(self.specs))]


class Bench:
    def __init__(self, project):
        self.project = project

    @contextmanager
    def run(self, on_change=None, stored_only=False):
        session = Session()
        try:
            yield Run(self.project, session, on_change, stored_only)
        finally:
            session.close()

    def once(self, **settings):
        """A run of the first case alone."""
        with self.run(**settings) as run:
            return run.case()

    def write(self, files):
        for name, text in files.items():
            (self.project.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project.folder / name).write_text(text)

    def model(self, level="1", *, head="", load="", roll="", **table):
        load, roll = (textwrap.indent(code, " " * 8) for code in (load, roll))
        self.write({"model.py": FLAT.format(level=level, head=head, load=load, roll=roll)})
        self.project.configure({"adapter": "model.py:Model", **table}, lossless=True)

    def count(self, what):
        log = self.project.folder / f"{what}.log"
        return len(log.read_text()) if log.exists() else 0

    def level(self, sample="OV_s0"):
        return first_frame(self.project.sample(sample) / "video.mp4")[0, 0, 0]

    def record(self, sample="OV_s0"):
        return json.loads((self.project.sample(sample) / "generation.json").read_text())
