"""`memtax.init`: a project that runs the suite, and that may start from a release."""

from __future__ import annotations

import os
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memtax.config import CONFIG_NAME, parse_config, scaffold
from memtax.core.errors import ConfigError, InputError, some
from memtax.core.files import PathLike, WriteError, write_text
from memtax.core.protocol import Frame
from memtax.datasets.casm.samplelist import Entry, sample_list_text
from memtax.datasets.casm.suite import listing_of
from memtax.datasets.checks import data_faults
from memtax.datasets.memobench import list_memobench
from memtax.downloads.plan import DATASET_FOLDERS
from memtax.media.images import write_image
from memtax.release.config_text import config_text, from_project
from memtax.release.contents import Truths, absolute, read_release
from memtax.release.inputs import recover_inputs
from memtax.release.turns import measure_turns
from memtax.release.verify import Verification, examine, settings_config
from memtax.release.wording import disagreement_lines, finding_lines
from memtax.store.released.folder import ReleasedFolder

SAMPLE_LIST = "casm_release.jsonl"
SECOND_CONFIG = "memtax.release.toml"
_MEMOBENCH_CLIPS = 360
_AGAINST_INPUT = 'closure_reference = "input"'
_AGAINST_FRAME_0 = 'closure_reference = "frame0"'


@dataclass(frozen=True)
class Setup:
    written: list[Path]
    notes: list[str] = field(default_factory=list)
    next_steps: list[str] = field(default_factory=list)


def init(
    folder: PathLike = ".",
    *,
    from_release: PathLike | None = None,
    casm: PathLike | None = None,
    memobench: PathLike | None = None,
    ov: PathLike | None = None,
    ov_prompt: str | None = None,
    stand_in: str | None = None,
) -> list[Path]:
    """Write the suite and the demo's files into `folder`, and return those that are new. No file is overwritten.

    With `from_release`, also write its sample list, and a config with its methods and the settings that reproduce it.
    `casm` and `memobench` are datasets that you have, and `ov` and `ov_prompt` the OV inputs that the release lacks.
    Without an image, frame 0 of the method `stand_in` is the input.
    """
    return set_up(folder, from_release, casm, memobench, ov, ov_prompt, stand_in).written


def set_up(
    folder: PathLike,
    from_release: PathLike | None,
    casm: PathLike | None,
    memobench: PathLike | None,
    ov: PathLike | None,
    ov_prompt: str | None,
    stand_in: str | None,
) -> Setup:
    if from_release is None:
        if casm or memobench or ov or ov_prompt or stand_in:
            raise ConfigError("--casm, --memobench, --ov, --ov-prompt and --stand-in are for --from-release. Give it.")
        return Setup(scaffold.init(os.fspath(folder)))

    project, release = absolute(folder), absolute(from_release)
    if project.resolve().is_relative_to(release.resolve()):
        raise ConfigError(f"{project} is in the release, which memtax never writes to. Run this in another folder.")
    folders = read_release(release)
    homes = _homes(release, folders)
    folders = [released for released in folders if released.method in homes]
    suite_files = {} if scaffold.is_set_up(project) else scaffold.new_files(project)
    truths = Truths.find(project, None, casm, memobench, ov)
    inputs = recover_inputs(project, folders, truths, stand_in, ov_prompt)

    data, empty, downloads = _data(project, folders, truths, inputs.entries)
    verification = examine(release, folders, truths, limit=0)
    stand_ins = any(entry.stand_in for entry in inputs.entries)
    settings, notes = _settings(verification, folders, from_project(release, project), stand_ins=stand_ins)
    turns, turn_notes = measure_turns(folders)
    notes += [*turn_notes, *inputs.notes, *_gaps(folders)]
    steps = [f"Run `{command}`." for command in downloads]
    heading = ["Released videos are scored again, in the same way as yours."]
    if downloads:
        heading.append(f"What is not downloaded is skipped. {' '.join(steps)}")
    text = config_text(project, [*heading, *notes], settings, data, turns, homes)
    parse_config(text, project / CONFIG_NAME)

    config = next((path for path in (project / CONFIG_NAME, project / SECOND_CONFIG) if _is_free(path, text)), None)
    if config is None:
        raise ConfigError(f"{project} has other content in {CONFIG_NAME} and {SECOND_CONFIG}. Move one of them away.")
    files = suite_files | {config: text}
    if inputs.entries:
        files[project / SAMPLE_LIST] = listed = sample_list_text(project, inputs.entries)
        if not _is_free(project / SAMPLE_LIST, listed):
            notes.append(f"{SAMPLE_LIST} was kept, and differs from what would be written. To renew it, move it away.")
    written = _write(files, inputs.images, empty)

    if config.name != CONFIG_NAME:
        steps.insert(
            0, f"{CONFIG_NAME} was kept. Move your methods into {config.name}, and rename that to {CONFIG_NAME}."
        )
    steps += [f"Add your method to {CONFIG_NAME}.", "Run `pytest benchmarks`, and then `memtax report`."]
    return Setup(written, notes, steps)


