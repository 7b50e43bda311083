"""The memtax.toml of a project that starts from a release."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from memtax.core.protocol import Side
from memtax.downloads.plan import quoted, videos_table

_OWN_MODEL = """
# Your own method. Uncomment the table, and one of its three keys.
# [methods.mine]
# adapter = "my_model.py:MyModel"
# command = ["python", "infer.py", "--image", "{image}", "--poses", "{poses}", "--out", "{out}"]
# videos = "outputs/mine"
"""


def from_project(path: Path, project: Path) -> Path:
    """Relative if it is inside, so that the project can move."""
    return path.relative_to(project) if path.is_relative_to(project) else path


def config_text(
    project: Path,
    notes: Sequence[str],
    settings: str,
    data: Mapping[str, Path | list[str]],
    turns: Mapping[str, Side],
    homes: Mapping[str, Path],
) -> str:
    """`homes` has the folder of each released method's results."""
    lines = [
        f"# {line}"
        for note in notes
        for line in textwrap.wrap(note, 118, subsequent_indent="  ", break_on_hyphens=False)
    ]
    taken = any(home.resolve().is_relative_to((project / "results").resolve()) for home in homes.values())
    lines += ["", f'out = "{"own_results" if taken else "results"}"', settings.rstrip(), "", "[data]"]
    for key, value in data.items():
        text = quoted(from_project(value, project)) if isinstance(value, Path) else f"[{', '.join(map(quoted, value))}]"
        lines.append(f"{key} = {text}")
    if turns:
        sides = ", ".join(f'{mode} = "{side}"' for mode, side in turns.items())
        lines.append(f"casm_turns = {{ {sides} }}")
    for method, home in homes.items():
        lines += ["", *videos_table(method, from_project(home, project))]
    return "\n".join([*lines, _OWN_MODEL]).lstrip()
