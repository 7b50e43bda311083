"""What each task asks of a model, for a reader who does not know its name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from memtax.analysis.leaderboard import tasks_among
from memtax.core.protocol import TASKS
from memtax.store.layout import MethodResults
from memtax.store.schema import TaskInfo

_OPENINGS = {
    ("casm", "A"): "From a CASM frame, the camera",
    ("casm", "OV"): "From a picture outside the dataset, the camera",
    ("casm", "D"): "The camera follows a path recorded in CASM.",
    ("memobench", "synthetic"): "The subject of a rendered clip leaves the view and returns.",
    ("memobench", "real"): "The subject of a filmed clip leaves the view and returns.",
}


@dataclass(frozen=True)
class TaskView:
    name: str
    path: str
    """A sentence on what the camera does."""
    scored: str
    """A sentence on which frames are scored."""
    yaw: list[float]
    """Degrees to the right, at evenly spread frames. Empty where the camera follows the ground truth."""


def task_views(methods: Sequence[MethodResults]) -> list[TaskView]:
    suite = methods[0].manifest.suite
    # A method that is not current may be of an earlier path, so any other overrules it.
    current_last = sorted(methods, key=lambda stored: not stored.notice)
    described = {mode: task for stored in current_last for mode, task in stored.manifest.tasks.items()}
    # A release does not say which way it turns.
    knows_side = any(stored.manifest.method_info.kind != "released" for stored in methods)
    # For a manifest that describes no tasks, such as a release's.
    of_the_paper = {mode: TaskInfo.of(task) for mode, task in TASKS.items()}
    tasks = {mode: described.get(mode) or of_the_paper.get(mode) for mode in tasks_among(methods)}
    # The demo has only the layouts of the datasets.
    openings = {} if methods[0].manifest.demo else _OPENINGS
    return [
        TaskView(mode, _path(openings.get((suite, mode)), task, knows_side=knows_side), _scored(task), task.yaw)
        for mode, task in tasks.items()
        if task
    ]


def _scored(task: TaskInfo) -> str:
    if task.closure_frame is None:
        return "Every frame is scored against the ground truth."
    if not task.yaw and not task.returns:
        return "If the camera comes back, the last frame is scored against the first view."
    frame = "The last frame" if task.closure_frame == task.frames - 1 else f"Frame {task.closure_frame}"
    return f"{frame} is scored against the first view."


def _path(opening: str | None, task: TaskInfo, *, knows_side: bool) -> str:
    if task.cycle:
        return "The camera goes out along a recorded clip and comes back."
    if task.returns:
        return "Each video is meant to end on the view that it began with."
    if task.closure_frame is None:
        return opening or "The camera follows a recorded clip."
    if not task.yaw:
        return "From one picture, the camera follows a path of its own."
    peak = max(task.yaw, key=abs)
    side = "right" if peak > 0 else "left"
    if not knows_side:
        side = "to one side"
    turn = f"turns {abs(peak):.0f}° {side}" if round(peak) else "moves away"
    if abs(peak) < 360:
        turn += " and back" if abs(task.yaw[-1]) < 1 else ", back and away again"
    if round(peak) and any(a == b == c for a, b, c in zip(task.yaw, task.yaw[1:], task.yaw[2:], strict=False)):
        turn += ", with pauses,"
    return f"{opening or 'The camera'} {turn} in {task.frames} frames."
