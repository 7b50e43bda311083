"""A note beside a table: one line of fact, which can go into a paper, and the rest for whoever ran the benchmark."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from memtax.core.errors import some

MARK = "†"
"""Follows the name of a method that a note is about."""


@dataclass(frozen=True)
class Note:
    fact: str
    """One sentence, with no advice."""
    detail: str = ""
    """The samples behind the fact, and what to do about it."""
    methods: tuple[str, ...] = ()
    """The methods that it sets apart from the others."""
    essential: bool = True
    """Whether it changes how to read the table. Short outputs show only the facts of these."""
    about_profile: bool = False
    """Whether it only names the scoring profile, which methods.md states in its own words."""

    def __str__(self) -> str:
        return f"{self.fact} {self.detail}".rstrip()

    @classmethod
    def of_message(cls, message: str) -> Note:
        """For text that comes whole, such as a stored warning. Its first sentence is taken as the fact."""
        fact, *rest = re.split(r"(?<=\.) (?=[A-Z`])", message)
        return cls(fact, " ".join(rest))


def with_names(notes_by_method: Mapping[str, Sequence[Note]]) -> list[Note]:
    """Each method's own notes, after its name. A fact that holds for several methods is said once."""
    holders = defaultdict[str, dict[str, Note]](dict)
    for method, notes in notes_by_method.items():
        for note in notes:
            holders[note.fact][method] = note
    named = []
    for fact, notes_of_fact in holders.items():
        names, details = tuple(notes_of_fact), {note.detail for note in notes_of_fact.values()}
        if len(details) == 1:
            detail = details.pop()
        else:
            detail = " ".join(f"{name}: {note.detail}" for name, note in notes_of_fact.items())
        essential = any(note.essential for note in notes_of_fact.values())
        merged = replace(notes_of_fact[names[0]], detail=detail, essential=essential)
        if 1 < len(names) == len(notes_by_method):
            named.append(replace(merged, fact=f"All methods: {fact}", methods=()))
        else:
            named.append(replace(merged, fact=f"{some(names, 10)}: {fact}", methods=names))
    return named
