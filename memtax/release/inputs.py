"""A release's CASM samples, as a list from which a new method can generate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from memtax.analysis.compare import DEFAULT_REFERENCE
from memtax.core.errors import ConfigError, some, suggest
from memtax.core.protocol import Frame
from memtax.datasets.casm.samplelist import STAND_IN_PROMPT, Entry
from memtax.media.read import first_frame
from memtax.release.contents import Truths, casm_entries
from memtax.store.released.folder import ReleasedFolder

STAND_INS = "stand_in_inputs"


@dataclass
class Inputs:
    entries: list[Entry] = field(default_factory=list)
    images: dict[Path, Frame] = field(default_factory=dict)
    """The stand-ins that are still to be written."""
    notes: list[str] = field(default_factory=list)


def recover_inputs(
    project: Path, folders: Sequence[ReleasedFolder], truths: Truths, stand_in: str | None, prompt: str | None
) -> Inputs:
    """Where no image is to be had, frame 0 of `stand_in`'s video takes its place. `prompt` is for OV samples."""
    videos = {
        folder.method: {sample.id.casefold(): sample.video for sample in folder.samples if sample.video}
        for folder in folders
        if folder.suite == "casm"
    }
    if stand_in and stand_in.casefold() not in videos:
        raise ConfigError(f"--stand-in: the release has no CASM results of '{stand_in}'. {suggest(stand_in, videos)}")
    most_complete = max(videos, key=lambda name: (len(videos[name]), name == DEFAULT_REFERENCE), default="")
    method = stand_in.casefold() if stand_in else most_complete
    inputs, left_out = Inputs(), []
    for entry in casm_entries(folders, truths):
        if not entry.placed:
            if entry.mode != "D" and not entry.image and (video := videos[method].get(entry.id.casefold())):
                image = project / STAND_INS / method / f"{entry.id}.png"
                inputs.images[image] = first_frame(video)
                entry = replace(entry, image=image, stand_in=method)
            if not entry.image:
                left_out.append(entry.id)
                continue
            if entry.prompt in (None, STAND_IN_PROMPT):
                given = (prompt or "").strip() if entry.mode == "OV" else ""
                entry = replace(entry, prompt=given or STAND_IN_PROMPT)
        inputs.entries.append(entry)

    lacks = {
        f"The release has no input image for these, so frame 0 of {method}'s video stands in, and their results say "
        "so (--ov names the real OV images)": [entry.id for entry in inputs.entries if entry.stand_in],
        "The release has no prompt for these, so a neutral one stands in, and their results say so (--ov-prompt "
        "gives OV's)": [entry.id for entry in inputs.entries if entry.prompt == STAND_IN_PROMPT],
        f"Left out, as neither the release nor a video of {method} tells where they start": left_out,
    }
    inputs.notes = [f"{lack}: {some(names)}." for lack, names in lacks.items() if names]
    return inputs