def _homes(release: Path, folders: Sequence[ReleasedFolder]) -> dict[str, Path]:
    """For each method that has videos, the folder to name as its `videos`."""
    homes = defaultdict(set)
    for folder in folders:
        if any(sample.video for sample in folder.samples):
            homes[folder.method].add(release if folder.path == release else folder.path.parent)
    if not homes:
        raise InputError(f"{release}: has scores but no videos. Run `memtax download paper` without --scores-only.")
    for method, places in homes.items():
        if len(places) > 1:
            raise InputError(f"{method} has results in {some(sorted(places))}. Move them into one folder.")
    return {method: places.pop() for method, places in sorted(homes.items())}


def _data(
    project: Path, folders: Sequence[ReleasedFolder], truths: Truths, entries: list[Entry]
) -> tuple[dict[str, Any], list[Path], list[str]]:
    """The [data] table, the empty folders that make it valid until they are filled, and the commands that fill them."""
    data: dict[str, Any] = {}
    empty, downloads = [], []
    if placed := [entry for entry in entries if entry.placed]:
        data["casm"] = truths.casm or project / DATASET_FOLDERS["casm"]
        if not truths.casm:
            empty.append(data["casm"])
        listing = listing_of(truths.casm, placed, project / SAMPLE_LIST)
        if listing.absent or data_faults(listing, generating=True):
            downloads.append("memtax download casm")
    if entries:
        data["casm_samples"] = project / SAMPLE_LIST
    clips = {sample.id for folder in folders if folder.suite == "memobench" for sample in folder.samples}
    if clips:
        data["memobench"] = truths.memobench or project / DATASET_FOLDERS["memobench"]
        if len(clips) < _MEMOBENCH_CLIPS:
            data["memobench_clips"] = sorted(clips)
        if not truths.memobench:
            empty.append(data["memobench"] / "Real")
        if not truths.memobench or len(list_memobench(truths.memobench).samples) < len(clips):
            downloads.append("memtax download memobench")
    return data, empty, downloads


def _settings(
    verification: Verification, folders: Sequence[ReleasedFolder], release: Path, *, stand_ins: bool
) -> tuple[str, list[str]]:
    """The config's scoring lines, and what to know of them. Only a match takes the place of memtax's own profile."""
    matches = [finding for finding in verification.findings if finding.match]
    closures = any(sample.closure for folder in folders for sample in folder.samples)
    settings = settings_config(matches)
    notes = [line.strip() for finding in verification.findings for line in finding_lines(finding)]
    notes += [line for finding in matches for line in disagreement_lines(finding)]
    if stand_ins and _AGAINST_INPUT in settings:
        settings = settings.replace(_AGAINST_INPUT, _AGAINST_FRAME_0)
        notes.append(
            "The release scored closure against the input images. A stand-in would favour the method that made it, so "
            f"each video is scored against its own frame 0. With all the real images, set {_AGAINST_INPUT}."
        )
    if closures and not any(finding.settings.closure_reference for finding in matches):
        settings = f"{_AGAINST_FRAME_0}\n{settings}"
        notes.append("No setting reproduced A and OV, so closure is scored against frame 0, which every method has.")
    if not matches:
        notes.append("Nothing at hand tells how the release was scored, so memtax's own profile scores every method.")
    command = shlex.join(["memtax", "verify", str(release)])
    return settings, [*notes, f"Only a few videos were tried. With the datasets, `{command}` checks them all."]


def _gaps(folders: Sequence[ReleasedFolder]) -> list[str]:
    """Where the methods do not have the same samples. A case without its video fails."""
    notes = []
    for folder in folders:
        listed = {sample.id for other in folders if other.suite == folder.suite for sample in other.samples}
        if lacking := sorted(listed - {sample.id for sample in folder.samples if sample.video}):
            notes.append(
                f"{folder.method} has no video for {some(lacking, 3)}, so it will not be ranked on {folder.suite}."
            )
    return notes


def _is_free(path: Path, text: str) -> bool:
    """Whether it is not there, or holds this text already."""
    return not (path.exists() or path.is_symlink()) or (path.is_file() and path.read_bytes() == text.encode())


def _write(files: dict[Path, str], images: dict[Path, Frame], folders: list[Path]) -> list[Path]:
    new = [path for path in (*images, *files) if not path.exists()]
    for folder in folders:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise WriteError(folder, error) from error
    for path in new:
        if path in images:
            write_image(path, images[path])
        else:
            write_text(path, files[path])
    return new
