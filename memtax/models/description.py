"""What a method is, readable without loading it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from memtax.core.protocol import FPS
from memtax.models.needs import Needs


@dataclass(frozen=True)
class Labels:
    """Facts that travel with a method's results. None means not stated."""

    memory: str | None = None
    camera_control: str | None = None
    honours_fov: bool | None = None
    licence: str | None = None


@dataclass(frozen=True)
class Description:
    """The `description` attribute of a built-in adapter. Option names and defaults come from its `__init__`."""

    labels: Labels
    upstream: str | None = None
    """The repository's address. A method that has one needs `repo` in the config."""
    commit: str | None = None
    """The upstream commit that the adapter was checked against."""
    repo_files: tuple[str, ...] = ()
    """Files that mark the right checkout."""
    imports: tuple[str, ...] = ()
    """Third-party modules that its interpreter must be able to import. "a or b" is content with either."""
    paths: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The options that name files or folders, each with the entries (glob patterns) that a folder must hold.

    They reach the adapter as absolute paths. The content of those entries, or of the whole path where none are
    listed, is part of the generation key.
    """
    gpus: int = 1
    """The default of the config's `gpus`."""
    torchrun: bool = False
    """Whether more than one GPU means one process on each, started by torchrun."""
    fps: int = FPS
    """Playback speed of the stored video. It has no effect on scores."""
    revision: int = 1
    """What stands for the adapter's code in keys. Raise it with any change that can alter a frame, such as a new
    default. Its users then generate their videos again."""
    placement: tuple[str, ...] = ()
    """The options that only say where things are kept. They cannot alter a frame, and are part of no key."""
    needs: Needs | None = None
    """Its memory and time."""
