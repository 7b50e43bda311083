"""Any text as LaTeX, so that whatever a user wrote stays text."""

from __future__ import annotations

import re
import unicodedata

_SIGNS = (
    {char: f"\\{char}" for char in "&%$#_{}"}
    # A bracket or a star that opens a row would be read as part of the line break before it.
    | {char: f"{{{char}}}" for char in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "–": "--", "—": "---", "…": r"\dots{}", "\n": r"\allowbreak{}"}
    | {"†": r"$^\dagger$", "‡": r"$^\ddagger$", "§": r"$^\S$", "°": r"$^\circ$", "²": "$^2$", "³": "$^3$"}
    | {"−": "$-$", "×": r"$\times$", "±": r"$\pm$", "·": r"$\cdot$", "∞": r"$\infty$", "µ": r"$\mu$"}
    | {"≥": r"$\geq$", "≤": r"$\leq$", "≠": r"$\neq$", "≈": r"$\approx$", "∆": r"$\Delta$", "ϵ": r"$\epsilon$"}
    | {"↓": r"$\downarrow$", "↑": r"$\uparrow$", "→": r"$\to$", "←": r"$\gets$"}
)
# Greek letters that look like Latin ones have no command.
_SIGNS |= dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER (?:FINAL )?([A-Z]+)")
_READ_AS_THEY_ARE = "ßæÆœŒøØłŁ‘’“”"
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_COMMANDS = dict(zip(_ACCENTS, "`'^~=u.\"rHvc", strict=True))
_LONG_WORD = re.compile(r"\S{17,}")
_BREAK = re.compile(r"(.{0,15}?[_/-]|.{16})(?=.)")


def escape_latex(text: str) -> str:
    """A long word, such as a sample's id, may be broken."""
    words = unicodedata.normalize("NFC", " ".join(text.split()))
    return "".join(map(_character, _LONG_WORD.sub(lambda word: _BREAK.sub(r"\1\n", word[0]), words)))


def _character(char: str) -> str:
    if char in _SIGNS or char.isascii() or char in _READ_AS_THEY_ARE:
        return _SIGNS.get(char, char)
    if "Α" <= char <= "ω" and (greek := _GREEK.fullmatch(unicodedata.name(char, ""))):
        name = greek[2].replace("LAMDA", "LAMBDA")
        return f"$\\{name.lower() if greek[1] == 'SMALL' else name.title()}$"
    parts = unicodedata.normalize("NFD", char)
    if parts[0].isalpha() and parts[0].isascii() and parts[1:] in _COMMANDS:
        return f"\\{_COMMANDS[parts[1:]]}{{{parts[0]}}}"
    # XeLaTeX and LuaLaTeX set any character. It would stop pdfLaTeX, which gets its number.
    return rf"\ifdefined\Umathchar{{}}{char}\else{{}}(U+{ord(char):04X})\fi\allowbreak{{}}"
