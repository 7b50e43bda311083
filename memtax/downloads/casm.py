"""The frames, poses and captions that a sample list needs, out of the Context-as-Memory archive."""

from __future__ import annotations

import re
import shlex
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from zipfile import ZipInfo

from memtax.core.errors import InputError, some, suggest
from memtax.core.protocol import TASKS
from memtax.datasets.casm.files import ARCHIVE_NAME, frame_path, is_part, unpacked_level, write_scene_index
from memtax.datasets.casm.samplelist import Entry, read_sample_list
from memtax.downloads.archive import SplitZip
from memtax.downloads.hub import Repository
from memtax.downloads.plan import DownloadError, Plan, is_whole, table

REPOSITORY = f"KlingTeam/{ARCHIVE_NAME}"

_TOP = re.compile(f"(?:{ARCHIVE_NAME}/)*")
_FRAME = re.compile(r"frames/([^/.][^/]*)/([0-9]{4}|[1-9][0-9]{4,8})\.png")


def plan_casm(folder: Path, sample_list: Path | None, *, poses: bool = False) -> Plan:
    """Without a sample list, only the index of the scenes is written. `poses` adds those of every scene."""
    entries = read_sample_list(sample_list) if sample_list else []
    repository = Repository.listed(REPOSITORY, "dataset")
    parts = sorted(name for name in repository.files if is_part(name))
    if not parts:
        raise DownloadError(
            f"{repository}: has no parts named {ARCHIVE_NAME}_*, only {some(repository.files)}. Download it by hand."
        )
    print("Reading the archive's directory, which is fetched once (about 0.2 GB)", file=sys.stderr, flush=True)
    archive = SplitZip(repository, parts)
    members = {_TOP.sub("", member.filename, count=1): member for member in archive.members}
    scenes = defaultdict(list)
    for name in members:
        if frame := _FRAME.fullmatch(name):
            scenes[frame[1]].append(int(frame[2]))
    if not scenes:
        raise DownloadError(f"{repository}: the archive has no frames/, only {some(members)}. Download it by hand.")

    root, plan = unpacked_level(folder), Plan([str(repository)])
    # A path on disk is built from the sample list and the scene's name, and never taken from the archive.
    targets: dict[ZipInfo, Path] = {}
    for entry in entries:
        if entry.scene is not None and entry.start_frame is not None:
            names = _needs(entry, _scene(entry, list(scenes), sample_list), entry.start_frame)
            if lacking := [name for name in names if name not in members]:
                raise InputError(
                    f"{sample_list}: {entry.id} needs {some(lacking, 2)}, which CASM lacks. Mend its line."
                )
            targets |= {members[name]: root / name for name in names}
    if poses:
        pose_files = [f"jsons/{scene}.json" for scene in scenes]
        targets |= {members[name]: root / name for name in pose_files if name in members}
    plan.sizes = {path: member.file_size for member, path in targets.items()}
    to_fetch = {member: path for member, path in targets.items() if not is_whole(path, member.file_size)}
    # The index comes first, so that `memtax subset` never draws from the few frames of an interrupted download.
    plan.steps = [partial(write_scene_index, root, scenes), partial(archive.extract, to_fetch)]

    if sample_list:
        plan.config = table("data", {"casm": folder, "casm_samples": sample_list})
    else:
        plan.next_step = shlex.join(["memtax", "subset", "--casm", str(folder)])
        plan.notes.append(
            f"CASM has {len(scenes)} scenes. Draw a sample list, then download its frames with --samples."
        )
    if unplaced := [entry.id for entry in entries if entry.mode != "OV" and None in (entry.scene, entry.start_frame)]:
        plan.notes.append(f"These name no scene or no start frame, so nothing is fetched for them: {some(unplaced)}.")
    return plan


def _scene(entry: Entry, scenes: list[str], sample_list: Path | None) -> str:
    """The archive's spelling of the entry's scene."""
    name = str(entry.scene)
    spelling = {scene.casefold(): scene for scene in scenes} | {scene: scene for scene in scenes}
    if scene := spelling.get(name) or spelling.get(name.casefold()):
        return scene
    raise InputError(f"{sample_list}: {entry.id} needs the scene '{name}', which CASM lacks. {suggest(name, scenes)}")


def _needs(entry: Entry, scene: str, start: int) -> list[str]:
    task = TASKS[entry.mode]
    frames = range(start, start + (1 if task.closure else task.frames))
    names = [frame_path(Path(), scene, frame).as_posix() for frame in frames]
    if not task.closure:
        names.append(f"jsons/{scene}.json")
    if not entry.prompt:
        names.append("captions.txt")
    return names
