"""The CASM suite's samples: a sample list's entries, found in the Context-as-Memory dataset."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from memtax.core.camera import Lens, Poses, relative_to
from memtax.core.errors import MissingInput, some
from memtax.core.protocol import CASM_HFOV, TASKS, Side, Task, casm_tasks
from memtax.datasets.casm.files import dataset_root, frame_path, read_poses, scene_caption, scene_names
from memtax.datasets.casm.samplelist import STAND_IN_PROMPT, Entry, read_sample_list, stand_in_warning
from memtax.datasets.disk import file_names
from memtax.datasets.poses import check_steps
from memtax.datasets.sample import LensSource, Listing, Sample
from memtax.datasets.suite import Suite

FRAME_SIZE = (640, 360)


@dataclass(frozen=True)
class CasmSample(Sample):
    root: Path | None
    sample_list: Path
    image: Path | None
    own_prompt: str | None
    stand_in: str | None = None

    def prompt(self) -> str:
        if self.own_prompt:
            return self.own_prompt
        if self.mode == "OV":
            raise self._not_listed('"prompt"')
        root, scene, _ = self._place()
        return scene_caption(root, scene)

    def first_frame(self) -> Path:
        if self.image is None:
            if self.mode == "OV":
                raise self._not_listed('"image"')
            return self._frames(1)[0]
        if not self.image.is_file():
            raise MissingInput(f"{self.image}: no such image. Restore it, or mend {self.id} in {self.sample_list}.")
        return self.image

    def trajectory(self) -> Poses:
        if self.task.closure:
            return self.task.trajectory()
        root, scene, start = self._place()
        path = root / "jsons" / f"{scene}.json"
        poses = read_poses(path, start, self.task.frames)
        fix = "CASM's positions are centimetres: download the file again."
        return check_steps(relative_to(poses, poses[0]), f"{path}, from frame {start}", fix)

    def lens(self) -> Lens:
        """The protocol's field of view over the first frame's shape, or over the dataset's if that frame is absent."""
        from memtax.media.images import image_size

        try:
            size = image_size(self.first_frame())
        except MissingInput:
            size = FRAME_SIZE
        return Lens.square_pixels(CASM_HFOV, *size)

    @property
    def lens_source(self) -> LensSource:
        return "protocol" if self.mode == "OV" else "stated"

    def ground_truth(self) -> tuple[Path, ...]:
        return self._frames(self.task.frames)

    def last_truth(self) -> Path:
        root, scene, start = self._place()
        return frame_path(root, scene, start + self.task.frames - 1)

    def warnings(self) -> list[str]:
        warnings = [stand_in_warning(self.stand_in)] if self.stand_in else []
        if self.own_prompt == STAND_IN_PROMPT:
            warnings.append("The prompt is a stand-in, and not the one that the released videos were made with.")
        return warnings

    def _frames(self, count: int) -> tuple[Path, ...]:
        root, scene, start = self._place()
        paths = tuple(frame_path(root, scene, frame) for frame in range(start, start + count))
        # One listing costs a network file system less than a look at each file.
        there = file_names(paths[0].parent) if count > 1 else {path.name for path in paths if path.is_file()}
        if missing := [path.name for path in paths if path.name not in there]:
            raise MissingInput(
                f"{paths[0].parent}: lacks {some(missing)}. Run `memtax download casm`, or choose another start frame."
            )
        return paths

    def _place(self) -> tuple[Path, str, int]:
        if self.scene is None or self.start_frame is None:
            raise self._not_listed('"scene" and "start_frame"')
        if self.root is None:
            raise MissingInput(f"{self.sample_list}: {self.id} needs the CASM dataset. Set `casm` under [data].")
        return self.root, self.scene, self.start_frame

    def _not_listed(self, keys: str) -> MissingInput:
        return MissingInput(f"{self.sample_list}: {self.id} needs {keys} for this step. Complete its line.")


@dataclass
class Casm(Suite):
    root: Path | None
    sample_list: Path
    turns: Mapping[str, Side] = field(default_factory=dict)

    name = "casm"

    def __post_init__(self) -> None:
        self.tasks = tuple(casm_tasks(self.turns).values())

    def listing(self) -> Listing:
        return list_casm(self.root, self.sample_list, {task.mode: task for task in self.tasks})


def list_casm(root: Path | None, sample_list: Path, tasks: Mapping[str, Task] = TASKS) -> Listing:
    return listing_of(root, read_sample_list(sample_list), sample_list, tasks)


def listing_of(
    root: Path | None, entries: Sequence[Entry], sample_list: Path, tasks: Mapping[str, Task] = TASKS
) -> Listing:
    """The list's samples, in its order. With a root, those whose scene has no folder of frames are absent.

    Until a root has its first scene, A samples stay, as they do without one: their videos can be scored.
    """
    root = dataset_root(root) if root else None
    scenes = scene_names(root) if root else []
    spelling = {scene.casefold(): scene for scene in scenes} | {scene: scene for scene in scenes}
    samples, absent, lacking = list[Sample](), [], set()
    for entry in entries:
        scene, task = entry.scene, tasks[entry.mode]
        if root and scene and not entry.image and (scenes or not task.closure):
            scene = spelling.get(scene) or spelling.get(scene.casefold())
            if scene is None:
                absent.append(entry.id)
                lacking.add(str(entry.scene))
                continue
        inputs = (entry.image, entry.prompt, entry.stand_in)
        samples.append(CasmSample(entry.id, task, scene, entry.start_frame, root, sample_list, *inputs))
    notes = []
    if lacking:
        notes.append(f"{root}/frames has no scene {some(sorted(lacking))}. `memtax download casm` fetches it.")
    return Listing(samples, absent, notes)
