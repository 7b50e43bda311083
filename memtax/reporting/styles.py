"""How each method is drawn, on the page and in every file."""

from __future__ import annotations

from dataclasses import dataclass

# From Okabe and Ito's set for colour-blind readers. Its black and its yellow would vanish on one theme or the other.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#5f5f5f")
# These tell methods apart in grey print. Their counts share no factor with the colours', so combinations last.
_MARKERS = ("o", "s", "^", "D", "v", "P", "<", ">")
_DASHES = ((), (4, 1.5), (1, 1.5), (5, 1.5, 1, 1.5), (8, 2), (2.5, 2.5), (4, 1.5, 1, 1.5, 1, 1.5), (1, 3), (8, 2, 3, 2))


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str | None
    """As matplotlib names it."""
    dash: tuple[float, ...]
    """The lengths of strokes and gaps, in line widths."""


GUIDE_STYLE = Style("#8c8c8c", None, _DASHES[1])
"""For a line that is no method's."""


def style_of(index: int) -> Style:
    return Style(_COLOURS[index % len(_COLOURS)], _MARKERS[index % len(_MARKERS)], _DASHES[index % len(_DASHES)])
